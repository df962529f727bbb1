"""What hooks and `workspace.copy` put there is never committed."""

import pytest

from lorenz.hosts.changes import mark_baseline, read_changes
from lorenz.hosts.workspace import WorkspaceError
from tests.support.checkouts import BRANCH, ON_EVERY_HOST

pytestmark = pytest.mark.slow
HOOK = r"""echo HOOK > .env; mkdir out; echo HOOK > out/made; echo HOOK > 'odd [name]* '; echo HOOK > $'two\nlines\xff'
echo HOOK > secret.log; echo HOOK > staged; git add staged; git init -q vendor; ln -s HOOK link
echo HOOK >> lock; rm -f gone; chmod +x script"""


@pytest.fixture
def workspace(project):
    project.sh("for name in lock gone script; do echo $name > $name; done; git add -A; git commit -qm more")
    workspace = project.workspace()
    workspace.start(HOOK)
    return workspace


def changed(project):
    return project.sh(f"git diff --name-only main {BRANCH}").split()


@ON_EVERY_HOST
def test_neither_lorenz_nor_the_agent_commits_it(project, workspace):
    assert not workspace.sh("git status --porcelain")
    mark_baseline(project.host, workspace.root, str(workspace.path))
    workspace.sh("echo own > out/own; : > .gitignore")
    live = read_changes(project.host, workspace.root, str(workspace.path))
    assert live.count("diff --git") == 2 and "HOOK" not in live
    workspace.sh("git add -A; git commit -qm own; touch lock; : > .git/info/exclude; echo more > more")
    workspace.hand_off()
    assert changed(project) == [".gitignore", "more", "out/own"]
    workspace.remove()
    assert "HOOK" not in project.sh("git log --all -p")


def test_a_tracked_file_counts_again_once_the_agent_edits_it(project, workspace):
    workspace.start()
    workspace.hook("echo HOOK >> lock")
    assert not workspace.sh("git status --porcelain")
    assert workspace.sh("echo own >> lock; git status --porcelain") == "M lock"
    workspace.sh("echo own >> script")
    workspace.hand_off()
    assert changed(project) == ["lock", "script"]


def test_the_agent_can_merge_a_base_that_changed_such_a_file(project, workspace):
    project.sh("echo newer > lock; git commit -qam newer")
    workspace.start()
    assert workspace.sh("git merge -q origin/main; cat lock") == "newer"


@pytest.mark.parametrize("agent", ["true", "git add -A; git commit -qm all", "git reset -q"])
def test_a_hook_that_changes_uncommitted_work_loses_none_of_it(project, agent):
    workspace = project.start()
    workspace.sh("echo own > new; echo own > README; echo own > untouched")
    for _ in range(2):
        workspace.hook("echo HOOK >> new; echo HOOK >> README")
    workspace.sh(agent)
    workspace.hand_off()
    assert project.sh(f"git show {BRANCH}:new {BRANCH}:README {BRANCH}:untouched").split() == ["own"] * 3


def test_what_a_hook_commits_stays_committed(project):
    workspace = project.start()
    workspace.sh("echo own > own")
    workspace.hook("echo made > made; git add -A; git commit -qm hook")
    workspace.sh("echo edited > made")
    workspace.hand_off()
    assert project.sh(f"git show {BRANCH}:made {BRANCH}:own").split() == ["edited", "own"]


def test_it_holds_when_the_process_is_killed_inside(project):
    workspace = project.start()
    workspace.sh("echo own > own")
    never_left = workspace.checkout.setting_up()
    never_left.__enter__()
    workspace.sh("echo HOOK > .env")
    workspace.start()
    assert workspace.sh("echo later > later; git status --porcelain").split("\n") == ["?? later", "?? own"]


def test_a_large_new_folder_is_excluded_whole_unless_the_agent_has_files_there(project):
    workspace = project.start()
    workspace.sh("mkdir app; echo own > app/own")
    workspace.hook("mkdir -p deps/a app/deps; for n in $(seq 300); do : > deps/a/$n; : > app/deps/$n; done")
    assert workspace.sh("grep ^/ .git/info/exclude").split() == ["/app/deps/", "/deps/"]
    workspace.sh("echo own > app/more")
    workspace.hand_off()
    assert changed(project) == ["app/more", "app/own"]


@ON_EVERY_HOST
def test_copies_keep_their_mode_and_follow_their_originals(project):
    project.sh("mkdir -p certs/a; echo 1 | tee .env .env.local certs/a/key README; chmod 600 .env")
    workspace = project.start(copy=(".env*", "certs", "README", "absent"))
    assert "absent, which workspace.copy names" in workspace.remarks
    assert (workspace / ".env").stat().st_mode & 0o777 == 0o600
    workspace.sh("echo own > .env.local; rm certs/a/key")
    project.sh("echo 2 > .env")
    workspace.start()
    assert workspace.sh("cat .env .env.local certs/a/key README").split() == ["2", "own", "1", "1"]
    assert workspace.hand_off().branch is None


def test_a_copy_goes_through_no_symlink_and_comes_from_nowhere_else(project, tmp_path):
    project.sh("mkdir conf; echo 1 > conf/key")
    workspace = project.start(copy=("conf/key",))
    workspace.sh(f"rm -r conf; ln -s {tmp_path} conf")
    with pytest.raises(WorkspaceError, match="conf is a symlink"):
        workspace.start()
    assert not (tmp_path / "key").exists()
    with pytest.raises(WorkspaceError, match=r"\.\./home is not in the repository's folder"):
        project.start("A-2", copy=("../home",))
