"""A real Kubernetes control plane on loopback, with the shipped RBAC, and a stand-in for one node's kubelet."""

import base64
import json
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest
import requests
import yaml

from tests.support.rig import free_port, until

BIN = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lorenz-tests" / "kubernetes" / "bin"
DEPLOY = Path(__file__).parents[2] / "deploy" / "kubernetes"
NAMESPACE = "lorenz-workers"
HERE = f"/api/v1/namespaces/{NAMESPACE}"
ABSENT_IMAGE = "registry.example.com/absent:1"


class Cluster:
    """etcd, the API server, the scheduler and the garbage collector. `kubeconfig` is the daemon's service account."""

    def __init__(self):
        if not (BIN / "kube-apiserver").exists():
            pytest.skip("run scripts/install-kubernetes")
        self.root = Path(tempfile.mkdtemp(prefix="cluster-")).resolve()
        self.kubeconfig, self._authority = self.root / "daemon.kubeconfig", self.root / "apiserver.crt"
        self._port, self._token, self._stack = free_port(), secrets.token_hex(16), ExitStack()
        self._url = f"https://127.0.0.1:{self._port}"

    def __enter__(self):
        with ExitStack() as self._stack:
            self._stack.callback(shutil.rmtree, self.root, ignore_errors=True)
            self._start_control_plane()
            for manifest in yaml.safe_load_all((DEPLOY / "rbac.yaml").read_text()):
                self._create(manifest)
            room = {"cpu": "8", "memory": "64Gi", "pods": "50"}
            status = {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}
            self._create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node-1"}, "status": status})
            issued = self.ask("POST", "/api/v1/namespaces/lorenz/serviceaccounts/lorenz-daemon/token", {"spec": {}})
            self.daemon_token = issued["status"]["token"]
            self.write_kubeconfig(self.kubeconfig, self.daemon_token)
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def request(self, method, path, body=None, token=None):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        with requests.Session() as session:
            session.trust_env = False
            headers = {"Authorization": f"Bearer {token or self._token}", "Content-Type": kind}
            return session.request(
                method, self._url + path, json=body, headers=headers, verify=self._authority, timeout=30
            )

    def ask(self, method, path, body=None):
        answer = self.request(method, path, body)
        assert answer.ok, answer.text
        return answer.json()

    def list(self, plural):
        return self.ask("GET", f"{HERE}/{plural}")["items"]

    def write_kubeconfig(self, path, token):
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "scratch",
            "clusters": [
                {"name": "it", "cluster": {"server": self._url, "certificate-authority": str(self._authority)}}
            ],
            "users": [{"name": "it", "user": {"token": token}}],
            "contexts": [{"name": "scratch", "context": {"cluster": "it", "user": "it"}}],
        }
        path.write_text(json.dumps(config))

    def _create(self, manifest):
        group = "/api/v1" if manifest["apiVersion"] == "v1" else f"/apis/{manifest['apiVersion']}"
        within = f"/namespaces/{name}" if (name := manifest["metadata"].get("namespace")) else ""
        self.ask("POST", f"{group}{within}/{manifest['kind'].lower()}s?fieldValidation=Strict", manifest)

    def _start_control_plane(self):
        root, clients, peers = self.root, f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}"
        self._start(
            "etcd",
            *(f"--data-dir={root}/etcd", f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}"),
            *(f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}"),
            f"--initial-cluster=default={peers}",
        )
        key = root / "accounts.key"
        subprocess.run(["openssl", "genrsa", "-out", key, "2048"], check=True, capture_output=True)
        (root / "tokens").write_text(f"{self._token},admin,admin,system:masters\n")
        server = self._start(
            "kube-apiserver",
            *(f"--etcd-servers={clients}", f"--cert-dir={root}", f"--token-auth-file={root}/tokens"),
            *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", f"--secure-port={self._port}"),
            *("--authorization-mode=RBAC", "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24"),
            *(f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"),
            f"--service-account-issuer={self._url}",
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
            "--disable-admission-plugins=TaintNodesByCondition",  # No node controller would lift the taint.
        )

        def is_ready():
            assert server.poll() is None, (root / "kube-apiserver.log").read_text()[-2000:]
            with suppress(OSError):
                return self.request("GET", "/readyz").ok

        until("the API server is ready", is_ready, 120, 0.25)
        self.write_kubeconfig(admin := root / "admin.kubeconfig", self._token)
        common = (f"--kubeconfig={admin}", "--leader-elect=false", "--secure-port=0")
        self._start("kube-scheduler", *common)
        self._start("kube-controller-manager", *common, "--controllers=garbagecollector")

    def _start(self, program, *arguments):
        with (self.root / f"{program}.log").open("wb") as log:
            process = subprocess.Popen(
                [BIN / program, *arguments], env={"HOME": str(self.root)}, cwd=self.root, stdout=log, stderr=log
            )
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        return process


class Kubelet:
    """Runs the command of each scheduled pod as a process, with the pod's variables, and reports as a kubelet does."""

    def __init__(self, cluster, rig):
        self._cluster, self._rig = cluster, rig
        self._stop, self._thread = threading.Event(), threading.Thread(target=self._run, daemon=True)
        self.processes, self.tokens = {}, []

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()
        for name in self.processes:
            self._kill(name)

    def evict(self, name):
        """As under memory pressure."""
        self._report(name, phase="Failed", reason="Evicted", message="The node was low on resource: memory.")
        self._kill(name)

    def _run(self):
        while not self._stop.wait(0.2):
            pods = {pod["metadata"]["name"]: pod for pod in self._cluster.list("pods") if pod["spec"].get("nodeName")}
            for name, pod in pods.items():
                if pod["metadata"].get("deletionTimestamp"):
                    self._kill(name)
                    self._cluster.request("DELETE", f"{HERE}/pods/{name}?gracePeriodSeconds=0")
                elif name not in self.processes:
                    self._start(name, pod["spec"]["containers"][0])

    def _start(self, name, container):
        about = {"name": container["name"], "image": container["image"], "imageID": "", "restartCount": 0}
        if container["image"] == ABSENT_IMAGE:
            waiting = {"reason": "ImagePullBackOff", "message": f'Back-off pulling image "{ABSENT_IMAGE}"'}
            return self._report(name, containerStatuses=[about | {"ready": False, "state": {"waiting": waiting}}])
        home = self._rig.root / name  # Inside the rig, which ends whatever is left there.
        home.mkdir(exist_ok=True)
        env = {"HOME": str(home), "PATH": f"{Path(self._rig.lorenz).parent}:/usr/bin:/bin", "LANG": "C.UTF-8"}
        for variable in container["env"]:
            source = variable["valueFrom"]["secretKeyRef"]
            if not (secret := self._cluster.request("GET", f"{HERE}/secrets/{source['name']}")).ok:
                return None
            env[variable["name"]] = base64.b64decode(secret.json()["data"][source["key"]]).decode()
            self.tokens.append(env[variable["name"]])
        self.processes[name] = subprocess.Popen(
            container["command"], env=env, cwd=home, stdin=subprocess.DEVNULL, start_new_session=True
        )
        return self._report(
            name, phase="Running", containerStatuses=[about | {"ready": True, "state": {"running": {}}}]
        )

    def _report(self, name, **status):
        self._cluster.request("PATCH", f"{HERE}/pods/{name}/status", {"status": status})

    def _kill(self, name):
        if (process := self.processes.get(name)) and process.poll() is None:
            with suppress(psutil.Error):
                for each in [top := psutil.Process(process.pid), *top.children(recursive=True)]:
                    with suppress(psutil.Error):
                        each.send_signal(signal.SIGKILL)
            process.wait()
