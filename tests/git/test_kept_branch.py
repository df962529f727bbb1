"""The kept branch, and the people who review it."""

import pytest

from lorenz.git.names import usual_branch
from tests.support.checkouts import BRANCH, HERE_AND_AWAY, Project
from tests.support.repos import commit, git

pytestmark = pytest.mark.slow
ADD = f"git switch -q {BRANCH}; echo mine > mine; git add mine; git commit -qm mine; git switch -q main"
MEDDLING = {
    "checked out": f"git switch -q {BRANCH}",
    "in a worktree": f"git worktree add -q ../review {BRANCH}",
    "being rebased": f"git switch -q {BRANCH}; git rebase -x false main || true",
    "set back": f"git branch -f {BRANCH} main",
    "added to": ADD,
}


def test_before_a_hand_off_the_branch_follows_the_commits_and_afterwards_only_hand_offs(project):
    workspace = project.start()
    assert (workspace.collect().work.branch, project.branches()) == (None, ["main"])
    commit(workspace.path, "first")
    workspace.sh("echo draft > draft")
    assert workspace.collect().work.note == f"What is committed is on the branch {BRANCH} in {project.repo}."
    assert project.files() == {"first"}
    workspace.sh("git add draft; git commit -q --amend -m amended")
    workspace.collect()
    assert project.sh(f"git log --format=%s main..{BRANCH}") == "amended"

    handed_off = workspace.hand_off().commit
    workspace.start()
    commit(workspace.path, "unchecked")
    assert workspace.collect().work.commit == project.sh(f"git rev-parse {BRANCH}") == handed_off
    workspace.sh("git reset -q --hard origin/main; echo afresh > afresh")
    workspace.hand_off()
    assert project.files() == {"afresh"} and "+draft" in project.saved()


@pytest.mark.parametrize("meddling", MEDDLING)
def test_a_branch_that_a_person_holds_or_moved_is_left_as_it_is(project, meddling):
    workspace = project.finish("A-1", "echo first > first")
    project.sh(MEDDLING[meddling])
    theirs = project.sh(f"git rev-parse {BRANCH}; git status --porcelain=v2 --branch")
    commit(workspace.path, "second")
    kept = workspace.hand_off()
    assert kept.branch == f"{BRANCH}+{kept.commit[:8]}" and project.sh(f"git rev-parse {kept.branch}") == kept.commit
    assert f"{BRANCH} was left as it is" in kept.note
    assert workspace.collect(kept.commit).work == kept == workspace.remove()[0]
    assert project.sh(f"git rev-parse {BRANCH}; git status --porcelain=v2 --branch") == theirs
    assert (project.start() / "second").exists()


def test_the_branch_catches_up_once_it_is_free_and_the_one_beside_it_goes(project):
    workspace = project.finish("A-1", "echo first > first")
    project.sh(MEDDLING["checked out"])
    commit(workspace.path, "second")
    workspace.hand_off()
    project.sh("git switch -q main")
    commit(workspace.path, "third")
    assert workspace.hand_off().branch == BRANCH and project.branches() == [BRANCH, "main"]


def test_work_with_no_hand_off_is_saved_if_the_branch_is_held(project):
    workspace = project.start()
    commit(workspace.path, "first")
    workspace.collect()
    project.sh(MEDDLING["checked out"])
    commit(workspace.path, "second")
    assert "lacks the latest commits" in workspace.collect().work.note
    workspace.remove()
    assert project.branches() == [BRANCH, "main"] and "+second" in project.saved()


@HERE_AND_AWAY
@pytest.mark.parametrize("since", ["true", "echo draft > draft", "echo own > own; git add own; git commit -qm own"])
def test_a_run_starts_with_a_person_s_commits_and_the_base_as_it_is_now(project, since):
    workspace = project.finish("A-1", "echo first > first")
    workspace.sh(since)
    before = workspace.sh("git status --porcelain")
    project.sh(ADD)
    commit(project.repo, "later")
    assert "A person changed" in workspace.start()
    assert (workspace / "mine").exists() and workspace.sh("git status --porcelain") == before
    workspace.sh("git merge -q origin/main")
    kept = workspace.hand_off()
    assert kept.branch == BRANCH and {"mine", "later"} < project.files()
    assert "later" not in workspace.collect(kept.commit).patch


@pytest.mark.core
def test_a_person_s_rewrite_is_followed_and_a_hand_off_never_drops_their_commit(project):
    workspace = project.finish("A-1", "echo first > first")
    project.sh(f"git switch -q {BRANCH}; echo better > first; git commit -q --amend -am better; git switch -q main")
    commit(project.repo, "later")
    workspace.start()
    assert workspace.sh("cat first; git log --format=%s origin/main..").split() == ["better", "better"]
    workspace.sh("git rebase -q origin/main")
    assert workspace.hand_off().branch == BRANCH

    workspace.start()
    project.sh(ADD)
    workspace.start()
    workspace.sh("git reset -q --hard HEAD^; echo other > other")
    assert workspace.hand_off().branch != BRANCH and "mine" in project.files()


@HERE_AND_AWAY
def test_a_person_s_commit_that_conflicts_is_left_for_the_agent_to_merge(project):
    workspace = project.finish("A-1", "echo first > first")
    workspace.sh("echo ours > mine")
    project.sh(ADD)
    for _ in range(2):
        assert "conflict in mine. Merge refs/lorenz/review" in workspace.start()
    assert workspace.sh("cat mine; git show refs/lorenz/review:mine").split() == ["ours", "mine"]


@pytest.mark.parametrize("merge", [f"merge {BRANCH}", f"merge --squash {BRANCH}; git commit -qm squashed"])
def test_a_branch_that_was_merged_and_deleted_stays_deleted(project, merge):
    workspace = project.finish("A-1", "echo first > first")
    handed_off = workspace.sh("git rev-parse HEAD")
    project.sh(f"git {merge}; git branch -D {BRANCH}")
    collected = workspace.collect(handed_off)
    assert "+first" in collected.patch and collected.work.branch is None and "deleted" in collected.work.note
    workspace.remove()
    assert project.branches() == ["main"]
    commit(project.repo, "later")
    assert project.start().sh("git rev-parse HEAD") == project.sh("git rev-parse main")


@pytest.mark.parametrize(
    "taken", ["branch lorenz/A-1", "branch lorenz", "branch lorenz/A-1/x", "tag lorenz/A-1", "branch lorenz/a-1"]
)
@pytest.mark.parametrize("when", ["before", "meanwhile"])
def test_a_name_that_is_someone_else_s_is_left_to_them(project, taken, when):
    take = f"git commit -q --allow-empty -m theirs; git {taken}; git reset -q HEAD^; git rev-parse {taken.split()[1]}"
    theirs = project.sh(take) if when == "before" else None
    workspace = project.start()
    theirs = theirs or project.sh(take)
    commit(workspace.path, "ours")
    kept = workspace.hand_off()
    assert kept.branch != BRANCH and project.sh(f"git log --format=%s main..{kept.branch}") == "ours"
    assert project.sh(f"git rev-parse {taken.split()[1]}") == theirs


def test_projects_cards_and_slots_that_spell_one_name_get_a_branch_each(project, tmp_path):
    other = Project(tmp_path, project.repo, name="blog")
    workspaces = [
        project.start("A-1", slot=2),
        project.start("A-1-2"),
        project.start("A-1-2", generation=1, root="next"),
        other.start("A-1-2", root="other"),
    ]
    for number, workspace in enumerate(workspaces):
        commit(workspace.path, f"work-{number}")
    branches = [workspace.hand_off().branch for workspace in reversed(workspaces)][::-1]
    assert branches[0] == "lorenz/A-1-2"
    assert [project.files(branch) for branch in branches] == [{f"work-{number}"} for number in range(4)]


def test_no_issue_starts_from_work_that_is_checked_out_for_review(project):
    project.finish("A-1", "echo first > first")
    project.sh(MEDDLING["checked out"])
    assert not (project.start("A-2") / "first").exists()


def test_any_identifier_gets_a_branch_of_its_own(tmp_path):
    names = {usual_branch(name, 0, 1) for name in ("a..b", "a__b", "a.", "a.lock", "#7", "a/b", ".a", "@{", "é")}
    assert len(names) == 9
    for name in names:
        git(tmp_path, "check-ref-format", f"refs/heads/{name}")
