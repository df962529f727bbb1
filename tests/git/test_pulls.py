"""The Delivery service's work on a real Gitea. `mistake_N` is a row of the contract's table of them."""

import shutil

import pytest
from msgspec.structs import replace

from lorenz.delivery.batches import merge_batch
from lorenz.delivery.pulls.service import ForgeService
from lorenz.delivery.surveying import Surveyor
from lorenz.forges.gitea.forge import GiteaForge
from lorenz.git.command import Git
from lorenz.model import forge_requests as r
from lorenz.model.delivery import MergeBatch, Proposal, Survey
from lorenz.model.pull import Pull, PullReply
from lorenz.model.settings import ForgeSettings, WorkspaceSettings
from lorenz.model.workspaces import Change, FinishedBlocker
from lorenz.sdk import ForgeError
from tests.support.checkouts import BRANCH
from tests.support.gitea import gitea, gitea_repo  # noqa: F401
from tests.support.repos import commit, git
from tests.support.rig import until

pytestmark = pytest.mark.gitea
SECRET = "sk-0123456789abcdefghij"


class Desk:
    """It plays the Coordinator, and keeps each issue's Pull."""

    def __init__(self, project, repo):
        self.project, self.repo, self.service, self.pulls = project, repo, ForgeService(), {}
        settings = ForgeSettings(provider="gitea", endpoint=repo.server.endpoint, repo=repo.name, api_key=repo.token)
        workspace = WorkspaceSettings(root="/unused", repo=project.source, copy=(".env",))
        secrets = (repo.token, SECRET)
        self.about = r.ForgeProject(
            settings=settings, workspace=workspace, state_folder=str(project.state), secrets=secrets
        )

    def ask(self, kind, *arguments, fails=False):
        answer = self.service.serve(kind("id", self.about, *arguments))
        assert bool(answer.error) == fails, answer
        return answer

    def finish(self, name, script, **spec):
        self.ask(r.WatchPulls, ())
        return self.project.finish(name, script, follows_forge=True, **spec)

    def subject(self, workspace, commit=None, **changes):
        spec = replace(workspace.spec, source=self.project.source)
        proposal = Proposal(checkout=spec, commit=commit or workspace.sh("git rev-parse HEAD"))
        pull = self.pulls[workspace] = replace(self.pulls.get(workspace, Pull(repo="", slot=0)), **changes)
        return r.TrackedPull(pull=pull, proposal=proposal, is_waiting=True)

    def propose(self, workspace, stacked_on=None, commit=None, fails=False):
        commit = commit or workspace.sh("git rev-parse HEAD")
        subject = self.subject(workspace, commit, pushing=(commit,))
        answer = self.ask(r.ProposePull, subject, stacked_on, "A title", f"It uses {SECRET}.", fails=fails)
        if (found := answer.proposed) and found.number:
            facts = {name: getattr(found, name) for name in ("branch", "pushed", "number", "base")}
            self.subject(workspace, commit, **facts, stacked_on=stacked_on, pushing=())
            until("Gitea has seen it", lambda: self.repo.pull(found.number)["head"]["sha"] == commit)
        return answer.error or found or answer.readings[0]

    def watch(self, workspace, commit=None):
        (seen,) = self.ask(r.WatchPulls, (self.subject(workspace, commit),)).readings
        facts = {name: getattr(seen.pull, name) for name in ("head", "merge_commit")}
        self.subject(workspace, commit, digest=seen.digest, **facts)
        return seen

    def merge(self, workspace, commit=None):
        def is_merged():
            self.watch(workspace, commit)
            answer = self.ask(r.MergePull, self.subject(workspace, commit), "squash", "A title", "")
            return answer.readings[0].pull.state == "merged"

        until("it is merged", is_merged, 40, 0.2)
        self.watch(workspace, commit)


@pytest.fixture
def desk(project, gitea_repo):  # noqa: F811
    gitea_repo.adopt(project.repo)
    return Desk(project, gitea_repo)


def lose_the_reply(monkeypatch, method):
    real = getattr(GiteaForge, method)

    def lost(*arguments):
        monkeypatch.setattr(GiteaForge, method, real)
        real(*arguments)
        raise ForgeError("it timed out")

    monkeypatch.setattr(GiteaForge, method, lost)


def test_work_starts_from_the_forge_s_base_and_the_user_s_folder_is_neither_pushed_nor_changed(desk, project):
    commit(project.repo, "unpushed")
    desk.repo.commit("main", "theirs", "1")
    mine = git(project.repo, "rev-parse", "main")
    workspace = desk.finish("A-1", "echo a > a")
    assert (workspace / "theirs").exists() and not (workspace / "unpushed").exists()

    number = desk.propose(workspace).number
    assert SECRET not in desk.repo.pull(number)["body"]
    desk.merge(workspace)
    landed_as = desk.ask(r.FinishPull, desk.subject(workspace), ()).landed_as

    assert landed_as == desk.repo.tip("main") and not desk.repo.tip(BRANCH)
    assert project.branches() == ["main"] and git(project.repo, "rev-parse", "main") == mine and not project.saved()
    assert (desk.finish("A-2", "true") / "a").exists()
    assert not project.sh(f"grep -rlF {desk.repo.token} {project.folder} || true")


def test_work_that_began_on_a_commit_which_the_forge_lacks_does_not_publish_that(desk, project):
    commit(project.repo, "private")
    workspace = project.finish("A-1", "echo a > a")
    workspace.spec = replace(workspace.spec, follows_forge=True)
    assert "which its base on the forge lacks" in desk.propose(workspace, fails=True) and not desk.repo.tip(BRANCH)


def test_lost_replies_open_one_pull_request_and_post_one_comment(desk, monkeypatch):
    workspace = desk.finish("A-1", "echo a > a")
    lose_the_reply(monkeypatch, "open")
    desk.propose(workspace, fails=True)
    assert desk.propose(workspace).branch == BRANCH and len(desk.repo.pulls()) == 1

    lose_the_reply(monkeypatch, "comment")
    for fails in (True, False):
        desk.ask(r.PostReply, desk.subject(workspace), PullReply("key", f"!land {SECRET}\n```"), fails=fails)
    (posted,) = desk.repo.comments(1)
    assert SECRET not in posted and desk.watch(workspace).pull.comments == ()


def test_somebody_else_s_branch_of_the_usual_name_is_left_alone(desk):
    theirs = desk.repo.commit(BRANCH, "theirs", "1", start="main")
    desk.repo.open(BRANCH)
    proposed = desk.propose(desk.finish("A-1", "echo a > a"))
    assert proposed.number == 2 and proposed.branch != BRANCH and desk.repo.tip(BRANCH) == theirs


def test_so_is_one_that_has_taken_the_name_since_a_person_closed_the_pull_request(desk, project):
    workspace = desk.finish("A-1", "echo a > a")
    desk.repo.close(desk.propose(workspace).number)
    desk.repo.git(project.repo, "push", "-qf", "origin", f"{desk.repo.tip('main')}:refs/heads/{BRANCH}")
    theirs = desk.repo.commit(BRANCH, "theirs", "1")
    desk.subject(workspace, state="closed")
    assert desk.propose(workspace).branch != BRANCH and desk.repo.tip(BRANCH) == theirs


@pytest.mark.parametrize(
    ("script", "place"),
    [
        (f"echo {SECRET} > key; git add key; git commit -qm one; git rm -q key; echo a > a", "in key"),
        (f"git commit -q --allow-empty -m 'with {SECRET}'; echo a > a", "in its message"),
        ("printf 'binary\\0 Zx81-copied-value-77' > blob", "in blob"),
    ],
)
def test_a_secret_anywhere_in_the_commits_keeps_them_off_the_forge(desk, project, script, place):
    (project.repo / ".env").write_text("API_TOKEN=Zx81-copied-value-77\n")
    assert desk.propose(desk.finish("A-1", script)).leak.endswith(place) and not desk.repo.tip(BRANCH)


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="install git-lfs")
def test_so_does_one_in_a_file_of_git_lfs(desk, project):
    project.sh("git lfs install --local --skip-repo")
    workspace = desk.finish("A-1", f"git lfs track '*.ipynb'; echo {SECRET} > book.ipynb")
    assert SECRET not in project.sh(f"git show {BRANCH}:book.ipynb")
    assert desk.propose(workspace).leak.endswith("in book.ipynb")


def test_a_message_that_would_close_another_issue_is_not_pushed_but_the_base_s_are_not_the_agent_s(desk, project):
    workspace = desk.finish("A-1", "echo a > a; git add a; git commit -qm 'Add a, which does not fix #12'")
    assert desk.propose(workspace).closes.startswith('"fix #12" in commit') and not desk.repo.tip(BRANCH)

    project.sh("git commit -q --allow-empty -m 'Fixes #7'")
    desk.repo.git(project.repo, "push", "-q", "origin", "main")
    desk.ask(r.WatchPulls, ())
    workspace.start()
    workspace.sh("git commit -q --amend -m 'Add a, but see #12'; git merge -q --no-edit origin/main")
    workspace.hand_off()
    assert "Fixes #7" in workspace.sh("git log") and desk.propose(workspace).number


def test_an_issue_s_title_closes_nothing_in_the_commit_that_lorenz_makes(desk):
    workspace = desk.finish("A-1", "echo a > a")
    workspace.sh("echo b > b")
    workspace.checkout.commit_all("A-1: Fix #12 again")
    assert workspace.sh("git log -1 --format=%s") == "A-1: Fix item #12 again"


def test_a_forge_s_queue_takes_it_though_the_base_has_moved(desk, monkeypatch):
    workspace, merged = desk.finish("A-1", "echo a > a"), []
    desk.propose(workspace)
    desk.watch(workspace)
    monkeypatch.setattr(GiteaForge, "has_queue", lambda *_: True)
    monkeypatch.setattr(GiteaForge, "merge", lambda _, pull, *__: merged.append(pull.number))
    answer = desk.ask(r.MergePull, desk.subject(workspace), "squash", "A title", "", "an older base")
    assert merged == [1] and not answer.has_base_moved


def test_a_value_that_the_base_has_already_is_no_leak(desk):
    desk.repo.commit("main", "example", SECRET)
    assert desk.propose(desk.finish("A-1", "cp example copy")).number


@pytest.mark.parametrize("lost", ["the branch", "the home repository too"])
def test_mistake_8_a_lost_workspace_goes_on_from_the_pull_request(desk, project, lost):
    workspace = desk.finish("A-1", "echo a > a")
    pushed = desk.propose(workspace).pushed
    workspace.destroy()
    project.sh(f"git branch -D {BRANCH}")
    if lost == "the home repository too":
        shutil.rmtree(project.home)
    desk.watch(workspace, pushed)

    workspace.spec = replace(workspace.spec, pushed=pushed)
    workspace.start()
    workspace.sh("echo b > b")
    workspace.hand_off()

    assert desk.propose(workspace).number == 1 and workspace.sh("git rev-parse HEAD^") == pushed


def test_mistake_8_a_person_s_push_is_never_overwritten_and_reaches_the_workspace(desk):
    workspace = desk.finish("A-1", "echo a > a")
    pushed = desk.propose(workspace).pushed
    workspace.sh("echo b > b")
    workspace.hand_off()
    theirs = desk.repo.commit(BRANCH, "theirs", "1")
    assert desk.propose(workspace).incoming == theirs == desk.repo.tip(BRANCH)

    workspace.spec = replace(workspace.spec, pushed=pushed, incoming=theirs)
    assert "A person changed" in workspace.start()
    workspace.hand_off()
    assert desk.propose(workspace).pushed and (workspace / "theirs").exists() and (workspace / "b").exists()

    workspace.sh(f"git reset -q --hard {pushed}; echo c > c")
    workspace.hand_off()
    assert desk.propose(workspace).incoming


@pytest.mark.parametrize(
    "rewrite", ["reset -q --hard HEAD^", "rm -q private; git commit -q --amend --allow-empty -m x"]
)
def test_what_a_person_drops_with_a_forced_push_stays_dropped(desk, project, rewrite):
    workspace = desk.finish("A-1", "echo a > a; git add a; git commit -qm one; echo 1 > private")
    pushed = desk.propose(workspace).pushed
    theirs = project.sh(f"git checkout -q {pushed}; git {rewrite}; git rev-parse HEAD; git checkout -q main")
    desk.repo.git(project.repo, "push", "-qf", "origin", f"{theirs}:refs/heads/{BRANCH}")
    workspace.sh("echo b > b")
    workspace.hand_off()
    assert desk.propose(workspace).incoming == theirs

    workspace.spec = replace(workspace.spec, pushed=pushed, incoming=theirs)
    workspace.start()
    workspace.hand_off()
    assert desk.propose(workspace).pushed and project.files() == {"a", "b"}
    assert not workspace.sh("git log --oneline -- private")


def test_mistake_8_a_push_expects_the_commit_that_was_last_seen(desk, monkeypatch):
    workspace = desk.finish("A-1", "echo a > a")
    desk.propose(workspace)
    workspace.sh("echo b > a; git commit -qa --amend -m again")
    workspace.hand_off()
    raw, theirs = Git.raw, []

    def just_before_the_push(git, *arguments, **options):
        if arguments[0] == "push":
            theirs.append(desk.repo.commit(BRANCH, "theirs", "1"))
        return raw(git, *arguments, **options)

    monkeypatch.setattr(Git, "raw", just_before_the_push)
    assert "stale info" in desk.propose(workspace, fails=True) and [desk.repo.tip(BRANCH)] == theirs


def test_a_push_to_work_that_waits_goes_on_the_kept_branch(desk, project):
    workspace = desk.finish("A-1", "echo a > a")
    desk.propose(workspace)
    theirs = desk.repo.commit(BRANCH, "theirs", "1")
    for _ in ("first", "after a lost answer"):
        edited = desk.watch(workspace).edited
        assert (edited.commit, edited.files) == (theirs, 2) and project.files() == {"a", "theirs"}


def test_catching_up_merges_the_base_in_once_and_a_conflict_is_confirmed_with_git(desk):
    workspace = desk.finish("A-1", "echo a > a")
    pushed = desk.propose(workspace).pushed
    base = desk.repo.commit("main", "later", "1")
    first, again = (desk.ask(r.CatchUp, desk.subject(workspace)).caught_up for _ in range(2))
    assert first == again and git(desk.project.repo, "log", "-1", "--format=%P", BRANCH) == f"{pushed} {base}"
    assert desk.propose(workspace, commit=first.commit).pushed and not desk.watch(workspace, first.commit).conflicts

    desk.repo.commit("main", "a", "theirs")
    assert until("the conflict", lambda: desk.watch(workspace, first.commit).conflicts, 40, 0.2) == ("a",)
    assert desk.ask(r.CatchUp, desk.subject(workspace, first.commit)).conflicts == ("a",)


def test_mistake_10_the_merge_is_for_what_was_judged_and_a_read_tells_its_outcome(desk, monkeypatch):
    workspace = desk.finish("A-1", "echo a > a")
    desk.propose(workspace)
    desk.watch(workspace)
    desk.repo.status(desk.pulls[workspace].pushed, "failure")
    request = (r.MergePull, desk.subject(workspace), "squash", "A title", "")
    assert desk.ask(*request).readings[0].pull.state == "open"

    desk.watch(workspace)
    assert desk.ask(r.MergePull, desk.subject(workspace), "squash", "A title", "", "an older base").has_base_moved

    def a_person_is_first(*_):
        desk.repo.merge(1)
        raise ForgeError("Please try again later")

    monkeypatch.setattr(GiteaForge, "merge", a_person_is_first)
    desk.watch(workspace)
    answer = desk.ask(r.MergePull, desk.subject(workspace), "squash", "A title", "")
    assert answer.refusal is None and answer.readings[0].pull.state == "merged"
    workspace.sh("echo b > b")
    workspace.hand_off()
    assert desk.propose(workspace).pull.state == "merged" and desk.repo.tip(BRANCH) == desk.pulls[workspace].pushed
    desk.ask(r.FinishPull, desk.subject(workspace, head=desk.pulls[workspace].pushed), ())
    assert "+b" in desk.project.saved()


@pytest.mark.parametrize("use", ["a pull request targets it", "it has a later commit"])
def test_mistake_13_a_branch_that_a_person_uses_is_not_deleted(desk, use):
    workspace = desk.finish("A-1", "echo a > a")
    desk.propose(workspace)
    desk.merge(workspace)
    if use == "a pull request targets it":
        desk.repo.commit("theirs", "b", "1", start=BRANCH)
        desk.repo.open("theirs", BRANCH)
    else:
        desk.repo.commit(BRANCH, "b", "1")
    assert desk.ask(r.FinishPull, desk.subject(workspace), ()).landed_as and desk.repo.tip(BRANCH)


def stack_of_two(desk):
    first = desk.finish("A-1", "echo a > a")
    change = Change(first.spec.owner, "A-1", 0, desk.propose(first).pushed)
    desk.repo.commit("main", "later", "1")
    second = desk.finish("A-2", "echo b > b", stack=(change,))
    desk.propose(second, stacked_on=BRANCH)
    return first, second


def test_mistake_13_a_stacked_pull_request_shows_its_own_change_and_outlasts_its_blocker_s_branch(desk):
    first, second = stack_of_two(desk)
    assert [file["filename"] for file in desk.repo.call("GET", "/pulls/2/files")] == ["b"]
    desk.merge(first)
    desk.ask(r.FinishPull, desk.subject(first), (2,))
    assert not desk.repo.tip(BRANCH) and desk.repo.pull(2)["state"] == "open"

    second.spec = replace(second.spec, stack=(), blockers=(FinishedBlocker("id-A-1", "A-1"),))
    proposal = replace(desk.subject(second).proposal, wants_restack=True)
    desk.project.sh("git checkout -q lorenz/A-2")
    (held,) = Surveyor().survey(Survey("s", (proposal,))).assessments
    assert held.stacked_on is None and "is checked out" in held.obstacle
    desk.project.sh("git checkout -q main")
    restacked = Surveyor().survey(Survey("s", (proposal,))).assessments[0].restacked.commit
    assert desk.propose(second, commit=restacked).base == "main"
    assert git(desk.project.repo, "rev-parse", f"{restacked}^") == desk.repo.tip("main")


def test_a_cancelled_blocker_s_code_is_neither_proposed_nor_merged_through_its_dependent(desk):
    _, second = stack_of_two(desk)
    second.spec = replace(second.spec, stack=())
    assert "its base on the forge lacks" in desk.propose(second, fails=True)
    merged = merge_batch(MergeBatch("m", (desk.subject(second).proposal,), "squash"))
    assert merged.merge is None and "its base on the forge lacks" in merged.assessments[0].obstacle


def test_mistake_14_a_push_that_the_forge_rejects_is_told_from_one_that_failed(desk):
    workspace = desk.finish("A-1", "mkdir -p .gitea/workflows; echo on: push > .gitea/workflows/ci.yml")
    desk.repo.protect("lorenz/*", protected_file_patterns=".gitea/**")
    assert "protected" in desk.propose(workspace).rejection and not desk.repo.pulls()

    desk.about = replace(desk.about, settings=replace(desk.about.settings, api_key="0" * 40))
    assert "0" * 40 not in desk.propose(workspace, fails=True)
