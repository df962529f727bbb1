"""The guardrails, through the real daemon."""

import json
import signal
import sys
from functools import partial

import pytest

from tests.support import rig as rigs
from tests.support.fleet import WorkerAgent, agent_config
from tests.support.repos import git, make_repo
from tests.support.rig import PROBE, alive, free_port

FAST = {"polling": {"interval_ms": 200}}
until = partial(rigs.until, seconds=90)  # One wait may span a start, several runs and a clone.


def notifying(rig):
    (rig.root / "told").touch()
    return {"notify": "cat >> told"}


def told(rig):
    return [json.loads(line) for line in (rig.root / "told").read_text().split("\n")[:-1]]


def why(rig, name):
    return json.loads(rig.run("why", name, "--json").stdout)["reason"]


def test_an_agent_that_edits_and_fails_is_parked_once_with_its_edits_and_a_person_is_told(make_rig):
    rig = make_rig()
    hooks = notifying(rig) | {"after_run": "echo edit >> notes; echo 429 rate limit reached; exit 1"}
    rig.configure(FAST | {"hooks": hooks, "budget": {"failures": 2}, "agent": {"max_retry_backoff_ms": 100}})
    name = rig.issue(1, "work", "say You've hit your usage limit", "exit 3", title="It's $(429) Too Many Requests")
    rig.serve()
    (event,) = until("a person is told", lambda: told(rig))
    assert (event["event"], event["issue"]["title"]) == ("issue_parked", "It's $(429) Too Many Requests")
    assert "2 runs in a row failed" in event["message"] and not rig.logged("agent_paused")
    until("the card says why", lambda: "budget.failures" in rig.card(name))
    rig.replace_service("coordinator")
    assert why(rig, name) == "parked" and len(rig.runs()) == 2
    assert rig.card(name).count("Lorenz has parked this issue") == len(told(rig)) == 1
    assert (rig.workspaces / name / "notes").read_text() == "edit\nedit\n"


@pytest.mark.slow
def test_requests_are_answered_from_the_command_line_and_the_card_and_outlast_the_daemon(make_rig):
    def waits(number):
        until(f"request {number} waits", lambda: len(rig.logged("approval_waiting")) == number)

    rig = make_rig()
    rig.configure(FAST | {"hooks": notifying(rig), "approvals": {"ask": ["rm"]}})
    name = rig.issue(1, "permission", "permission", "permission", "turn", "done")
    rig.serve()
    waits(1)
    assert rig.run("say", name, "Mind the cache").returncode == 0
    assert "Denied" in rig.run("deny", name).stdout
    waits(2)
    until("the card asks", lambda: rig.card(name).count("asks for permission") == 2)
    until("a person is told", lambda: len(told(rig)) == 2)
    rig.daemon.send_signal(signal.SIGKILL)
    rig.daemon.wait()
    rig.serve()
    until("it is approved", lambda: "Approved" in rig.run("approve", name).stdout)
    waits(3)
    until("the card asks", lambda: rig.card(name).count("asks for permission") == 3)
    rig.save(rig.board / f"{name}.md", rig.card(name) + "- !approve\n")

    until("done", lambda: rig.is_done(name))
    assert [each["answer"]["result"]["outcome"]["optionId"] for each in rig.events("permission")] == [
        "no",
        "yes",
        "yes",
    ]
    assert sum("Mind the cache" in each["text"] for each in rig.events("prompt")) == len(rig.events("start")) == 1
    assert len(rig.logged("approval_granted")) == 2 and len(rig.logged("approval_denied")) == 1
    until("all is told", lambda: len(told(rig)) == 4)
    assert sorted(event["event"] for event in told(rig)) == ["approval_waiting"] * 3 + ["issue_finished"]


@pytest.mark.slow
def test_a_check_that_outlasts_the_call_moves_the_card_or_is_the_next_turn(make_rig):
    rig = make_rig()
    check = f"until test -e {rig.root}/go; do sleep 0.2; done; test -e {rig.root}/{{{{ issue.id }}}} || ! echo 3 failed"
    rig.configure(FAST | {"hooks": {"verify": check}, "agent": {"max_turns": 1}})
    good, bad = rig.issue(1, "done"), rig.issue(2, "done", "turn", "wait fixed", "done")
    rig.serve()
    until("both turns end", lambda: len(rig.events("turn_end")) == 2)
    assert all("still being checked" in json.dumps(each["reply"]) for each in rig.events("tool"))
    rig.replace_service("coordinator")
    assert not rig.is_done(good)
    for name in (good, "go"):
        (rig.root / name).touch()

    until("the one is moved and the other told", lambda: rig.is_done(good) and rig.events("waiting"))
    assert "3 failed" in rig.events("prompt", bad)[1]["text"] and not rig.is_done(bad)
    (rig.root / bad).touch()
    rig.open_gate("fixed")
    until("done", lambda: rig.is_done(bad))
    assert len(rig.runs()) == 2


@pytest.mark.slow
def test_a_stop_ends_a_wrapped_agent_and_the_next_run_has_its_edits_and_is_a_success(make_rig):
    rig = make_rig()
    wrapper = f"trap '' TERM; {sys.executable} {PROBE} {rig.journal}; sleep 600"  # It passes on no signal.
    rig.configure(FAST | {"workspace": {"repo": "app"}, "agents": {"probe": {"bridge_command": wrapper}}})
    repo, name = make_repo(rig.root / "app"), rig.issue(1, "child setsid", "once wait never", "done")
    rig.serve()
    until("it works", lambda: rig.events("waiting"))
    (rig.workspaces / name / "README").write_text("edited")
    tree = rig.events("child")[0]["child"], rig.events("start")[0]["pid"]
    assert rig.run("cancel", name).returncode == 0
    until("the run has ended", lambda: rig.runs()[0]["outcome"] == "canceled")
    assert not any(map(alive, tree)) and rig.run("retry", name).returncode == 0

    until("the work is kept", lambda: rig.logged("work_kept"))
    assert [run["outcome"] for run in rig.runs()] == ["success", "canceled"]
    assert git(repo, "show", f"lorenz/{name}:README") == "edited"


def test_a_card_in_review_has_its_commits_on_a_branch_that_the_user_can_check_out(make_rig):
    hooks = {"before_run": "touch fix && git add fix && git commit -m Fix"}
    rig = make_rig(FAST | {"workspace": {"repo": "app"}, "hooks": hooks})
    repo, name = make_repo(rig.root / "app"), rig.issue(1, "wait never")
    rig.serve()
    until("it works", lambda: rig.events("waiting"))
    rig.save(rig.board / f"{name}.md", rig.card(name).replace("Todo", "Review"))
    until("the run has ended", lambda: rig.runs()[0]["outcome"] != "running")
    assert f"on the branch lorenz/{name} in {repo}" in rig.run("diff", name).stderr
    git(repo, "switch", f"lorenz/{name}")
    assert (repo / "fix").exists() and (rig.workspaces / name).exists()


@pytest.mark.slow
def test_work_that_cannot_be_saved_stays_until_it_can_and_diff_says_where_it_went(make_rig):
    rig = make_rig(FAST | {"workspace": {"repo": "app"}})
    repo, name = make_repo(rig.root / "app"), rig.issue(1, "sh cp README copy", "done Review", "sh touch leftover")
    rig.serve()
    until("the run has ended", lambda: rig.logged("run_completed"))
    (rig.workspaces / name / "later").touch()
    away = repo.rename(rig.root / "away")
    assert rig.run("move", name, "Done").returncode == 0
    (failure,) = until("the removal fails", lambda: rig.logged("workspace_cleanup_failed"))
    assert "the workspace stays" in failure and str(repo) in failure
    away.rename(repo)
    assert (rig.workspaces / name / "later").exists() and rig.run("restart").returncode == 0

    until("the workspace is removed", lambda: not (rig.workspaces / name).exists())
    shown = rig.run("diff", name)
    assert "+README" in shown.stdout and f"on the branch lorenz/{name} in {repo}" in shown.stderr
    assert "later" in git(repo, "log", "--glob=refs/lorenz/saved", "--name-only")


@pytest.mark.slow
def test_on_a_worker_agent_a_request_is_answered_the_check_runs_and_the_branch_is_kept(make_rig):
    config = {"workspace": {"repo": "app"}, "hooks": {"verify": "test -e ok"}, "approvals": {"ask": ["rm"]}}
    rig = make_rig(agent_config(f"127.0.0.1:{free_port()}", config))
    worker = WorkerAgent(rig, "near")
    repo, name = make_repo(rig.root / "app"), rig.issue(1, "permission", "sh cp README ok", "done")
    worker.start()
    rig.serve()
    until("a request waits", lambda: rig.logged("approval_waiting"))
    assert "Approved" in rig.run("approve", name).stdout
    until("the work is kept", lambda: rig.logged("work_kept"))
    assert git(repo, "show", f"lorenz/{name}:ok") == "README"
    assert f"on the branch lorenz/{name} in {repo}" in rig.run("diff", name).stderr


def test_a_run_that_never_reached_its_tools_says_so_and_so_does_its_park(make_rig):
    rig = make_rig({"agent": {"max_turns": 1}, "budget": {"issue_runs": 1}})
    cut_off = rig.issue(1, "work completed")
    connected = rig.issue(2, 'tool local_read_issue {"issueId": "BOARD-2"}')
    rig.serve()

    until("both are parked", lambda: len(rig.logged("issue_parked")) == 2)

    for name, is_said in ((cut_off, True), (connected, False)):
        assert ("probe never reached Lorenz's tools" in rig.trace(name)) == is_said
        assert ("its agent never reached Lorenz's tools" in rig.run("why", name).stdout) == is_said


def test_a_built_in_agents_run_that_never_reached_its_tools_is_no_success(make_rig):
    rig = make_rig()
    bridge = json.loads(rig.workflow.read_text().split("---")[1])["agents"]["probe"]
    rig.configure({"agent": {"kind": "goose", "max_turns": 1}, "agents": {"goose": bridge}, "budget": {"failures": 1}})
    name = rig.issue(1, "work completed")
    rig.serve()

    until("the card says why it is parked", lambda: "goose never reached Lorenz's tools" in rig.card(name))
    assert [run["outcome"] for run in rig.runs()] == ["failed"]
