"""Damaged workspaces, kills, and requests that make no sense."""

import itertools
import multiprocessing
import os
import shutil
import signal
import tempfile
import threading

import msgspec
import pytest

from lorenz.git.command import Git
from lorenz.git.home import serve
from lorenz.git.shell import Shell
from lorenz.hosts.workspace import WorkspaceError
from tests.support.checkouts import BRANCH, HERE_AND_AWAY
from tests.support.repos import commit

pytestmark = pytest.mark.slow
LOSES_NO_COMMIT = {
    "locks": f"touch .git/index.lock .git/HEAD.lock .git/config.lock .git/refs/heads/{BRANCH}.lock",
    "index": "echo rubbish > .git/index",
    "no index": "rm .git/index",
    "HEAD": ": > .git/HEAD",
    "ref": f": > .git/refs/heads/{BRANCH}",
    "config": "echo '[' >> .git/config",
}
LOSES_A_COMMIT = {
    "no .git": "rm -rf .git",
    "commit": "f=.git/objects/$(git rev-parse HEAD | sed 's|..|&/|'); rm -f $f; : > $f",
    "blob": "rm -f .git/objects/$(git rev-parse HEAD:second | sed 's|..|&/|')",
}


@pytest.mark.parametrize("damage", LOSES_NO_COMMIT | LOSES_A_COMMIT)
def test_a_damaged_workspace_is_repaired_before_an_agent_starts(project, damage):
    project.is_remote = damage in ("no .git", "ref")
    workspace = project.workspace()
    workspace.start("echo HOOK > .env")
    commit(workspace.path, "first")
    workspace.collect()
    commit(workspace.path, "second")
    workspace.sh("echo draft > draft; " + (LOSES_NO_COMMIT | LOSES_A_COMMIT)[damage])
    assert ("git status" in workspace.start()) == ("index" not in damage)
    uncommitted = ["?? draft"] if damage in LOSES_NO_COMMIT else ["?? draft", "?? second"]
    assert workspace.sh("git status --porcelain").split("\n") == uncommitted
    workspace.sh("git add -A; git commit -qm rest; git fsck --connectivity-only")
    workspace.hand_off()
    assert project.files() == {"first", "second", "draft"}


def test_a_workspace_with_no_git_left_is_still_saved(project):
    workspace = project.start()
    workspace.sh("echo draft > draft; rm -rf .git")
    workspace.remove()
    assert "+draft" in project.saved()


def test_a_deleted_home_repository_is_made_again(project):
    workspace = project.finish("A-1", "echo first > first")
    commit(workspace.path, "second")
    shutil.rmtree(project.state)
    workspace.start()
    workspace.sh("git fsck --connectivity-only")
    assert workspace.hand_off().branch == BRANCH and project.files() == {"first", "second"}


@HERE_AND_AWAY
def test_half_a_rebase_is_named_here_and_undone_elsewhere(project):
    workspace = project.start()
    workspace.sh("echo ours > README; git commit -qam ours")
    project.sh("echo theirs > README; git commit -qam theirs")
    workspace.start()
    workspace.sh("git rebase origin/main || echo half > README")
    assert workspace.collect().work.branch is None
    assert "A rebase is in progress" in workspace.start() and workspace.sh("cat README") == "half"
    elsewhere = project.start(root="elsewhere")
    assert elsewhere.sh("cat README") == "ours" and "refs/lorenz/saved/A-1/unfinished-" in elsewhere.remarks


@pytest.mark.parametrize("offset", [0, 1])
def test_a_kill_at_any_step_loses_nothing_and_blocks_nothing(project, offset):
    """Each operation is killed after its first command, then after its third, and so on until it gets through."""
    project.is_remote = bool(offset)

    def perform(action, steps):
        commands = itertools.count(1)

        def fused(step):
            def run(*arguments, **options):
                result = step(*arguments, **options)
                if next(commands) == steps:
                    os.kill(os.getpid(), signal.SIGKILL)
                return result

            return run

        Git.raw, Shell.run, tempfile.tempdir = fused(Git.raw), fused(Shell.run), str(project.folder)
        action()

    def insist(action):
        for steps in itertools.count(1 + offset, 2):
            child = multiprocessing.get_context("fork").Process(target=perform, args=(action, steps))
            child.start()
            child.join()
            if child.exitcode != -signal.SIGKILL:
                assert child.exitcode == 0 and steps > 5
                return
            if (project.state / "home.busy").exists() and project.home.exists():  # What a kill inside git leaves.
                (project.home / "packed-refs.lock").touch()

    workspace = project.workspace()
    insist(workspace.start)
    workspace.start()
    workspace.sh("echo 42 > answer")
    insist(lambda: workspace.checkout.commit_all("Hand off"))
    handed_off = workspace.sh("git rev-parse HEAD")
    insist(lambda: workspace.checkout.submit(handed_off))
    project.sh(f"git switch -q {BRANCH}; echo mine > mine; git add mine; git commit -qm mine; git switch -q main")
    workspace.sh("echo draft > draft")
    insist(workspace.start)
    workspace.start()
    assert workspace.sh("cat mine; git status --porcelain").split("\n") == ["mine", "?? draft"]
    insist(workspace.remove)
    assert project.branches() == [BRANCH, "main"] and project.files() == {"answer", "mine"}
    assert "+draft" in project.saved()


def test_a_cancel_ends_a_checkout_that_hangs(project, tmp_path):
    project.sh("echo 'README filter=slow' > .gitattributes; git add -A; git commit -qm slow")
    project.sh("git config filter.slow.smudge 'sleep 600'")
    workspace, cancel = project.workspace(), threading.Event()
    workspace.path.mkdir(parents=True)
    threading.Timer(1, cancel.set).start()
    with pytest.raises(WorkspaceError, match="canceled"):
        workspace.checkout.create(cancel)


def deliver(head="0" * 40, slot=0, **upload):
    upload = {"work": {"head": head}, **upload}
    return {"type": "Deliver", "slot": slot, "occasion": "hand-off", "position": {"token": "1"}, "upload": upload}


@pytest.mark.parametrize(
    ("request_", "refusal"),
    [
        ("nonsense", "cannot read"),
        (deliver(head="--all"), "cannot read"),
        (deliver(leftovers=[{"kind": "../../heads/main", "commit": "0" * 40}]), "cannot read"),
        (deliver(slot=1), "may not change the work of slot 1"),
        (deliver(), "lack some of their history"),
        (deliver(parts=[{"kind": "large", "name": "Li4vLi4veA==", "size": 1}]), "names no file in Git LFS"),
    ],
)
def test_a_request_is_checked(project, tmp_path, request_, refusal):
    spec = msgspec.structs.replace(project.start().spec, source=project.source)
    (upload := tmp_path / "upload").touch()
    with pytest.raises(WorkspaceError, match=refusal):
        serve(spec, msgspec.json.encode(request_), upload, tmp_path / "download")
    assert project.sh("git for-each-ref --format='%(refname)'") == "refs/heads/main"
