"""`workspace.repo`, on real repositories."""

import base64
import os
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from lorenz.hosts.changes import mark_baseline, read_changes
from lorenz.hosts.local import LocalHost
from lorenz.hosts.open import open_host
from lorenz.hosts.repo import Checkouts, branch_name
from lorenz.hosts.workspace import WorkspaceError, prepare_workspace, remove_workspace
from lorenz.model.settings import WorkerSettings
from tests.support.repos import commit, git, make_repo
from tests.support.sshd import Sshd

BRANCH = "lorenz/A-1"


class Project:
    def __init__(self, folder, host):
        self.repo = make_repo(folder / "Zoë's app")
        self.source, self.host, self.root = str(self.repo), host, str(folder / "root")
        self.checkouts = Checkouts(host, self.root)

    def open(self, slot=None, base=None):
        path = f"{self.root}/A-1" + ("" if slot is None else f"/{slot}")
        branch = branch_name("A-1", slot or 0, 1 if slot is None else 2)
        make = partial(self.checkouts.make, path, self.source, base, branch, slot or 0)
        return Path(prepare_workspace(self.host, self.root, path, lambda _: make()))

    def remove(self):
        notes, folder = {}, f"{self.root}/A-1"
        remove_workspace(self.host, self.root, folder, lambda _: notes.update(self.checkouts.keep(folder)))
        assert not os.path.exists(folder)
        return notes

    def branches(self):
        return git(self.repo, "branch", "--format=%(refname:short)").split()


@pytest.fixture
def project(tmp_path, monkeypatch, request):
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    with ExitStack() as stack:
        host = LocalHost()
        if getattr(request, "param", None) == "ssh":
            sshd = stack.enter_context(Sshd())
            monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
            monkeypatch.setenv("LORENZ_SSH_CONFIG", str(sshd.client_config))
            host = stack.enter_context(closing(open_host(sshd.worker, WorkerSettings())))
        yield Project(tmp_path, host)


@pytest.mark.parametrize("project", ["local", pytest.param("ssh", marks=pytest.mark.ssh)], indirect=True)
def test_all_work_is_kept_and_a_later_workspace_goes_on_from_it(project):
    (project.repo / "README").write_text("the user's own edit")
    before = git(project.repo, "status", "--porcelain=v2", "--branch")
    workspace = project.open()
    assert git(workspace, "branch", "--format=%(refname:short)") == BRANCH
    assert (workspace / "README").read_text() == "README"
    commit(workspace, "committed")
    (workspace / "new file").write_text("42")
    (workspace / "build.log").write_text("ignored")
    (workspace / "README").unlink()
    (workspace / ".git/index.lock").touch()  # As a killed agent leaves it.

    assert f"on the branch {BRANCH} in {project.repo}" in project.remove()[0]
    assert git(project.repo, "ls-tree", "--name-only", BRANCH).split("\n") == [".gitignore", "committed", "new file"]
    assert git(project.repo, "status", "--porcelain=v2", "--branch") == before

    commit(project.repo, "later")
    workspace = project.open()
    mark_baseline(project.host, project.root, str(workspace))
    assert "+42" in read_changes(project.host, project.root, str(workspace))
    assert git(workspace, "ls-tree", "--name-only", "origin/main", "later") == "later"
    commit(workspace, "more")
    project.remove()
    assert project.branches() == [BRANCH, "main"]
    assert git(project.repo, "log", "--format=%s", BRANCH).split("\n")[::2] == ["more", "committed"]


def test_slots_start_together_at_the_base_and_one_that_changed_nothing_leaves_no_branch(project, tmp_path):
    # As on a Mac whose root is on another disk: no flock, and no hard links.
    (tmp_path / "home/.profile").write_text(
        'ln() { false; }\ncommand() { [ "$2" != flock ] && builtin command "$@"; }\n'
    )
    git(project.repo, "tag", "v1")
    commit(project.repo, "later")
    with ThreadPoolExecutor(4) as threads:
        slots = list(threads.map(partial(project.open, base="v1"), range(4)))
    for slot in slots[1:]:
        assert not (slot / "later").exists() and (slot / ".git/objects/info/alternates").exists()
        (slot / "answer").write_text(slot.name)
    assert "Nothing was changed" in project.remove()[0]
    assert [git(project.repo, "show", f"{name}:answer") for name in project.branches()[:-1]] == ["1", "2", "3"]


MEDDLING = pytest.mark.parametrize(
    "meddle",
    [
        lambda repo: git(repo, "switch", BRANCH),
        lambda repo: git(repo, "worktree", "add", "../review", BRANCH),
        lambda repo: git(repo, "branch", "-f", BRANCH, "main"),
        lambda repo: (git(repo, "switch", BRANCH), commit(repo, "mine"), git(repo, "switch", "main")),
    ],
    ids=["checked out", "in a worktree", "set back", "added to"],
)


@MEDDLING
def test_a_branch_that_the_user_holds_or_moved_is_left_as_it_is(project, meddle):
    commit(project.open(), "first")
    project.remove()
    (project.open() / "second").write_text("2")
    meddle(project.repo)
    theirs = git(project.repo, "rev-parse", BRANCH)

    note = project.remove()[0]
    (beside,) = set(project.branches()) - {"main", BRANCH}
    assert beside in note and f"{BRANCH} was left as it is" in note
    assert git(project.repo, "rev-parse", BRANCH) == theirs and not git(project.repo, "status", "--porcelain")
    assert git(project.repo, "show", f"{beside}:second") == "2"
    assert {"second", "mine"} & set(os.listdir(project.open()))


def test_each_run_offers_its_commits_for_review_also_after_an_amend_and_a_merged_branch_stays_deleted(project):
    workspace = project.open()
    offer = partial(project.checkouts.offer, str(workspace))
    assert (offer(), project.branches()) == (None, ["main"])
    commit(workspace, "first")
    (workspace / "draft").write_text("not committed")
    assert offer() == f"What is committed is on the branch {BRANCH} in {project.repo}."
    assert git(project.repo, "diff", "--name-only", "main", BRANCH) == "first"
    git(workspace, "add", "draft")
    git(workspace, "commit", "--amend", "-m", "amended")
    offer()
    assert git(project.repo, "log", "--format=%s", f"main..{BRANCH}") == "amended"

    git(project.repo, "merge", BRANCH)
    git(project.repo, "branch", "-d", BRANCH)
    assert "on the branch main" in project.remove()[0] and project.branches() == ["main"]


@MEDDLING
def test_an_offer_leaves_a_branch_under_review_alone_and_the_removal_keeps_the_rest(project, meddle):
    workspace = project.open()
    commit(workspace, "first")
    project.checkouts.offer(str(workspace))
    meddle(project.repo)
    theirs = git(project.repo, "rev-parse", BRANCH)
    commit(workspace, "second")
    assert f"git pull {workspace}" in project.checkouts.offer(str(workspace))
    assert project.branches() == [BRANCH, "main"]
    project.remove()
    (beside,) = set(project.branches()) - {"main", BRANCH}
    assert git(project.repo, "rev-parse", BRANCH) == theirs and not git(project.repo, "status", "--porcelain")
    assert git(project.repo, "show", f"{beside}:second") == "second"


def test_an_offer_never_replaces_what_an_earlier_workspace_left(project):
    commit(project.open(), "first")
    project.remove()
    workspace = project.open()
    commit(workspace, "second")
    project.checkouts.offer(str(workspace))
    git(workspace, "reset", "--hard", "origin/main")
    commit(workspace, "afresh")
    assert "lacks the latest commits" in project.checkouts.offer(str(workspace))
    assert git(project.repo, "log", "--format=%s", f"main..{BRANCH}").split() == ["second", "first"]


def test_stashes_other_branches_and_large_files_are_kept_too(project):
    workspace = project.open()
    git(workspace, "switch", "-c", "idea")
    commit(workspace, "idea")
    git(workspace, "switch", BRANCH)
    (workspace / "README").write_text("stashed")
    git(workspace, "stash")
    (workspace / ".git/lfs/objects/ab").mkdir(parents=True)
    (workspace / ".git/lfs/objects/ab/abcd").write_text("large")
    assert "left as it is" not in project.remove()[0]
    assert {git(project.repo, "show", f"{name}:README") for name in project.branches()[:-1]} == {"README", "stashed"}
    assert (project.repo / ".git/lfs/objects/ab/abcd").read_text() == "large"


def test_a_workspace_whose_work_cannot_be_saved_stays(project):
    workspace = project.open()
    inner = make_repo(workspace / "vendored")
    with pytest.raises(WorkspaceError, match="vendored is a repository of its own, with work that is not pushed"):
        project.remove()
    shutil.rmtree(inner)
    (workspace / "answer").write_text("42")
    away = project.repo.rename(project.repo.with_name("away"))
    with pytest.raises(WorkspaceError, match=r"could not save the work in .*Zoë's app"):
        project.remove()
    away.rename(project.repo)
    project.remove()
    assert git(project.repo, "show", f"{BRANCH}:answer") == "42"


def test_a_wrong_path_or_base_is_named_and_a_shallow_repository_works(project):
    with pytest.raises(WorkspaceError, match=r"no branch, tag or commit named mian\. Correct workspace\.base"):
        project.open(base="mian")
    project.source += "-shallow"
    with pytest.raises(WorkspaceError, match=r"-shallow: There is nothing at that path"):
        project.open()
    commit(project.repo, "later")
    git(project.repo, "clone", "--depth=1", project.repo.as_uri(), project.source)
    commit(project.open(), "answer")
    project.remove()
    assert git(project.source, "show", f"{BRANCH}:answer") == "answer"


@pytest.mark.slow
def test_a_kill_at_any_step_loses_nothing_and_blocks_nothing(project, tmp_path, monkeypatch):
    fuse, shim = tmp_path / "fuse", tmp_path / "bin/git"
    shim.parent.mkdir()
    shim.write_text(
        f'#!/bin/sh\n{shutil.which("git")} "$@"; status=$?\n'
        f"read n < {fuse}; echo $((n - 1)) > {fuse}; [ $n != 1 ] || kill -9 0; exit $status\n"
    )
    shim.chmod(0o755)
    (tmp_path / "home/.profile").write_text(f"PATH={shim.parent}:$PATH\n")

    def insist(action):
        for step in range(1, 100):
            fuse.write_text(f"{step}\n")
            with suppress(WorkspaceError):
                result = action()
                assert step > 10
                return result
            assert int(fuse.read_text() or 0) <= 0, "it failed, though it was not killed"
            for cache in tmp_path.glob("home/.lorenz/repos/*.git"):  # What a kill inside git leaves.
                (cache / "packed-refs.lock").touch()
                (cache / "refs/remotes/origin").mkdir(parents=True, exist_ok=True)
                (cache / "refs/remotes/origin/main.lock").touch()
        raise AssertionError("it never got through")

    (insist(project.open) / "answer").write_text("42")
    insist(project.remove)
    assert project.branches() == [BRANCH, "main"]
    assert git(project.repo, "show", f"{BRANCH}:answer") == "42"


def test_a_url_s_branch_stays_in_the_cache_and_its_password_is_written_nowhere(project, tmp_path):
    class Guarded(SimpleHTTPRequestHandler):
        def do_GET(self):
            if self.headers.get("Authorization") == f"Basic {base64.b64encode(b'me:hunter/2').decode()}":
                super().do_GET()
                return
            self.send_response(401)
            self.send_header("WWW-Authenticate", "Basic")
            self.end_headers()

    git(project.repo, "update-server-info")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Guarded, directory=project.repo)) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        (tmp_path / "home/.gitconfig").write_text('[http]\nproxy = ""\n[credential]\nhelper = store\n')
        project.source = f"http://me:hunter3@127.0.0.1:{server.server_port}/.git"
        with pytest.raises(WorkspaceError, match="Authentication failed") as refused:
            project.open()
        assert "hunter" not in str(refused.value)
        project.source = project.source.replace("hunter3", "hunter%2F2")
        (project.open() / "answer").write_text("42")
        assert subprocess.run(["grep", "-rq", "hunter", tmp_path]).returncode == 1
        (cache,) = tmp_path.glob("home/.lorenz/repos/*.git")
        assert project.remove()[0] == f"The work is kept on the branch {BRANCH} in {cache}."
        assert (project.open() / "answer").read_text() == "42"
        server.shutdown()
    assert project.branches() == ["main"]


def test_any_identifier_gets_a_branch_of_its_own(tmp_path):
    names = {branch_name(name, 0, 1) for name in ("a..b", "a__b", "a.", "a.lock", "#7", "a/b", ".a", "@{", "é")}
    assert len(names) == 9
    for name in names:
        git(tmp_path, "check-ref-format", f"refs/heads/{name}")
