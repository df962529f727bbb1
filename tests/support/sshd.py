"""A real OpenSSH server on loopback, with scratch keys and a scratch HOME. It reads none of this machine's settings."""

import getpass
import os
import shlex
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from lorenz.model.runs import Worker
from tests.support.rig import free_port, until

SSHD = "/usr/sbin/sshd"
USER = getpass.getuser()


def make_key(path: Path, kind="ed25519", passphrase="") -> str:
    """Returns the public key."""
    subprocess.run(["ssh-keygen", "-q", "-t", kind, "-N", passphrase, "-C", path.name, "-f", path], check=True)
    return Path(f"{path}.pub").read_text().strip()


class Sshd:
    """`with Sshd() as sshd`, then point LORENZ_SSH_CONFIG at `sshd.client_config`, and connect to `sshd.destination`.

    `settings` are lines for sshd_config. `authorized` is a public key to trust beside `client_key`.
    `env` is what its login shells get. Leaving the block ends the server and all that its sessions started.
    """

    def __init__(self, *settings: str, authorized: str = "", env: dict | None = None, port: int = 0) -> None:
        if not os.path.exists(SSHD):
            pytest.skip("install openssh-server")
        self.root = Path(tempfile.mkdtemp(prefix="sshd-")).resolve()
        self.home, self.log = self.root / "home", self.root / "log"
        self.client_key, self.client_config = self.root / "client_key", self.root / "client_config"
        self.known_hosts, self.authorized_keys = self.root / "known_hosts", self.root / "authorized_keys"
        self.port = port or free_port()
        self.destination = f"{USER}@127.0.0.1:{self.port}"
        self.worker = Worker("worker-1", self.destination, "ssh")
        self.process: subprocess.Popen | None = None
        self.home.mkdir()
        self.set_environment(env or {})
        self.host_key = make_key(self.root / "host_key")
        self.authorized_keys.write_text(f"{make_key(self.client_key)}\n{authorized}\n")
        self.known_hosts.write_text(f"[127.0.0.1]:{self.port} {self.host_key}\n")
        self.client_config.write_text(self.client_settings())
        lines = [
            *settings,
            f"ListenAddress 127.0.0.1:{self.port}",
            f"HostKey {self.root}/host_key",
            f"AuthorizedKeysFile {self.authorized_keys}",
            f"SetEnv HOME={self.home} SCRATCH_SSHD={self.root}",
            *("PidFile none", "UsePAM no", "StrictModes no", "PermitUserRC no", "PermitRootLogin prohibit-password"),
            *("PasswordAuthentication no", "KbdInteractiveAuthentication no"),
        ]
        (self.root / "sshd_config").write_text("\n".join(lines) + "\n")

    def client_settings(self) -> str:
        """For any host. Several servers' can be joined, if `known_hosts` files are joined too."""
        return (
            f"Host *\n  IdentityFile {self.client_key}\n  IdentityAgent none\n"
            f"  UserKnownHostsFile {self.known_hosts}\n  GlobalKnownHostsFile /dev/null\n"
        )

    def set_environment(self, env: dict) -> None:
        env = {"PATH": "/usr/bin:/bin", **env}
        exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in env.items())
        (self.home / ".bash_profile").write_text(exports)

    def __enter__(self) -> "Sshd":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        for _attempt in range(3):
            found = self.session_processes()
            sessions = {_session_of(each) for each in found} - {None}
            _kill([each for each in psutil.process_iter() if each in found or _session_of(each) in sessions])
        shutil.rmtree(self.root, ignore_errors=True)

    def start(self) -> None:
        if os.getuid() == 0:
            os.makedirs("/run/sshd", 0o755, exist_ok=True)  # The empty folder that it confines itself to.
        self.log.write_text("")
        command = [SSHD, "-D", "-f", self.root / "sshd_config", "-E", self.log]
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        self.process = subprocess.Popen(command, env={}, cwd="/", start_new_session=True, **quiet)
        until("sshd listens", lambda: "Server listening" in self.log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()

    def stop(self) -> None:
        """The server and its connections, but not what they started."""
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGSTOP)
            self.kill_connections()
            self.process.kill()
            self.process.wait()

    def kill_connections(self) -> None:
        descendants = psutil.Process(self.process.pid).children(recursive=True)
        _kill([each for each in descendants if _ask(each.name, "").startswith("sshd")])

    def session_processes(self) -> list[psutil.Process]:
        return [each for each in psutil.process_iter() if _ask(each.environ, {}).get("SCRATCH_SSHD") == str(self.root)]


class Relay:
    """A loopback proxy in front of a port, whose connections can fall silent as in a partition."""

    def __init__(self, port: int) -> None:
        self._target = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets: list[socket.socket] = []
        self._silent: set[socket.socket] = set()
        self.port = self._listener.getsockname()[1]
        self.partitioned = False  # New connections are silent too.

    def __enter__(self) -> "Relay":
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        for each in (self._listener, *self._sockets):
            with suppress(OSError), each:
                each.shutdown(socket.SHUT_RDWR)

    def silence(self) -> None:
        """The connections so far pass nothing more, not even their end."""
        self._silent.update(self._sockets)

    def hang_up_on_callers(self) -> None:
        """The server hears nothing of it."""
        self.silence()
        for each in self._sockets:
            with suppress(OSError):
                if each.getsockname()[1] == self.port:
                    each.shutdown(socket.SHUT_RDWR)

    def refuse_callers(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                self._sockets.append(near := self._listener.accept()[0])
                if not self.partitioned:
                    self._sockets.append(far := socket.create_connection(("127.0.0.1", self._target)))
                    for pair in ((near, far), (far, near)):
                        pair[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                        threading.Thread(target=self._carry, args=pair, daemon=True).start()

    def _carry(self, source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            while (data := source.recv(1 << 16)) and source not in self._silent:
                sink.sendall(data)
        if source not in self._silent:
            with suppress(OSError):
                sink.shutdown(socket.SHUT_WR)


def _ask(question, default):
    try:
        return question()
    except psutil.Error:
        return default


def _session_of(process: psutil.Process) -> int | None:
    with suppress(OSError):
        return os.getsid(process.pid)
    return None


def _kill(processes: list[psutil.Process]) -> None:
    for process in processes:
        _ask(process.kill, None)
