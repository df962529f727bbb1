"""The Delivery service's git work, on real repositories."""

import os
import shutil
import signal
import subprocess
import sys
import time

import msgspec
import pytest
from msgspec.structs import replace

from lorenz.delivery import user_repository
from lorenz.delivery.batches import merge_batch
from lorenz.delivery.publishing import publish
from lorenz.delivery.surveying import Surveyor
from lorenz.git.errors import NeedsPerson
from lorenz.hosts.workspace import WorkspaceError
from lorenz.model.delivery import MergeBatch, Proposal, Publish, Survey
from lorenz.model.workspaces import Change, FinishedBlocker
from tests.support.checkouts import HERE_AND_AWAY
from tests.support.repos import commit, git, sh

pytestmark = pytest.mark.slow
TWO_COMMITS = "seq 9 > a; git add a; git commit -qm one; seq 10 > a; git commit -qam two"
EVERY_METHOD = pytest.mark.parametrize("method", ["squash", "merge", "rebase"])


def proposal(workspace, needs=(), **spec):
    checkout = replace(workspace.spec, source=workspace.project.source, **spec)
    message = f"{checkout.identifier}: its title\n\nIts summary."
    needs = tuple(each.spec.owner.issue_id for each in needs)
    return Proposal(checkout=checkout, commit=change(workspace).commit, message=message, needs=needs)


def change(workspace):
    spec = workspace.spec
    return Change(spec.owner, spec.identifier, spec.slot, workspace.sh("git rev-parse HEAD"))


def finished(*workspaces):
    return tuple(FinishedBlocker(each.spec.owner.issue_id, each.spec.identifier) for each in workspaces)


def merge(*proposals, method="squash"):
    return merge_batch(MergeBatch("m", proposals, method))


def land(*proposals, method="squash"):
    merged = merge(*proposals, method=method)
    assert all(each.merged for each in merged.assessments), merged.assessments
    published = publish(Publish("p", merged.merge, proposals))
    assert published.has_landed, published
    return merged.merge


def survey(*proposals):
    return Surveyor().survey(Survey("s", proposals)).assessments


def restacked(workspace, *stack, **spec):
    return survey(replace(proposal(workspace, stack=tuple(map(change, stack)), **spec), wants_restack=True))[0]


def subjects(project):
    return project.sh("git log --topo-order --reverse --format=%s main").split("\n")[1:]


def state_of(project):
    """All that a person has in their checkout."""
    return project.sh(
        "git rev-parse HEAD; git ls-files -s; find . -name .git -prune -o -type f -exec cksum {} + | sort"
    )


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("squash", ["later", "A-1: its title", "A-2: its title"]),
        ("rebase", ["later", "one", "two", "Hand off"]),
        ("merge", ["A-1: its title", "A-2: its title", "Hand off", "later", "one", "two"]),
    ],
)
@pytest.mark.core
def test_a_batch_lands_by_each_method_and_leaves_nothing_behind(project, method, expected):
    first, second = project.finish("A-1", TWO_COMMITS), project.finish("A-2", "echo b > b")
    commit(project.repo, "later")
    project.sh("echo mine >> README; echo staged > notes; git add notes")

    merged = land(proposal(first), proposal(second), method=method)

    assert (sorted if method == "merge" else list)(subjects(project)) == expected
    assert project.sh("git status --porcelain").split("\n") == ["M README", "A  notes"]
    assert (project.repo / "b").exists() and project.sh("git log -1 --format=%an") == "Zoë"
    assert "has landed on main" in first.remove()[0].note
    assert project.branches() == ["main"] and not project.saved()
    assert publish(Publish("again", merged, (proposal(second),))).has_landed
    assert git(project.repo, "rev-parse", "main") == merged.tip


@pytest.mark.core
def test_a_conflict_with_the_batch_waits_and_one_with_the_base_names_its_files(project):
    first, second = (proposal(project.finish(name, f"echo {name} > README")) for name in ("A-1", "A-2"))
    assert [(each.conflicts, each.clashes) for each in survey(first, second)] == [((), ()), ((), ("README",))]
    assert [(bool(each.merged), each.conflicts) for each in merge(first, second).assessments] == [(1, None), (0, None)]
    land(first)
    assert merge(second).assessments[0].conflicts == survey(second)[0].conflicts == ("README",)


@pytest.mark.parametrize(
    ("agent", "person", "named"),
    [
        ("echo new > README", "echo mine > README", "README"),
        ("echo new > README", "echo mine > README; git add README; git show HEAD:README > README", "README"),
        ("git rm -q README", "echo mine > README", "README"),
        ("echo new > 'né w'", "echo mine > 'né w'", "né w"),
        ("echo new > a.log; git add -f a.log", "echo mine > a.log", "a.log"),
        ("echo new > out", "mkdir out; echo mine > out/a.log", "out/a.log"),
        ("mkdir a.log; echo new > a.log/x; git add -f a.log", "echo mine > a.log", "a.log"),
    ],
    ids=["edited", "staged", "deleted by the agent", "untracked", "ignored", "in a folder", "in a folder's place"],
)
def test_nothing_that_is_not_committed_is_overwritten_and_other_changes_go_on(project, agent, person, named):
    held, other = proposal(project.finish("A-1", agent)), proposal(project.finish("A-2", "echo b > b"))
    early = merge(held).merge
    project.sh(person)
    before = state_of(project)

    assert named in publish(Publish("p", early, (held,))).obstacle and state_of(project) == before
    first, second = merge(held, other).assessments
    assert named in first.obstacle and not first.merged and second.merged


def test_an_edit_that_git_was_told_to_overlook_is_kept_too(project):
    held = proposal(project.finish("A-1", "echo new > README; echo a > a"))
    project.sh("git update-index --assume-unchanged README; printf ne > README")
    before = state_of(project)
    assert "README" in publish(Publish("p", merge(held).merge, (held,))).obstacle and state_of(project) == before


@pytest.mark.parametrize("elsewhere", ["git switch -qc mine", "git switch -qc mine; git worktree add -q ../tree main"])
def test_a_base_that_is_not_the_checked_out_branch_moves_alone(project, elsewhere):
    work = proposal(project.finish("A-1", "echo a > a"))
    project.sh(f"{elsewhere}; echo mine > a")
    land(work)
    assert project.files("main") == {"a"} and (project.repo / "a").read_text() == "mine\n"
    if "worktree" in elsewhere:
        assert sh(project.folder / "tree", "cat a; git status --porcelain") == "a"


@pytest.mark.parametrize(
    ("person", "named"),
    [
        ("git merge -q --no-ff --no-commit $(git commit-tree -p HEAD -m x HEAD^{tree})", "merge"),
        ("GIT_SEQUENCE_EDITOR='sed -i s/pick/edit/' git rebase -q -i --root", "rebased"),
        ("touch .git/index.lock", "index.lock"),
        ("touch .git/refs/heads/main.lock", "main.lock"),
    ],
    ids=["merging", "rebasing", "index locked", "branch locked"],
)
def test_a_person_who_is_in_the_middle_of_something_is_not_disturbed(project, person, named):
    work = proposal(project.finish("A-1", "echo a > a; echo new > README"))
    merged = merge(work).merge
    project.sh(person)
    before, locks = state_of(project), sorted(project.repo.glob(".git/**/*.lock"))
    assert named in publish(Publish("p", merged, (work,))).obstacle
    assert (state_of(project), sorted(project.repo.glob(".git/**/*.lock"))) == (before, locks)


def test_a_base_that_has_moved_is_not_overwritten(project):
    work = proposal(project.finish("A-1", "echo a > a"))
    merged = merge(work).merge
    commit(project.repo, "later")
    published = publish(Publish("p", merged, (work,)))
    assert not (published.has_landed or published.obstacle) and project.files("main") == {"later"}


def test_a_base_that_is_no_branch_is_named(project):
    project.sh("git tag v1")
    work = proposal(project.finish("A-1", "echo a > a", base="v1"))
    assert "workspace.base" in merge(work).assessments[0].obstacle


@EVERY_METHOD
def test_a_landing_pushes_no_secret_and_the_rest_of_its_batch_goes_on(project, method):
    server, secret = project.folder / "server.git", "sk-0123456789abcdefghij"
    git(project.folder, "clone", "--bare", str(project.repo), str(server))
    project.source = f"file://{server}"
    works = proposal(project.finish("A-1", f"echo {secret} > key")), proposal(project.finish("A-2", "echo b > b"))
    merged = merge_batch(MergeBatch("m", works, method, secrets=(secret,)))
    assert merged.assessments[0].leak.endswith("in key") and merged.assessments[1].merged
    assert secret not in git(project.home, "log", "-p", merged.merge.tip)


def test_a_url_takes_a_push_and_a_refusal_or_an_outage_is_told_apart(project):
    server = project.folder / "server.git"
    git(project.folder, "clone", "--bare", str(project.repo), str(server))
    project.source = f"file://{server}"
    work = proposal(project.finish("A-1", "echo a > a"))
    request = Publish("p", merge(work).merge, (work,))
    (hook := server / "hooks/pre-receive").write_text("#!/bin/sh\necho main is protected; exit 1\n")
    hook.chmod(0o755)
    assert "main is protected" in (refused := publish(request)).obstacle and not refused.is_unknown
    hook.unlink()
    server.rename(away := project.folder / "away")
    assert publish(request).is_unknown
    away.rename(server)
    assert publish(request).has_landed and git(server, "rev-parse", "main") == request.merge.tip


@pytest.mark.parametrize("victims", ["git", "service", "both"])
def test_a_kill_while_the_files_are_written_leaves_no_lock_and_it_lands_once(project, user_home, victims):
    """A filter holds git up after it has written some of the files."""
    gate, pid_file = project.folder / "gate", project.folder / "pid"
    project.sh("echo 'm filter=slow' > .gitattributes; echo old > a; echo old > z; git add -A; git commit -qm more")
    work = proposal(project.finish("A-1", "echo new > a; mkdir d; echo new > d/e; echo new > m; echo new > z"))
    request = Publish("p", merge(work).merge, (work,))
    (slow := project.folder / "slow").write_text(
        f"#!/bin/sh\n[ -e {gate} ] || ps -o sid= $$ > {pid_file}\nuntil [ -e {gate} ]; do sleep 0.05; done; cat\n"
    )
    slow.chmod(0o755)
    project.sh(f"git config filter.slow.smudge {slow}; echo mine >> README")
    program = "import sys, msgspec; from lorenz.delivery.publishing import *; "
    program += "publish(msgspec.json.decode(sys.argv[1], type=Publish))"
    with subprocess.Popen([sys.executable, "-c", program, msgspec.json.encode(request)]) as service:
        while not (pid_file.exists() and pid_file.read_text().strip()):
            assert service.poll() is None
            time.sleep(0.02)
        assert (project.repo / "a").read_text() == "new\n" and (project.repo / ".git/index.lock").exists()
        if victims != "git":
            service.kill()
        if victims != "service":
            os.killpg(int(pid_file.read_text()), signal.SIGKILL)
        gate.touch()
    user_repository.recover(str(project.state))

    assert not list(project.repo.glob(".git/**/*.lock")) and project.sh("git status --porcelain") == "M README"
    assert publish(request).has_landed and subjects(project) == ["more", "A-1: its title"]
    assert project.sh("git status --porcelain; cat z d/e").split("\n") == ["M README", "new", "new"]


def test_a_person_s_commit_on_the_branch_takes_the_submission_s_place(project):
    work = proposal(project.finish("A-1", "echo a > a"))
    project.sh("git switch -q lorenz/A-1; echo fix > fix; git add fix; git commit -qm fix; git switch -q main")
    (found,) = merge(work).assessments
    assert not found.merged and found.edited == survey(work)[0].edited and found.edited.files == 2
    land(replace(work, commit=found.edited.commit))
    assert project.files("main") == {"a", "fix"} and project.branches() == ["main"]


def test_an_ensemble_s_other_slots_are_saved_and_its_dependent_starts_on_the_base(project):
    slots = [project.finish("A-1", f"echo slot-{slot} > a", slot=slot) for slot in (0, 1)]
    land(proposal(slots[1]))
    assert project.branches() == ["main"] and "slot-0" in project.saved()
    assert project.start("A-2", blockers=["A-1"]).sh("cat a") == "slot-1"


@EVERY_METHOD
def test_landed_commits_are_signed_as_the_user_s_are(project, user_home, method):
    sh(user_home, "ssh-keygen -q -t ed25519 -N '' -f key")
    workspace = project.finish("A-1", TWO_COMMITS)
    project.sh(f"git config gpg.format ssh; git config user.signingkey {user_home}/key; git config commit.gpgsign true")
    merged = land(proposal(workspace), method=method)
    commits = project.sh(f"git rev-list {merged.base}..main").split()
    assert {"gpgsig" in project.sh(f"git cat-file commit {each}") for each in commits} == {True}


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")
def test_a_large_file_lands_with_its_content(project):
    project.sh("git lfs install --skip-repo; git lfs track '*.bin'; git add -A; git commit -qm lfs")
    land(proposal(project.finish("A-1", "seq 500 > data.bin")))
    assert len((project.repo / "data.bin").read_text().split()) == 500


# Stacks.


@HERE_AND_AWAY
@EVERY_METHOD
def test_a_dependent_that_edits_its_blocker_s_lines_shows_and_lands_only_its_own_change(project, method):
    first = project.finish("A-1", TWO_COMMITS)
    commit(project.repo, "later")
    second = project.start("A-2", stack=(change(first),))
    assert "A-1" in second.remarks and (second / "later").exists()
    second.sh("sed -i s/5/five/ a")
    assert second.hand_off().added == 1
    land(proposal(first), method=method)
    third = project.finish("A-3", "sed -i s/five/FIVE/ a", stack=(change(second),), blockers=[])

    land(proposal(second, blockers=finished(first)), proposal(third, needs=[second]), method=method)

    assert "FIVE" in project.sh("cat a") and not any("as it was submitted" in each for each in subjects(project))
    assert subjects(project).count("two") == (method != "squash")


@HERE_AND_AWAY
def test_a_restack_moves_the_branch_and_then_the_workspace(project):
    first = project.finish("A-1", "seq 9 > a; echo x > dropped")
    second = project.finish("A-2", "sed -i s/9/nine/ a", stack=(change(first),))
    second.sh("echo scratch > left")
    second.collect()
    first.start()
    first.sh("sed -i s/1/one/ a; git rm -q dropped")
    first.hand_off()

    found = restacked(second, first)

    assert found.restacked.commit == project.sh("git rev-parse lorenz/A-2") and found.restacked.files == 1
    assert project.files("lorenz/A-2") == {"a"} and found.conflicts == ()
    assert restacked(second, first).restacked.commit == found.restacked.commit, "its answer was lost"
    stale = proposal(second, needs=[first])
    second.spec = replace(second.spec, stack=(change(first),))
    second.start()
    assert second.sh("sed -n '1p;9p' a; cat left").split() == ["one", "nine", "scratch"]
    land(proposal(first), stale)
    assert project.sh("sed -n '1p;9p' a").split() == ["one", "nine"] and project.files("main") == {"a"}


def test_once_its_blocker_has_landed_a_branch_holds_only_its_own_commits(project):
    first = project.finish("A-1", TWO_COMMITS)
    second = project.finish("A-2", "sed -i s/5/five/ a; git commit -qam five", stack=(change(first),))
    land(proposal(first))
    restacked(second, blockers=finished(first))
    assert project.sh("git log --format=%s main..lorenz/A-2") == "five" and not project.saved()


@pytest.mark.parametrize("merges", ["refs/lorenz/restack", "origin/main"])
def test_a_restack_that_conflicts_is_left_to_the_agent(project, merges):
    first = project.finish("A-1", "seq 9 > a")
    second = project.finish("A-2", "sed -i s/5/five/ a", stack=(change(first),))
    first.start()
    first.sh("sed -i s/5/cinq/ a")
    first.hand_off()
    land(proposal(first))
    assert restacked(second, blockers=finished(first)).restack_conflicts == ("a",)

    second.spec = replace(second.spec, stack=(), blockers=finished(first))
    assert "git merge refs/lorenz/restack" in second.start()
    second.sh(f"! git merge {merges}; seq 9 | sed s/5/five-cinq/ > a; git add a")
    assert second.hand_off().added == 1
    land(proposal(second))
    assert "five-cinq" in project.sh("cat a")


@EVERY_METHOD
@pytest.mark.parametrize("merged_the_base", [False, True])
def test_a_cancelled_blocker_s_code_does_not_land_through_its_dependent(project, method, merged_the_base):
    first = project.finish("A-1", "echo unwanted > a; echo unwanted > README")
    second = project.finish("A-2", "echo b > b", stack=(change(first),))
    if merged_the_base:  # And that conflicted with the blocker's work.
        project.sh("echo mine > README; git commit -qam mine")
        second.start()
        second.sh("git merge -q -X theirs origin/main")
        second.hand_off()
    merged = merge(proposal(second, stack=()), method=method)
    if not merged_the_base or merged.merge:
        assert "unwanted" not in git(project.home, "log", "-p", "-m", merged.merge.tip)
        assert "b" in git(project.home, "ls-tree", "--name-only", merged.merge.tip).split()
    else:
        assert merged.assessments[0].conflicts == ("README",)


def test_a_blocker_that_was_finished_without_landing_holds_its_dependent(project):
    first = project.finish("A-1", "echo a > a")
    second = proposal(project.finish("A-2", "cat a > b", blockers=["A-1"]))
    assert "lorenz land A-1" in merge(second).assessments[0].obstacle
    project.sh("git merge -q --squash lorenz/A-1; git commit -qm 'by hand'")
    land(second)
    assert project.files("main") == {"a", "b"} and first.path.exists()


def test_blockers_that_conflict_with_each_other_are_named_and_one_that_conflicts_with_the_base_still_serves(project):
    first, second = (project.finish(name, f"echo {name} > README") for name in ("A-1", "A-2"))
    with pytest.raises(NeedsPerson, match="A-2, which conflicts in README"):
        project.start("A-3", stack=(change(first), change(second)))
    project.sh("echo mine > README; git commit -qam mine")
    assert project.start("A-4", stack=(change(first),)).sh("cat README") == "A-1"


@HERE_AND_AWAY
@pytest.mark.parametrize("rewrite", ["git commit -qa --amend -m mine", "git reset -q --soft origin/main"])
def test_a_hand_off_that_would_pass_a_blocker_s_code_off_as_its_own_is_refused(project, rewrite):
    first = project.finish("A-1", "seq 9 > a; echo theirs > b")
    second = project.start("A-2", stack=(change(first),))
    second.sh(f"sed -i s/5/five/ a; {rewrite}")
    with pytest.raises(WorkspaceError, match="git merge refs/lorenz/blockers"):
        second.hand_off()
    second.sh("git merge -q -X ours refs/lorenz/blockers")
    assert second.hand_off().files == 1


def test_a_dependent_may_rebase_onto_the_base(project):
    first = project.finish("A-1", "seq 9 > a")
    second = project.finish("A-2", "sed -i s/5/five/ a", stack=(change(first),))
    commit(project.repo, "later")
    second.start()
    second.sh("git rebase -q origin/main")
    assert second.hand_off().added == 1


def test_what_a_person_did_in_the_workspace_outlasts_a_restack_of_its_branch(project):
    first = project.finish("A-1", "seq 9 > a")
    second = project.finish("A-2", "sed -i s/5/five/ a", stack=(change(first),))
    land(proposal(first))
    assert restacked(second, blockers=finished(first)).restacked
    second.sh("echo b > b; git add b; git commit -qm mine; echo c > c")

    second.spec = replace(second.spec, stack=(), blockers=finished(first))
    second.start()

    assert second.sh("git log --format=%s origin/main..; git status --porcelain").split("\n") == [
        "mine",
        "Hand off",
        "?? c",
    ]
    assert second.hand_off().files == 3 and not project.saved()


def test_a_commit_that_a_person_took_off_the_branch_again_does_not_land(project):
    work = proposal(project.finish("A-1", "echo a > a"))
    project.sh("git branch -f lorenz/A-1 $(git commit-tree -p lorenz/A-1 -m mine lorenz/A-1^{tree})")
    edited = replace(work, commit=survey(work)[0].edited.commit)
    project.sh(f"git branch -f lorenz/A-1 {work.commit}")
    assert merge(edited).assessments[0].edited.commit == work.commit


def test_a_change_to_a_protected_file_is_left_out(project):
    own = (str(project.repo / "WORKFLOW.md"), str(project.repo / "board"), "/elsewhere")
    scripts = ("echo x > WORKFLOW.md", "mkdir board; echo x > board/B-1.md", "echo x > board.txt")
    works = (replace(proposal(project.finish(f"A-{n}", each)), protected=own) for n, each in enumerate(scripts))
    found = [(each.protected, bool(each.merged)) for each in merge(*works).assessments]
    assert found == [("WORKFLOW.md", False), ("board/B-1.md", False), (None, True)]


def test_a_held_change_does_not_hold_one_for_another_base(project):
    project.sh("git branch stable")
    held = proposal(project.finish("A-1", "echo a > a"))
    other = proposal(project.finish("A-2", "echo b > b", base="stable"))
    project.sh("echo mine > a")
    assert merge(held, other).merge.branch == "stable"
