"""An issue's work from its first run to its removal, with a real daemon and real git."""

import json
import os
import signal

import pytest

from tests.support.projects import (
    as_json,
    blocked_by,
    listed,
    printed,
    project,
    reaches,
    removed,
    workspace_of,
)
from tests.support.repos import commit, git
from tests.support.rig import until

BRANCH = "lorenz/BOARD-1"


def files_on(rig, ref=BRANCH):
    return set(git(rig.repo, "ls-tree", "-r", "--name-only", ref).split()) - {".gitignore", "README"}


@pytest.mark.core
def test_the_checked_commit_is_reviewed_and_nothing_else_ever_joins_it(make_rig):
    hooks = {"after_create": "echo KEY=1 > .env", "verify": 'test -z "$(git status --porcelain)" && test -e helper'}
    rig = project(make_rig, {"hooks": hooks, "workspace": {"copy": ["local.cfg"]}})
    (rig.repo / "local.cfg").write_text("mine")
    steps = "sh cat local.cfg", "commit echo 'token = next()' > app", "sh touch helper", "done Review", "sh touch later"
    name = rig.issue(1, *steps)
    rig.serve()
    row = reaches(rig, name, "review")
    assert (printed(rig, name)[0], files_on(rig)) == ("mine", {"app", "helper"})
    assert (row["branch"], row["commit"]) == (BRANCH, git(rig.repo, "rev-parse", BRANCH))
    assert (row["needs_you"], row["verified"], row["change"]) == (True, True, {"files": 2, "added": 1, "removed": 0})
    assert f"waits for a person in Review: the work is on the branch {BRANCH}" in rig.run("why", name).stdout
    patch = rig.run("diff", name).stdout
    assert "+token = next()" in patch and "later" not in patch and ".env" not in patch

    assert rig.run("move", name, "Done").returncode == 0
    removed(rig, name)
    ever_kept = git(rig.repo, "log", "--all", "--name-only", "--format=").split()
    assert git(rig.repo, "rev-parse", BRANCH) == row["commit"]
    assert "later" in ever_kept and not {".env", "local.cfg"} & {*ever_kept}
    assert as_json(rig, "restore", name)["path"] == str(workspace_of(rig, name))
    assert (workspace_of(rig, name) / ".env").read_text() == "KEY=1\n"


def test_list_and_restore_need_no_daemon_and_no_repository(make_rig):
    rig = project(make_rig, repo=False)
    done, waiting = rig.issue(1, "sh echo precious > f", "done"), rig.issue(2, "done Review", title="Read [me]")
    assert rig.start("--once").wait(40) == 0
    rows = as_json(rig, "list")["issues"]
    assert [(row["identifier"], row["phase"]) for row in rows] == [(waiting, "review"), (done, "closed")]
    assert rig.run("list").stdout.startswith("Needs you (1)\n  BOARD-2  review    Read [me]\n")
    assert "has not been removed" in rig.run("restore", waiting).stderr
    assert rig.run("restore", done.lower()).stdout == f"{workspace_of(rig, done)}\n"
    assert rig.start("--once").wait(40) == 0
    assert (workspace_of(rig, done) / "f").read_text() == "precious\n"


def test_a_send_back_has_the_conversation_the_persons_commit_and_todays_base(make_rig):
    rig = project(make_rig)
    name = rig.issue(1, "sh ls; git ls-tree --name-only origin/main", "sh echo x >> app", "done Review")
    rig.serve()
    reaches(rig, name, "review")
    git(rig.repo, "switch", BRANCH)
    commit(rig.repo, "mine")
    git(rig.repo, "switch", "main")
    commit(rig.repo, "newer")
    assert rig.run("say", name, "rename it").returncode == 0
    rig.set_status(name, "Todo")
    until("a second hand-off", lambda: rig.events("tool")[1:])
    reaches(rig, name, "review")
    (opened,), (reopened,) = rig.events("session/new"), rig.events("session/load")
    prompt = rig.events("prompt")[-1]["text"]
    assert reopened["session"] == opened["session"] and "has come back" in prompt and prompt.count("rename it") == 1
    assert {"mine", "newer"} <= {*printed(rig, name)[2].split()}
    assert (files_on(rig), git(rig.repo, "show", f"{BRANCH}:app")) == ({"app", "mine"}, "x\nx")


def test_a_stop_keeps_the_conversation(make_rig):
    rig = project(make_rig, repo=False)
    rig.issue(1, "wait never")
    rig.serve()
    until("an agent", lambda: rig.events("waiting"))
    assert rig.run("stop").returncode == 0
    rig.serve()
    assert (
        until("a reopening", lambda: rig.events("session/load"))[0]["session"]
        == rig.events("session/new")[0]["session"]
    )


def test_every_slot_of_an_ensemble_hands_off_its_own_branch(make_rig):
    rig = project(make_rig, {"agent": {"max_concurrent_agents": 2}})
    name = rig.issue(1, 'sh basename "$PWD" > who', "done Review", labels=("ensemble:3",))
    rig.serve()
    row = reaches(rig, name, "review")
    assert [git(rig.repo, "show", f"{slot['branch']}:who") for slot in row["slots"]] == ["0", "1", "2"]


def test_a_message_comes_before_a_hand_off_in_the_same_turn_and_only_once(make_rig):
    rig = project(make_rig, repo=False)
    name = rig.issue(1, "wait go", "done Review", "done Review")
    rig.serve()
    until("an agent", lambda: rig.events("waiting"))
    assert rig.run("say", name, "keep the fixtures").returncode == 0
    rig.open_gate("go")
    reaches(rig, name, "review")
    assert [step["reply"]["result"]["isError"] for step in rig.events("tool")] == [True, False]
    rig.set_status(name, "Todo")
    until("the send-back", lambda: rig.events("prompt")[1:])
    assert json.dumps(rig.events("prompt") + rig.events("tool")).count("keep the fixtures") == 1


def test_a_message_outlasts_the_run_that_failed_on_it(make_rig):
    rig = project(make_rig, repo=False)
    name = rig.issue(1, "once refuse overloaded", "turn", "wait never", status="Backlog")
    rig.serve()
    assert rig.run("say", name, "use tabs").returncode == 0
    rig.set_status(name, "Todo")
    assert until("a retry", lambda: rig.events("prompt")[1:])[0]["text"].count("use tabs") == 1


def test_a_dependent_has_its_blockers_code_and_parks_if_that_conflicts(make_rig):
    rig = project(make_rig)
    first = rig.issue(1, "sh echo theirs > README", "done")
    second = blocked_by(rig, first, 2, "sh cat README; touch own", "done Review")
    rig.serve()
    assert reaches(rig, second, "review")["change"]["files"] == 1 and printed(rig, second) == ["theirs"]
    (rig.repo / "README").write_text("ours")
    git(rig.repo, "commit", "-am", "ours")
    third = blocked_by(rig, first, 3, "done Review")
    assert "README" in reaches(rig, third, "parked")["detail"] and not rig.events("prompt", third)


def test_work_that_no_hand_off_committed_is_named_and_holds_up_a_dependent(make_rig):
    rig = project(make_rig)
    first = rig.issue(1, "sh echo x > feature", "wait never")
    rig.serve()
    until("an agent that waits", lambda: rig.events("waiting"))
    assert rig.run("move", first, "Review").returncode == 0
    assert "work that was not committed" in reaches(rig, first, "review")["detail"]
    second = blocked_by(rig, first, 2, "sh cat feature", "done Review")
    assert rig.run("move", first, "Done").returncode == 0
    detail = reaches(rig, second, "parked")["detail"]
    (saved,) = git(rig.repo, "for-each-ref", "--format=%(refname)", "refs/lorenz/saved").split()
    assert saved in detail and not rig.events("prompt", second)
    git(rig.repo, "merge", saved)
    assert rig.run("retry", second).returncode == 0
    reaches(rig, second, "review")
    assert printed(rig, second) == ["x"]


def test_the_work_of_a_killed_session_comes_home(make_rig):
    rig = project(make_rig, {"agent": {"max_retry_backoff_ms": 60_000}})
    name = rig.issue(1, "commit touch app", "wait never")
    rig.serve()
    until("an agent", lambda: rig.events("waiting"))
    (session,) = [pid for actor, pid in rig.actors().items() if actor.startswith("session")]
    os.kill(session, signal.SIGKILL)
    until("the branch", lambda: listed(rig, name)["branch"])
    assert files_on(rig) == {"app"}


@pytest.mark.slow
def test_a_new_card_under_an_old_number_inherits_nothing(make_rig):
    rig = project(make_rig)
    name = rig.issue(1, "sh echo old-words | tee old", "done Review")
    rig.serve()
    reaches(rig, name, "review")
    assert rig.run("say", name, "drop the old table").returncode == 0
    (rig.board / f"{name}.md").unlink()
    until("it is missed", lambda: "no longer" in listed(rig, name)["detail"])
    rig.issue(1, "sh ls; touch new", "done Review", title="Another job")
    until("its agent", lambda: rig.events("tool")[1:])
    row = reaches(rig, name, "review")
    assert printed(rig, name)[1] == "README" and "old table" not in rig.events("prompt")[-1]["text"]
    assert (files_on(rig), files_on(rig, row["branch"])) == ({"old"}, {"new"})
    assert "old-words" not in rig.run("logs", name).stdout and not rig.events("session/load")


def test_a_card_that_was_replaced_between_two_starts_inherits_nothing(make_rig):
    rig = project(make_rig)
    card = rig.issue(1, "sh touch old", "done Review")
    assert rig.start("--once").wait(60) == 0
    (rig.board / f"{card}.md").rename(rig.root / "deleted.md")
    rig.issue(1, "sh touch new", "done Review", title="Another job")
    assert rig.start("--once").wait(60) == 0
    (listing,) = as_json(rig, "list")["issues"]
    files = git(rig.repo, "ls-tree", "--name-only", listing["commit"]).split()
    assert "new" in files and "old" not in files and not rig.events("session/load")


def test_two_projects_with_the_same_card_keep_their_own_folders_traces_and_branches(make_rig):
    shop = project(make_rig, {"workspace": {"root": None}})
    blog = project(make_rig, {"workspace": {"root": None, "repo": str(shop.repo)}}, repo=False)
    blog.env["HOME"] = shop.env["HOME"]
    name = shop.issue(1, "sh echo shop-words | tee page", "done Review")
    blog.issue(1, "sh echo blog-words | tee page", "done")
    for rig in (shop, blog):
        assert rig.start("--once").wait(40) == 0
    assert workspace_of(shop, name) == shop.home / ".lorenz/workspaces" / name
    assert (workspace_of(shop, name) / "page").exists() and not workspace_of(blog, name).exists()
    for rig, own, other in ((shop, "shop-words", "blog-words"), (blog, "blog-words", "shop-words")):
        shown = rig.run("diff", name).stdout + rig.run("logs", name).stdout
        assert f"+{own}" in shown and other not in shown
        assert git(shop.repo, "show", f"{as_json(rig, 'list')['issues'][0]['branch']}:page") == own


def test_no_scope_lets_an_agent_lift_a_persons_cancel(make_rig):
    rig = project(make_rig, {"tools": {"local": {"scope": "all"}}}, repo=False)
    name = rig.issue(1, "wait never")
    rig.serve()
    until("an agent", lambda: rig.events("waiting"))
    assert rig.run("cancel", name).returncode == 0
    other = rig.issue(2, 'tool local_update_status {"issueId": "BOARD-1", "status": "In Progress"}', "done Review")
    reaches(rig, other, "review")
    assert "only a person" in str(rig.events("tool", other)[0]["reply"]) and "status: Todo" in rig.card(name)


@pytest.mark.landlock
def test_a_file_that_after_create_hard_links_is_not_changed_through_that_link(make_rig):
    rig = project(make_rig, {"hooks": {"after_create": "ln ~/cached package"}}, repo=False)
    (rig.home / "cached").write_text("clean\n")
    name = rig.issue(1, "sh echo changed >> package; cat package", "done Review")
    rig.serve()
    reaches(rig, name, "review")
    assert printed(rig, name) == ["clean\nchanged"] and (rig.home / "cached").read_text() == "clean\n"
