"""Real containers: podman, as a `docker` command in a scratch folder, with storage and settings of its own.

There is no registry to pull from, so the image is a skeleton that mounts this machine's programs.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.rig import PROBE
from tests.support.sshd import SSHD, make_key

START_SSHD = Path(__file__).parents[2] / "deploy" / "docker" / "start-sshd"
IMAGE = "localhost/lorenz-test-worker"
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"


class Podman:
    def __init__(self):
        missing = [name for name in ("podman", "runc", "slirp4netns", SSHD) if not shutil.which(name, path=SYSTEM_PATH)]
        if missing or os.getuid():
            pytest.skip(f"needs root, and {missing}")
        self.root = root = Path(tempfile.mkdtemp(prefix="podman-")).resolve()
        self.bin, self.ssh_config = root / "bin", root / "ssh_config"
        self.bin.mkdir()
        self.public_key = make_key(root / "key")
        # It knows no host and accepts none, so a login works only with the key that the driver vouches for.
        self.ssh_config.write_text(
            f"IdentityFile {root}/key\nIdentityAgent none\nStrictHostKeyChecking yes\n"
            "UserKnownHostsFile /dev/null\nGlobalKnownHostsFile /dev/null\n"
        )
        (root / "containers.conf").write_text(
            '[containers]\nnetns="slirp4netns"\ndefault_ulimits=[]\nlog_driver="k8s-file"\n'
            'default_capabilities=["CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "NET_BIND_SERVICE", "SETGID", "SETUID", '
            '"SYS_CHROOT", "AUDIT_WRITE"]\n'
            f'[engine]\ncgroup_manager="cgroupfs"\nevents_logger="none"\nlock_type="file"\ntmp_dir="{root}/tmp"\n'
            f'runtime="runc"\n[network]\nnetwork_config_dir="{root}/networks"\n'
        )
        (root / "registries.conf").write_text('[[registry]]\nlocation="localhost"\nblocked=true\n')
        environment = [f"PATH={SYSTEM_PATH}", f"HOME={root}", f"CONTAINERS_CONF={root}/containers.conf"]
        environment.append(f"CONTAINERS_REGISTRIES_CONF={root}/registries.conf")
        storage = ["--root", f"{root}/storage", "--runroot", f"{root}/run", "--storage-driver", "vfs"]
        command = shlex.join(["/usr/bin/env", "-i", *environment, "podman", *storage])
        (self.bin / "docker").write_text(f'#!/bin/sh\ncd / && exec {command} "$@"\n')
        (self.bin / "docker").chmod(0o755)

    def __enter__(self):
        files = self.root / "image"
        for folder in ("etc", "root", "tmp", "var"):
            (files / folder).mkdir(parents=True)
        for name in ("bin", "sbin", "lib", "lib64"):
            (files / name).symlink_to(f"usr/{name}")
        (files / "etc/passwd").write_text("root:*:0:0::/root:/bin/bash\nsshd:*:100:100::/run/sshd:/bin/false\n")
        (files / "etc/group").write_text("root:x:0:\n")
        shutil.copy(START_SSHD, files)
        archive = shutil.make_archive(str(files), "tar", files)
        self("import", "--change", 'CMD=["/start-sshd"]', "--change", "STOPSIGNAL=SIGKILL", archive, IMAGE)
        return self

    def __exit__(self, *_):
        self("rm", "--all", "--force", "--time", "0")
        shutil.rmtree(self.root, ignore_errors=True)

    def __call__(self, *arguments):
        done = subprocess.run([self.bin / "docker", *arguments], capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def run_args(self, *writable, key=True):
        python = Path(os.path.realpath(sys.executable)).parents[1]
        shared = {"/usr", "/etc/alternatives", str(python), str(PROBE)}
        mounts = [*(f"{path}:{path}:ro" for path in sorted(shared)), *(f"{path}:{path}" for path in writable)]
        login = [f"--env=AUTHORIZED_KEY={self.public_key}"] if key else []
        return ["--pull=never", *login, *(f"--volume={mount}" for mount in mounts)]

    def containers(self):
        """Name -> labels."""
        return {each["Names"][0]: each["Labels"] for each in json.loads(self("ps", "--all", "--format", "json"))}
