"""An issue never starts without its finished blockers' code."""

import os

import pytest

from lorenz.git.errors import NeedsPerson
from tests.support.checkouts import BRANCH, HERE_AND_AWAY
from tests.support.repos import commit

pytestmark = pytest.mark.slow
TWO_COMMITS = "seq 3 > a; git add a; git commit -qm one; seq 4 > a; git commit -qam two"


@HERE_AND_AWAY
def test_the_workspace_has_each_blocker_s_work_and_the_patch_has_none(project):
    project.finish("A-1", "echo a > a")
    project.finish("A-2", "echo b > b; git mv README READ")
    project.sh("echo more >> README; git commit -qam later")
    workspace = project.start("A-3", blockers=["A-1", "A-2", "done-by-hand"])
    assert workspace.sh("cat a b READ").split() == ["a", "b", "READMEmore"] and "A-2" in workspace.remarks
    assert workspace.collect().work.branch is None
    workspace.sh("echo c > c")
    kept = workspace.hand_off()
    assert kept.files == 1 and workspace.collect(kept.commit).patch.count("diff --git") == 1
    assert not workspace.start()


@pytest.mark.parametrize(
    "ending",
    [
        f"git merge -q {BRANCH}; echo changed > a; git commit -qam changed",
        f"git merge --squash {BRANCH}; git commit -qm squashed; echo changed > a; git commit -qam changed",
        f"git cherry-pick main..{BRANCH}; echo changed > a; git commit -qam changed",
        "seq 4 > a; echo b > b; git add a b; git commit -qm 'by hand'",
        f"git branch -D {BRANCH}",
    ],
    ids=["merged", "squashed", "rebased", "made again", "deleted"],
)
def test_work_that_is_in_the_base_or_was_deleted_is_not_merged_again(project, ending):
    project.finish("A-1", TWO_COMMITS)
    commit(project.repo, "later")
    project.sh(ending)
    assert project.start("A-2", blockers=["A-1"]).sh("git rev-parse HEAD") == project.sh("git rev-parse main")


@pytest.mark.parametrize("then", ["true", f"git merge -q {BRANCH}; git branch -d {BRANCH}"], ids=["kept", "merged"])
def test_a_blocker_that_finished_since_is_merged_under_the_uncommitted_work(project, then):
    project.start("A-2").sh("echo own > own; git add own; git commit -qm own; echo draft > draft")
    project.finish("A-1", "echo a > a")
    project.sh(then)
    workspace = project.start("A-2", blockers=["A-1"])
    assert workspace.sh("cat a own; git status --porcelain").split("\n") == ["a", "own", "?? draft"]
    assert "b/a" not in workspace.collect().patch


@pytest.mark.core
def test_a_conflict_needs_a_person_and_the_fix_that_it_names_works(project):
    project.finish("A-1", "echo a > README")
    project.finish("A-2", "echo b > README")
    workspace = project.workspace("A-3", blockers=["A-1", "A-2"])
    with pytest.raises(NeedsPerson, match=r"A-2, on lorenz/A-2 in .* conflicts in README\. Merge lorenz/A-2 into main"):
        workspace.start()
    assert "README" not in os.listdir(workspace.path)
    project.sh("git merge -q lorenz/A-1; git merge -q -X theirs lorenz/A-2")
    workspace.start()
    assert workspace.sh("cat README") == "b"


@pytest.mark.parametrize("choice", ["git branch -D lorenz/A-1-0", "git merge lorenz/A-1-1; git branch -d lorenz/A-1-1"])
def test_of_an_ensemble_a_person_chooses(project, choice):
    for slot in range(2):
        project.finish("A-1", f"echo {slot} > answer", slot=slot)
    with pytest.raises(NeedsPerson, match="several versions: lorenz/A-1-0, lorenz/A-1-1"):
        project.start("A-2", blockers=["A-1"])
    project.sh(choice)
    assert project.start("A-2", blockers=["A-1"]).sh("cat answer") == "1"
