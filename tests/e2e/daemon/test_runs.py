"""What a run does, through the real daemon."""

import json

import psutil
import pytest

from tests.support.rig import until

FAST = {"polling": {"interval_ms": 200}}


def finished(rig):
    return [run for run in reversed(rig.runs()) if run["outcome"] != "running"]


def test_turns_go_on_until_one_makes_no_tool_call_and_the_next_run_knows_its_attempt(make_rig):
    rig = make_rig({"agent": {"max_turns": 5}}, "attempt={{ attempt }}\n{{ issue.description }}")
    rig.issue(1, "turn", "work", "turn", "say nothing left to do")
    rig.serve()
    until("the second run", lambda: len(rig.events("prompt")) >= 4)
    first, second, third, fourth = (prompt["text"] for prompt in rig.events("prompt")[:4])
    assert first.startswith("attempt=\n") and fourth.startswith("attempt=1\n")
    assert second.startswith("Continuation guidance:") and "3 of 5" in third
    assert (finished(rig)[0]["outcome"], finished(rig)[0]["turn_count"]) == ("success", 3)


def test_a_state_with_another_agent_ends_the_run_and_starts_that_agent(make_rig):
    rig = make_rig()
    reviewer = json.loads(rig.workflow.read_text().split("---")[1])["agents"]["probe"]
    overrides = {"In Progress": {"agent": {"kind": "reviewer"}}}
    rig.configure({"agents": {"reviewer": reviewer}, "status_overrides": overrides})
    rig.issue(1, "done In Progress", "turn", "wait never")
    rig.serve()
    until("the reviewer's second turn", lambda: rig.events("waiting"))
    assert len(rig.events("prompt")) == 3
    assert [(run["agent_kind"], run["outcome"]) for run in rig.runs()] == [
        ("reviewer", "running"),
        ("probe", "success"),
    ]


@pytest.mark.slow
def test_a_silent_agent_stalls_but_neither_a_quiet_hook_nor_an_open_tool_call_does(make_rig):
    rig = make_rig({"agents": {"stall_timeout_ms": 2500}, "hooks": {"before_run": "sleep 3.5"}})
    rig.issue(1, "wait never")
    slow = rig.issue(2, "work in_progress", "sleep 3.5", "done")
    rig.serve()
    until("two results", lambda: len(finished(rig)) == 2, 40)
    results = {run["issue_identifier"]: (run["outcome"], run["failure_reason"]) for run in finished(rig)}
    assert results == {"BOARD-1": ("stalled", "agent_stalled after 2500ms"), slow: ("success", None)}


def test_what_a_failing_bridge_printed_is_the_reason_everywhere(make_rig):
    rig = make_rig({"agents": {"probe": {"bridge_command": "echo not logged in >&2; exit 1"}}})
    name = rig.issue(1)
    rig.serve()
    assert "not logged in" in until("a result", lambda: finished(rig))[0]["failure_reason"]
    assert "not logged in" in rig.logged("run_failed")[0] and "not logged in" in rig.trace(name)
    assert "not logged in" in rig.state()["retrying"][0]["error"]


def test_junk_and_a_huge_line_hurt_neither_their_run_nor_another(make_rig):
    rig = make_rig(FAST)
    noisy, quiet = rig.issue(1, "print 42", "print {oops", "big 50", "done"), rig.issue(2, "done")
    rig.serve()
    until("both are done", lambda: [run["outcome"] for run in rig.runs()] == ["success"] * 2, 60)
    assert rig.is_done(noisy) and rig.is_done(quiet)
    assert "{oops" in rig.trace(noisy) and len(rig.trace(noisy)) < 1 << 20


@pytest.mark.core
def test_a_tracker_secret_reaches_no_agent_and_no_file(make_rig):
    secret = "s3cr3t-of-the-tracker"
    rig = make_rig({"tracker": {"api_key": "$BOARD_KEY"}, "hooks": {"before_run": 'echo "$BOARD_KEY"'}})
    rig.env["BOARD_KEY"] = secret
    name = rig.issue(1, "done")
    assert rig.run("--once").returncode == 0
    assert "BOARD_KEY" not in rig.events("start")[0]["env"] and "[REDACTED]" in rig.trace(name)
    token = rig.events("session/new")[0]["params"]["mcpServers"][0]["headers"][0]["value"].split()[1]
    stored = b"".join(path.read_bytes() for path in rig.home.rglob("*") if path.is_file())
    assert secret.encode() not in stored and token.encode() not in stored


def test_skills_are_put_into_the_workspace_and_a_prompt_that_cannot_render_fails_by_name(make_rig):
    rig = make_rig({"agent": {"skills": ["review"]}}, "{% if issue.title == 'bad' %}{{ nope }}{% endif %}@probe wait x")
    (rig.root / "review").mkdir()
    (rig.root / "review" / "SKILL.md").write_text("How to review")
    good, _ = rig.issue(1), rig.issue(2, title="bad")
    rig.serve()
    until("an agent", lambda: rig.events("waiting"))
    assert (rig.workspaces / good / ".lorenz/skills/review/SKILL.md").read_text() == "How to review"
    assert "undefined variable: nope" in until("a result", lambda: finished(rig))[0]["failure_reason"]


def test_a_process_that_a_hook_left_running_is_spared_until_the_run_ends_and_leaves_no_zombie(make_rig):
    rig = make_rig({"hooks": {"before_run": "(sleep 600 >/dev/null 2>&1 & echo $! > ../../orphan)"}})
    name = rig.issue(1, "wait go", "done")
    rig.start()
    until("the prompt", lambda: rig.events("prompt"))
    orphan = psutil.Process(int((rig.root / "orphan").read_text()))
    assert orphan.status() != psutil.STATUS_ZOMBIE

    orphan.kill()
    until("it is collected", lambda: not orphan.is_running())
    rig.open_gate("go")
    until("the run goes on to Done", lambda: rig.is_done(name))
