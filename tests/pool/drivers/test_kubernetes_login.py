import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from lorenz.pool.drivers.kubernetes import credentials
from lorenz.pool.drivers.kubernetes.cluster import Cluster
from lorenz.sdk import WorkerError


class ApiServer(BaseHTTPRequestHandler):
    """As a real one, it takes a request with no credential for the anonymous user's, and forbids it."""

    def do_GET(self):
        login = self.headers.get("Authorization")
        self.send_response(200 if login else 403)
        self.end_headers()
        self.wfile.write(json.dumps({"items": [login], "message": 'User "system:anonymous" cannot list'}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def connect(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def connect(script=None, command="sh"):
        plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": command, "args": ["-c", script]}
        plugin |= {"env": [{"name": "WHO", "value": "me"}], "provideClusterInfo": True}
        settings = {
            "current-context": "it",
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "clusters": [{"name": "it", "cluster": {"server": f"http://127.0.0.1:{server.server_port}"}}],
            "users": [{"name": "it", "user": {"exec": plugin} if script else {}}],
        }
        (tmp_path / "config").write_text(json.dumps(settings))
        return Cluster({"kubeconfig": str(tmp_path / "config"), "context": None, "namespace": None}, 30)

    with ThreadingHTTPServer(("127.0.0.1", 0), ApiServer) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield connect
        server.shutdown()


def test_a_plugins_token_is_used_and_renewed_until_the_login_lapses(connect, tmp_path):
    answer = """{"status": {"token": "%s", "expirationTimestamp": "2020-01-01T00:00:00Z"}}"""
    (tmp_path / "login").write_text("1")
    cluster = connect(f'echo "$KUBERNETES_EXEC_INFO" > info; n=$(cat login) && printf \'{answer}\' "$WHO$n"')
    assert cluster.pods("") == ["Bearer me1"]
    spec = json.loads((tmp_path / "info").read_text())["spec"]
    assert spec["interactive"] is False and spec["cluster"]["server"].startswith("http://127.0.0.1:")

    (tmp_path / "login").write_text("2")
    assert cluster.pods("") == ["Bearer me2"]
    (tmp_path / "login").unlink()
    with pytest.raises(WorkerError, match=r"^kubernetes_login_failed: .* failed with status 1"):
        cluster.pods("")


@pytest.mark.parametrize(
    ("script", "command", "cause"),
    [
        ("echo The SSO session has expired >&2; exit 255", "sh", "status 255: The SSO session has expired. Log in"),
        ("echo hunter2", "sh", "plugin sh printed no credential. Log in"),
        ("true", "./absent", "plugin ./absent cannot start"),
        (None, "sh", "got 403.*The kubeconfig gave no credential"),
    ],
)
def test_a_missing_login_is_not_blamed_on_the_role(connect, script, command, cause):
    with pytest.raises(WorkerError, match=cause):
        connect(script, command).pods("")


def test_a_plugin_that_waits_for_a_person_is_ended(connect, monkeypatch):
    monkeypatch.setattr(credentials, "PLUGIN_SECONDS", 0.1)
    with pytest.raises(WorkerError, match="gave no answer in"):
        connect("exec sleep 600")
