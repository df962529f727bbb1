"""Repositories as people have them."""

import base64
import json
import shutil
import subprocess
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from lorenz.git.diagnosis import refusal
from lorenz.git.large_files import stored_at
from lorenz.hosts.changes import mark_baseline, read_changes
from lorenz.hosts.workspace import WorkspaceError
from tests.support.checkouts import BRANCH, HERE_AND_AWAY, ON_EVERY_HOST
from tests.support.repos import commit, git, make_repo, sh

pytestmark = pytest.mark.slow


def use(project, path):
    project.repo, project.source = path, str(path)


def with_hub(project):
    """The source gets a remote, as a clone from a forge has."""
    project.sh("git clone -q --bare . ../hub.git; git remote add origin ../hub.git; git fetch -q")
    return project.folder / "hub.git"


@HERE_AND_AWAY
@pytest.mark.parametrize(
    "making",
    [
        "clone --depth=1 URL",
        "clone --filter=blob:none URL",
        "clone --filter=tree:0 URL",
        "clone --bare URL",
        "worktree add",
    ],
)
def test_any_kind_of_clone_serves(project, tmp_path, making):
    project.sh("git config uploadpack.allowFilter true; echo 2 > README; git commit -qam two")
    project.sh(f"git {making.replace('URL', project.repo.as_uri())} ../kind")
    use(project, tmp_path / "kind")
    if "bare" not in making:
        commit(project.repo, "unpushed")
    assert refusal(project.source, None) is None
    workspace = project.finish("A-1", "echo 3 > README; git log -p > /dev/null; git fsck --connectivity-only")
    assert project.sh(f"git show {BRANCH}:README") == "3"
    workspace.sh("echo draft > draft")
    workspace.remove()
    assert "+draft" in project.saved()
    assert project.start("A-2", blockers=["A-1"]).sh("cat README") == "3"


@HERE_AND_AWAY
@pytest.mark.parametrize("by_url", [False, True])
def test_sha_256(project, tmp_path, by_url):
    use(project, make_repo(tmp_path / "long", "--object-format=sha256"))
    if by_url:
        project.source, project.repo = project.repo.as_uri(), project.home
    project.finish("A-1", "echo 1 > a")
    project.finish("A-2", "echo 2 > b")
    project.finish("A-3", "cat a b > c", blockers=["A-1", "A-2"]).remove()
    assert project.sh("git show lorenz/A-3:c").split() == ["1", "2"]


@ON_EVERY_HOST
def test_large_files_travel_both_ways_and_an_untouched_one_is_in_no_patch(project):
    project.sh("git lfs install --local; git lfs track '*.bin'; echo old > old.bin; git add -A; git commit -qm large")
    workspace = project.start()
    assert workspace.sh("cat old.bin; find . -type f -links +1") == "old"
    mark_baseline(project.host, workspace.root, str(workspace.path))
    workspace.sh("touch old.bin; echo new > new.bin")
    live = read_changes(project.host, workspace.root, str(workspace.path))
    assert "new.bin" in live and "old.bin" not in live
    assert workspace.hand_off().files == 1
    workspace.sh("echo draft > draft.bin")
    workspace.collect()
    assert project.start(root="elsewhere").sh("cat old.bin new.bin draft.bin").split() == ["old", "new", "draft"]
    assert "oid sha256" in project.sh(f"git show {BRANCH}:new.bin")
    assert project.sh(f"git switch -q {BRANCH}; cat new.bin") == "new"


class Forge(SimpleHTTPRequestHandler):
    """Serves a repository's folder, and Git LFS's batch API, to one login."""

    def parse_request(self):
        is_readable = super().parse_request()
        if self.headers.get("Authorization") == f"Basic {base64.b64encode(b'me:hunter/2').decode()}":
            return is_readable
        self.send_response(401)
        self.send_header("WWW-Authenticate", "Basic")
        self.end_headers()
        return False

    def do_POST(self):
        objects = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["objects"]
        for each in objects:
            each["actions"] = {"download": {"href": f"http://{self.headers['Host']}/.git/lfs/{stored_at(each['oid'])}"}}
        self.send_response(200)
        self.send_header("Content-Type", "application/vnd.git-lfs+json")
        self.end_headers()
        self.wfile.write(json.dumps({"objects": objects}).encode())


@contextmanager
def served(project):
    """The URL, with the login in it."""
    project.sh("git update-server-info; git config --global http.proxy ''")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Forge, directory=project.repo)) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://me:hunter%2F2@127.0.0.1:{server.server_port}/.git"
        finally:
            server.shutdown()


@pytest.mark.parametrize("scheme", ["file", "http"])
def test_large_files_of_a_url_are_fetched_by_the_daemon(project, scheme):
    project.sh("git lfs install; git lfs track '*.bin'; echo old > old.bin; git add -A; git commit -qm large")
    with served(project) as url:
        project.source = url if scheme == "http" else project.repo.as_uri()
        assert project.start().sh("cat old.bin; find . -type f -links +1") == "old"


@pytest.mark.parametrize("has_remote", [False, True])
def test_submodules_with_relative_urls(project, tmp_path, has_remote):
    lib = make_repo(tmp_path / "lib")
    project.sh("git submodule add -q ../lib lib; git commit -qm lib")
    if has_remote:
        with_hub(project)
    commit(lib, "newer")
    workspace = project.workspace()
    workspace.start("git submodule update -q --init --depth=1")
    commit(workspace.path, "own")
    assert workspace.hand_off().files == 1 and not workspace.collect().work.saved

    workspace.sh("cd lib; echo inner > inner; git add inner; git commit -qm inner; echo draft > draft")
    with pytest.raises(WorkspaceError, match="lib is a git repository of its own"):
        workspace.hand_off()
    workspace.remove()
    assert "+inner" in project.saved() and "+draft" in project.saved()
    project.sh("git fsck")


def test_a_push_goes_where_the_user_s_would_and_never_into_a_working_tree(project, tmp_path):
    project.sh("git branch unpushed")
    workspace = project.start()
    commit(project.repo, "later")
    workspace.start()
    assert "no remote that takes a push" in workspace.sh("! git push origin --delete unpushed 2>&1")
    assert workspace.sh("git fetch -q origin; git pull -q origin main; cat later") == "later"

    hub = with_hub(project)
    workspace.start()
    workspace.sh("git push -q -u origin HEAD")
    assert git(hub, "branch", "--list", BRANCH) and project.branches() == ["main", "unpushed"]

    project.sh("git clone -q --bare . ../fork.git; git remote add fork ../fork.git; git config remote.pushDefault fork")
    workspace.start()
    workspace.sh("git push -q origin HEAD")
    assert git(tmp_path / "fork.git", "branch", "--list", BRANCH)

    project.source = project.repo.as_uri()
    assert "no remote" in project.start("A-2").sh("! git push origin --delete unpushed 2>&1")


def test_branches_that_differ_only_in_case_make_no_files_that_do(project):
    """On a Mac's disk they would be one file, and `git fetch` would fail."""
    project.sh("git branch Fix/a; git commit -q --allow-empty -m two; git branch fix/a; git tag V1; git tag v1")
    project.source = project.repo.as_uri()
    workspace = project.start()
    for folder in (project.home, workspace.path / ".git"):
        names = [str(path).lower() for path in folder.rglob("*")]
        assert len(names) == len(set(names))
    assert len(set(workspace.sh("git rev-parse origin/Fix/a origin/fix/a").split())) == 2


def test_a_remote_that_a_hook_set_stays(project):
    workspace = project.workspace()
    workspace.start("git init -q --bare ../../own.git; git remote set-url origin ../../own.git")
    with_hub(project)
    workspace.start()
    assert workspace.sh("git push -q origin HEAD; git -C ../../own.git branch") == BRANCH


def test_a_base_of_origin_main_is_the_remote_tracking_branch(project):
    assert "no branch, tag or commit named origin/main" in refusal(project.source, "origin/main")
    with_hub(project)
    commit(project.repo, "local")
    workspace = project.start(base="origin/main")
    assert not (workspace / "local").exists()
    project.sh("git push -q origin main")
    workspace.start()
    assert workspace.sh("git show origin/main:local") == "local"


@HERE_AND_AWAY
def test_excludes_commit_hooks_and_signing_are_inherited(project, tmp_path, user_home):
    project.sh(
        f"""ssh-keygen -q -t ed25519 -N '' -f {tmp_path}/key
        git config gpg.format ssh; git config user.signingKey {tmp_path}/key; git config commit.gpgSign yes
        git config user.email work@localhost; echo .env > .git/info/exclude
        mkdir -p {user_home}/.config/git; echo '*.swp' > {user_home}/.config/git/ignore
        printf '#!/bin/sh\\necho Checked >> "$1"' > .git/hooks/commit-msg; chmod +x .git/hooks/commit-msg"""
    )
    project.finish("A-1", "echo 1 | tee .env a.swp a; git add -A; git commit -qm own; echo 2 > b")
    assert project.files() == {"a", "b"} and "Checked" in project.sh(f"git log -1 {BRANCH}^")
    for name in (BRANCH, f"{BRANCH}^"):
        assert all(word in project.sh(f"git cat-file commit {name}") for word in ("gpgsig", "work@localhost"))


@pytest.mark.parametrize("project", ["link"], indirect=True)
def test_a_worker_without_the_key_can_commit_and_the_note_says_that_it_is_not_signed(project):
    project.sh("git config gpg.format ssh; git config user.signingKey /nowhere/key; git config commit.gpgSign true")
    workspace = project.start()
    workspace.sh("git commit -q --allow-empty -m own")
    assert "is not signed" in workspace.hand_off().note


def test_with_no_identity_commits_are_lorenz_s(project, user_home):
    (user_home / ".gitconfig").unlink()
    project.finish("A-1", "git commit -q --allow-empty -m own; echo 1 > a")
    assert project.sh(f"git log --format=%an main..{BRANCH}").split() == ["Lorenz"] * 2


def test_the_project_can_move_and_its_work_waits_while_the_source_is_away(project, tmp_path):
    workspace = project.finish("A-1", "echo 1 > a")
    workspace.sh("echo draft > draft")
    moved = project.repo.rename(tmp_path / "moved")
    with pytest.raises(WorkspaceError, match=r"could not save the work in .* nothing at .*Zoë's app"):
        workspace.remove()
    use(project, moved)
    workspace.start()
    assert workspace.hand_off().repository == str(moved) and project.files() == {"a", "draft"}


def test_work_stays_with_its_repository_when_the_workflow_names_another(project, tmp_path):
    workspace = project.start()
    other = tmp_path / "other"
    project.source = str(other)
    sh(tmp_path, "git init -q other; cd other; git commit -q --allow-empty -m other")
    commit(workspace.path, "own")
    assert workspace.hand_off().repository == str(project.repo) and project.files() == {"own"}


def test_a_url_s_branch_stays_at_home_and_its_password_is_written_nowhere(project, tmp_path, user_home):
    (user_home / ".gitconfig").write_text("[credential]\nhelper = store\n")
    with served(project) as url:
        project.source = url.replace("hunter%2F2", "hunter3")
        with pytest.raises(WorkspaceError, match="Authentication failed") as refused:
            project.start()
        assert "hunter" not in str(refused.value)
        project.source = url
        workspace = project.finish("A-1", "echo 42 > answer")
        assert subprocess.run(["grep", "-rq", "hunter", tmp_path]).returncode == 1
    assert workspace.remove()[0].note == f"The work is on the branch {BRANCH} in {project.home}."
    workspace = project.start()
    assert "may be out of date" in workspace.remarks and workspace.sh("cat answer") == "42"
    assert project.branches() == ["main"]


def test_with_a_url_a_person_s_commit_on_the_pushed_branch_is_picked_up(project):
    project.source = with_hub(project).as_uri()
    workspace = project.finish("A-1", "echo 1 > a; git add a; git commit -qm a; git push -q origin HEAD")
    project.sh(
        f"git fetch -q; git switch -q {BRANCH}; echo mine > mine; git add mine; git commit -qm mine; git push -q"
    )
    workspace.start()
    assert (workspace / "mine").exists() and workspace.hand_off().branch == BRANCH


def test_what_cannot_work_is_refused_with_its_fix(project, tmp_path, monkeypatch):
    (project.repo / "app").mkdir()
    sh(tmp_path, "git init -q empty")
    assert "Correct workspace.repo" in refusal(str(tmp_path / "absent"), None)
    assert "not the top of a git repository" in refusal(str(project.repo / "app"), None)
    assert "Make a commit there" in refusal(str(tmp_path / "empty"), None)
    with pytest.raises(WorkspaceError, match=r"no branch, tag or commit named mian\. Correct workspace\.base"):
        project.start(base="mian")

    old = tmp_path / "bin/git"
    old.parent.mkdir()
    old.write_text(f"#!{shutil.which('sh')}\necho git version 2.25.1\n")
    old.chmod(0o755)
    monkeypatch.setenv("PATH", str(old.parent))
    assert "needs git 2.34 or later, and this is git version 2.25.1" in refusal("git@localhost:a.git", None)
    old.unlink()
    assert "not on PATH" in refusal(project.source, None)
