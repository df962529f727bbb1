"""Work on a worker agent comes home, though the worker can reach neither the repository nor its credentials."""

import base64
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.fleet import WorkerAgent, agent_config
from tests.support.rig import free_port, until

PASSWORD = "only-the-daemon-knows"
LOGIN = base64.b64encode(f"ci:{PASSWORD}".encode()).decode()
ENV = {"PATH": "/usr/local/bin:/usr/bin:/bin", "GIT_CONFIG_GLOBAL": "/dev/null"}


def git(folder, *arguments):
    command = ["git", "-C", folder, "-c", "user.name=Test", "-c", "user.email=test@example.com", *arguments]
    return subprocess.run(command, env=ENV, capture_output=True, text=True).stdout.strip()


class Guarded(SimpleHTTPRequestHandler):
    """Git's plain HTTP protocol, for whoever has the password."""

    def do_GET(self):
        if self.headers["Authorization"] == f"Basic {LOGIN}":
            super().do_GET()
            return
        self.send_response(401)
        self.send_header("WWW-Authenticate", 'Basic realm="git"')
        self.send_header("Content-Length", "0")
        self.end_headers()


@pytest.fixture
def repo(tmp_path):
    (repo := tmp_path / "app").mkdir()
    (repo / "README").write_text("base\n")
    for command in ("init -b main", "add .", "commit -m Base", "update-server-info"):
        git(repo, *command.split())
    return repo


@pytest.fixture
def url(repo):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Guarded, directory=repo)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://ci:{PASSWORD}@127.0.0.1:{server.server_port}/.git"
        server.shutdown()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["path", "url"])
def test_a_worker_s_work_arrives_on_the_branch_at_the_daemon(make_rig, repo, url, kind):
    hooks = {"before_run": "cat README > ~/seen; env > ~/environment"}
    rig = make_rig(agent_config(f"127.0.0.1:{free_port()}", {"workspace": {"repo": "$REPO"}, "hooks": hooks}))
    worker = WorkerAgent(rig, "far").start()  # Before the variable is set, which only the daemon gets.
    rig.env["REPO"] = url if kind == "url" else str(repo)
    issue = rig.issue(1, "wait go", "done")
    rig.serve()
    until("the agent works", lambda: rig.events("waiting"), 60)
    workspace = worker.home / rig.events("prompt")[0]["cwd"]
    assert workspace.is_relative_to(worker.home) and (worker.home / "seen").read_text() == "base\n"

    (workspace / "result").write_text("from the worker\n")
    git(workspace, "add", "result")
    git(workspace, "commit", "-m", "Add the result")
    commit = git(workspace, "rev-parse", "HEAD")
    stored = [path for home in (worker.home, rig.home) for path in home.rglob("*") if path.is_file()]
    assert not [path for path in stored if PASSWORD.encode() in path.read_bytes()]
    rig.open_gate("go")

    def has_arrived():
        homes = [repo] if kind == "path" else [path.parent for path in rig.state_folder.rglob("objects")]
        return any(git(home, "branch", "--contains", commit, "--list", f"*{issue}*") for home in homes)

    until("the commit is on the issue's branch", has_arrived, 60)
    until("the run has ended", lambda: [run["outcome"] for run in rig.runs()] == ["success"], 60)
    until("no bundle is left", lambda: not list(rig.state_folder.glob("transfers/*")))
