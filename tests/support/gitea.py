"""A real Gitea on loopback, in a scratch folder.

Import the fixtures `gitea` (the server) and `gitea_repo` (a new repository), and mark the test `gitea`.
"""

import atexit
import base64
import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from urllib.parse import quote

import pytest
import requests

from tests.support.repos import git
from tests.support.rig import free_port, until

PROGRAM = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lorenz-tests/gitea/bin/gitea"
NOBODY = 65534  # Gitea refuses to run as root.
PASSWORD = "scratch-password"
# `owner` has each repository and plays CI. `bot` is Lorenz. `admin` only makes the other users.
COLLABORATORS = {"bot": "write", "reviewer": "write", "outsider": "read"}
BOT_SCOPES = ("write:repository", "write:issue", "read:user")
PAGE_SIZE = 20  # Less than Lorenz asks for, as on a server whose admin has lowered it.
SETTINGS = """[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
LOCAL_ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$2$32
[api]
MAX_RESPONSE_ITEMS = {page_size}
DEFAULT_PAGING_NUM = 10
[attachment]
ALLOWED_TYPES = */*
[queue]
TYPE = channel
BATCH_LENGTH = 1
[git.config]
core.hooksPath = {hooks}
[log]
LEVEL = Warn
[cron.update_checker]
ENABLED = false
[picture]
DISABLE_GRAVATAR = true
ENABLE_FEDERATED_AVATAR = false
[mirror]
ENABLED = false
[repository]
DISABLE_MIGRATIONS = true
"""
# Each of Gitea's hooks starts the whole program, mostly to find that it has nothing to do: `update` never has, nor has
# any hook for a push of Gitea's own. Leaving those starts out about halves the time of a test.
HOOK = """#!/bin/sh
[ "$GITEA_INTERNAL_PUSH" = true ] || exec "$GIT_DIR/hooks/{name}"
cat > /dev/null
"""


class Gitea:
    """`url` is the site, `endpoint` its API, and `tokens` has each user's token."""

    def __init__(self):
        self.url = f"http://127.0.0.1:{free_port()}"
        self.endpoint = f"{self.url}/api/v1"
        self.tokens = {}
        self._numbers = itertools.count(1)
        self.session = requests.Session()
        self.session.trust_env = False

    def __enter__(self):
        with ExitStack() as stack:
            self.home = Path(tempfile.mkdtemp(prefix="gitea-"))
            stack.callback(shutil.rmtree, self.home, ignore_errors=True)
            self._start(stack)
            for user in ("owner", "reviewer", "outsider"):
                self.add_user(user)
            self.add_user("bot", BOT_SCOPES)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _start(self, stack):
        settings = self.home / "custom/conf/app.ini"
        settings.parent.mkdir(parents=True)
        (hooks := self.home / "hooks").mkdir()
        for name in ("pre-receive", "post-receive"):
            (hooks / name).write_text(HOOK.format(name=name))
            (hooks / name).chmod(0o755)
        settings.write_text(SETTINGS.format(port=self.url.rpartition(":")[2], page_size=PAGE_SIZE, hooks=hooks))
        log = stack.enter_context((self.home / "log.txt").open("w"))
        env = {"HOME": str(self.home), "GITEA_WORK_DIR": str(self.home), "PATH": "/usr/bin:/bin"}
        env["GOGC"] = "400"  # Each hook starts the whole program, and would spend half its time collecting garbage.
        how = {"cwd": self.home, "env": env, "stdout": log, "stderr": log}
        if os.geteuid() == 0:
            subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", self.home], check=True)
            how |= {"user": NOBODY, "group": NOBODY, "extra_groups": []}
        program = shutil.copy(PROGRAM, self.home)  # Its own folder may be closed to that user.
        subprocess.run([program, "migrate"], check=True, **how)
        details = ["--username", "site-admin", "--password", PASSWORD, "--email", "admin@example.com", "--admin"]
        subprocess.run([program, "admin", "user", "create", *details], check=True, **how)
        server = subprocess.Popen([program, "web"], process_group=0, **how)
        stack.callback(server.wait)
        stack.callback(os.killpg, server.pid, signal.SIGKILL)
        until("Gitea answers", self._answers, 90, 0.05)
        self.tokens["admin"] = self.new_token("site-admin")

    def _answers(self):
        with suppress(requests.ConnectionError):
            return self.session.get(f"{self.endpoint}/version", timeout=60).ok

    def add_user(self, name, scopes=("all",)):
        details = {"username": name, "password": PASSWORD, "email": f"{name}@example.com"}
        self.call("POST", "/admin/users", details | {"must_change_password": False}, user="admin")
        self.tokens[name] = self.new_token(name, scopes)

    def new_token(self, user, scopes=("all",)):
        body = {"name": f"token-{next(self._numbers)}", "scopes": list(scopes)}
        reply = self.session.post(f"{self.endpoint}/users/{user}/tokens", json=body, auth=(user, PASSWORD), timeout=60)
        assert reply.ok, reply.text
        return reply.json()["sha1"]

    def signed_in(self, user):
        return {"Authorization": f"token {self.tokens[user]}"}

    def request(self, method, path, body=None, user="owner"):
        headers = self.signed_in(user)
        return self.session.request(method, self.endpoint + path, json=body, headers=headers, timeout=60)

    def call(self, method, path, body=None, user="owner"):
        reply = self.request(method, path, body, user)
        assert reply.ok, f"{method} {path}: {reply.status_code} {reply.text}"
        return reply.json() if reply.content else None

    def new_repo(self, organisation=None, empty=True):
        """A private one, with COLLABORATORS. Unless it is `empty`, `main` has a README.md."""
        options = {"name": f"shop-{next(self._numbers)}", "private": True, "default_branch": "main"}
        route = f"/orgs/{organisation}/repos" if organisation else "/user/repos"
        made = self.call("POST", route, options | {"auto_init": not empty, "readme": "Default"})
        repo = Repo(self, made["full_name"])
        for user, permission in COLLABORATORS.items():
            repo.permit(user, permission)
        return repo


class Repo:
    """One repository, as its people use it. `name` is owner/name, and `token` is Lorenz's."""

    def __init__(self, server, name):
        self.server, self.name = server, name
        self.url, self.token = f"{server.url}/{name}.git", server.tokens["bot"]

    def request(self, method, path, body=None, user="owner"):
        return self.server.request(method, f"/repos/{self.name}{path}", body, user)

    def call(self, method, path, body=None, user="owner"):
        """`path` is below the repository, as in /issues/1."""
        return self.server.call(method, f"/repos/{self.name}{path}", body, user)

    def all(self, path):
        """Every page of a list."""
        rows = []
        for page in itertools.count(1):
            reply = self.request("GET", f"{path}{'&' if '?' in path else '?'}limit={PAGE_SIZE}&page={page}")
            assert reply.ok, reply.text
            rows += reply.json()
            if not reply.json() or len(rows) >= int(reply.headers.get("X-Total-Count", 0)):
                break
        return rows

    def permit(self, user, permission):
        self.call("PUT", f"/collaborators/{user}", {"permission": permission})

    def git(self, folder, *arguments, user="owner"):
        """Run git in a folder, signed in as a user: `repo.git(folder, "push", repo.url, "main")`."""
        login = base64.b64encode(f"{user}:{self.server.tokens[user]}".encode()).decode()
        return git(folder, "-c", f"http.extraHeader=Authorization: Basic {login}", *arguments)

    def adopt(self, folder):
        """Become the origin of a local repository, and take its `main`."""
        git(folder, "remote", "add", "origin", self.url)
        self.git(folder, "push", "-q", "-u", "origin", "main")
        until("Gitea has seen the push", lambda: not self.call("GET", "")["empty"])

    def commit(self, branch, path, text, start=None, user="owner"):
        """Write a file on a branch, which is made from `start` if that is given. Returns the commit."""
        old = self.request("GET", f"/contents/{path}?ref={quote(start or branch)}")
        change = {"path": path, "content": base64.b64encode(text.encode()).decode(), "operation": "create"}
        if old.ok:
            change |= {"operation": "update", "sha": old.json()["sha"]}
        where = {"branch": start, "new_branch": branch} if start else {"branch": branch}
        return self.call("POST", "/contents", where | {"files": [change], "message": f"Write {path}"}, user)["commit"][
            "sha"
        ]

    def tip(self, branch):
        """None if there is no such branch."""
        reply = self.request("GET", f"/branches/{quote(branch)}")
        return None if reply.status_code == 404 else reply.json()["commit"]["id"]

    def protect(self, branch="main", checks=(), approvals=0, **rules):
        rule = {"rule_name": branch, "enable_push": True, "required_approvals": approvals}
        required = {"enable_status_check": bool(checks), "status_check_contexts": list(checks)}
        self.call("POST", "/branch_protections", rule | required | rules)

    def open(self, branch, base="main", title="A change", user="owner"):
        return self.call("POST", "/pulls", {"head": branch, "base": base, "title": title}, user)["number"]

    def pull(self, number):
        return self.call("GET", f"/pulls/{number}")

    def pulls(self):
        """Open or not, oldest first."""
        return sorted(self.all("/pulls?state=all"), key=lambda pull: pull["number"])

    def status(self, commit, state, context="ci", description="", url=""):
        """`state` is pending, success, failure, error, warning or skipped."""
        body = {"context": context, "state": state, "description": description, "target_url": url}
        self.call("POST", f"/statuses/{commit}", body)

    def review(self, number, event, body="", comments=(), user="reviewer", commit=None):
        """`event` is APPROVED, REQUEST_CHANGES, COMMENT or PENDING. A comment is (path, line, text). Returns the id."""
        lines = [{"path": path, "new_position": line, "body": text} for path, line, text in comments]
        commit = commit or self.pull(number)["head"]["sha"]
        review = {"event": event, "body": body, "commit_id": commit, "comments": lines}
        return self.call("POST", f"/pulls/{number}/reviews", review, user)["id"]

    def comment(self, number, text, user="reviewer"):
        """On an issue or a pull request. Returns the id."""
        return self.call("POST", f"/issues/{number}/comments", {"body": text}, user)["id"]

    def attach(self, path, name, content, user):
        """To the issue or the comment at `path`. Returns the file's UUID."""
        url, headers = f"{self.server.endpoint}/repos/{self.name}{path}/assets", self.server.signed_in(user)
        reply = self.server.session.post(url, files={"attachment": (name, content)}, headers=headers, timeout=60)
        assert reply.ok, reply.text
        return reply.json()["uuid"]

    def comments(self, number):
        """The texts of those that are on no line."""
        return [comment["body"] for comment in self.call("GET", f"/issues/{number}/comments")]

    def merge(self, number, method="squash", user="owner"):
        """Gitea refuses while it looks for conflicts, as it does after each push."""

        def is_merged():
            reply = self.request("POST", f"/pulls/{number}/merge", {"Do": method}, user)
            assert reply.ok or "try again later" in reply.text, reply.text
            return reply.ok

        until("Gitea merges", is_merged, 60, 0.1)

    def close(self, number, user="owner"):
        self.call("PATCH", f"/issues/{number}", {"state": "closed"}, user)


@cache
def shared_server():
    """One for each pytest process, however many folders import the fixture."""
    server = Gitea().__enter__()
    atexit.register(server.__exit__)
    return server


@pytest.fixture(scope="session")
def gitea():
    if not PROGRAM.exists():
        pytest.skip("run scripts/install-gitea")
    return shared_server()


@pytest.fixture
def gitea_repo(gitea):
    """Empty: `adopt` or `commit` gives it a `main`."""
    return gitea.new_repo()
