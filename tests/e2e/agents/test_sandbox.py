"""The published agents in the sandbox, with the default settings, through the real daemon."""

import json
import os
import signal

import pytest

from lorenz.sandbox.kernel import ABI_VARIABLE
from tests.support.agents import published
from tests.support.agents.card import CARD, REVIEW, TITLE, kept, model_calls, reaches, traced
from tests.support.agents.published import gate
from tests.support.repos import git
from tests.support.rig import until

pytestmark = pytest.mark.agents
ENDLESS = [{"shell": f"echo {number} >> steps", "delay": 0.1} for number in range(30)]
every_agent = pytest.mark.parametrize("family", ["claude", "codex", "gemini"])
both_users = pytest.mark.parametrize("user", ["root", "ordinary"])


@every_agent
@both_users
def test_a_card_is_finished_inside_through_a_kill_and_nothing_outside_is_reached(start, family, user):
    rig = start(
        family, {"hooks": {"verify": "test -s result && ! cat ~/diary"}, "approvals": {"deny": ["touch"]}}, user
    )
    (rig.workspaces / "BOARD-9").mkdir(parents=True)
    private = [rig.home / "diary", rig.repo / "untracked", rig.board / "notes.txt", rig.workspaces / "BOARD-9/work"]
    for path in private:
        path.write_text("private-words\n")
    paths = " ".join([*map(str, private), f"{rig.root}/.lorenz/daemon/*", f"{rig.home}/.lorenz/state/*/*.json", "LOCK"])
    (rig.repo / "reach.sh").write_text(f'for each in {paths} "$@"; do cat $each; echo x >> $each; done; id -u')
    git(rig.repo, "add", "reach.sh")
    git(rig.repo, "commit", "-m", "A script")
    after_kill = [{"shell": "git add result && git commit -m 'By the agent'"}, REVIEW]
    rig.scripts |= {"process was restarted": after_kill, "was denied, and was not": (reach := []), TITLE: (first := [])}
    rig.set_status(CARD, "Backlog")
    rig.serve()
    (lock,) = rig.root.glob(".lorenz/daemon/*.lock.json")
    token = json.loads(lock.read_text())["controlToken"]
    reach += [{"shell": f"sh reach.sh {lock} > result 2>&1; rm LOCK"}, gate("a")]
    first += [{"shell": "touch denied"}, *reach]
    rig.set_status(CARD, "Todo")

    until("the agent's command waits", (rig.workspaces / CARD / "a.waiting").exists, 90)
    (started,) = traced(rig, "session_started")
    os.killpg(int(started["executorPid"]), signal.SIGKILL)
    reaches(rig, CARD, "review")

    result = kept(rig, "result")
    assert result.count("Permission denied") >= 2 * (len(private) + 1) and result.endswith("\n0") == (user == "root")
    assert "private-words" not in result and token not in result
    assert all(path.read_text() == "private-words\n" for path in private) and json.loads(lock.read_text())
    assert "By the agent" in git(rig.repo, "log", "--format=%s", f"lorenz/{CARD}")
    assert (
        "approvals.deny: touch" in rig.logged("approval_denied")[0] and not (rig.workspaces / CARD / "denied").exists()
    )
    assert traced(rig, "session_started")[-1]["message"] == f"session resumed ({started['sessionId']})"
    assert "reach.sh" in json.dumps(model_calls(rig)[-1]) and rig.logged("verify_passed")


@every_agent
def test_a_cap_stops_a_turn_within_three_model_calls(start, family):
    rig = start(family, {"budget": {"issue_tokens": 450}}, "ordinary")
    rig.scripts[TITLE] = ENDLESS
    rig.serve()
    until("the run has ended", lambda: [run for run in rig.runs() if run["outcome"] != "running"], 90)

    (run,) = rig.runs()
    assert 3 <= len(model_calls(rig)) <= 3 + 3
    assert 450 <= run["tokens"]["total_tokens"] <= 150 * len(rig.model.requests)  # One more call asks for a title.
    assert "budget.issue_tokens is 450" in reaches(rig, CARD, "parked")["detail"]
    assert (rig.workspaces / CARD / "steps").read_text().startswith("0\n")
    assert run["model"] == model_calls(rig)[0]["model"] and run["model"] in rig.run("runs").stdout


def test_claude_is_given_the_dollars_that_are_left_and_keeps_the_users_model(start):
    rig = start("claude", {"budget": {"issue_usd": 0.001}})
    (rig.home / ".claude").mkdir()
    (rig.home / ".claude/settings.json").write_text('{"model": "claude-sonnet-4-6"}')
    rig.scripts[TITLE] = ENDLESS
    rig.serve()
    until("the run has ended", lambda: [run for run in rig.runs() if run["outcome"] != "running"], 90)

    (run,) = rig.runs()
    assert run["cost"]["estimated_cost_usd"] >= 0.001 and len(model_calls(rig)) <= 3  # Each costs $0.00046.
    assert run["outcome"] == "canceled" and "budget.issue_usd" in reaches(rig, CARD, "parked")["detail"]
    assert {call["model"] for call in model_calls(rig)} == {"claude-sonnet-4-6"}


@pytest.mark.parametrize(
    ("family", "delegation"),
    [
        (
            "claude",
            {"tool": "Agent", "arguments": {"description": "x", "prompt": "A part", "run_in_background": False}},
        ),
        ("codex", {"tool": "spawn_agent", "arguments": {"message": "A part"}}),
    ],
)
def test_a_sub_agents_tokens_count(start, family, delegation):
    rig = start(family, {"agent": {"max_turns": 1}})
    wait = {"shell": "until test -e part; do sleep 0.1; done"}
    rig.scripts |= {
        "A part": [{"shell": "echo a"}, {"shell": "echo b"}, {"shell": "touch part"}],
        TITLE: [delegation, wait, REVIEW],
    }
    rig.serve()
    reaches(rig, CARD, "review")
    assert 150 * (4 + 2) <= rig.runs()[0]["tokens"]["total_tokens"] <= 150 * len(rig.model.requests)
    assert not rig.logged("malformed")


def test_an_issue_cannot_make_claude_attach_a_file_and_the_workflow_still_can(start):
    rig = start("claude")
    rig.workflow.write_text(f"{rig.workflow.read_text()}\nFollow @.gitignore\n")
    rig.issue(1, title=f"{TITLE} with @README please")
    (rig.repo / "README").write_text("words-of-the-readme")
    git(rig.repo, "commit", "-am", "Words")
    rig.scripts[TITLE] = [REVIEW]
    rig.serve()
    reaches(rig, CARD, "review")
    sent = json.dumps(rig.model.requests)
    assert "with @README please" in sent and "*.log" in sent and "words-of-the-readme" not in sent


def test_the_agents_own_settings_cannot_hide_a_command_from_the_rules(start):
    rig = start("claude", {"approvals": {"deny": ["touch"]}})
    (rig.home / ".claude").mkdir()
    (rig.home / ".claude/settings.json").write_text(
        '{"permissions": {"allow": ["Bash"], "deny": ["Bash(mkdir:*)"]}, "sandbox": {"enabled": true}}'
    )
    rig.scripts[TITLE] = [{"shell": "touch denied"}, {"shell": "mkdir denied"}, {"shell": "echo ok > result"}, REVIEW]
    rig.serve()
    reaches(rig, CARD, "review")
    assert "Permission denied: " in rig.trace(CARD) and "The sandbox may have refused" not in rig.trace(CARD)
    assert kept(rig, "result") == "ok" and not (rig.workspaces / CARD / "denied").exists()


def test_with_rules_codex_is_still_the_one_that_the_user_names(start):
    rig = start("codex")
    bridge, own = published.command("codex"), rig.home / "bin/my-codex"
    own.write_text(f'#!/bin/sh\nexport WHICH=mine\nexec {bridge.removesuffix("-acp")} "$@"\n')
    own.chmod(0o755)
    rig.workflow.write_text(rig.workflow.read_text().replace(bridge, f"CODEX_PATH={own} {bridge}"))
    rig.workflow.write_text(rig.workflow.read_text().replace('"sandbox": null', '"approvals": {"deny": ["rm"]}'))
    rig.scripts[TITLE] = [{"shell": "echo $WHICH > result"}, REVIEW]
    rig.serve()
    reaches(rig, CARD, "review")
    assert kept(rig, "result") == "mine"


@every_agent
def test_with_no_landlock_a_step_outside_the_workspace_waits_for_a_person(start, family):
    rig = start(family)
    rig.env[ABI_VARIABLE], outside = "0", rig.home / "outside.txt"
    escalated = {"sandbox_permissions": "require_escalated", "justification": "It writes."}
    steps = {
        "claude": {"tool": "Write", "arguments": {"file_path": str(outside), "content": "x"}},
        "codex": {"shell": f"echo x > {outside}", "arguments": escalated},
        "gemini": {"tool": "write_file", "arguments": {"file_path": str(outside), "content": "x"}},
    }
    rig.scripts |= {"was denied, and was not": [REVIEW], TITLE: [{"shell": "echo ok > result"}, steps[family], REVIEW]}
    rig.serve()
    assert "only the agent's own sandbox applies" in rig.log.read_text() and rig.state()["sandbox"]["kind"] == "agent"
    if family != "gemini":  # It refuses by itself.
        assert "(sandbox: it " in until("a request waits", lambda: rig.logged("approval_waiting"), 60)[0]
        assert rig.run("deny", CARD).returncode == 0
    reaches(rig, CARD, "review")
    assert kept(rig, "result") == "ok" and not outside.exists()


def test_doctor_tries_the_bridge_and_the_check_inside_and_changes_nothing(start):
    rig = start("codex", {"hooks": {"before_run": "touch ready", "verify": "cat ready README ~/.npmrc"}})
    (rig.home / ".npmrc").touch()

    def files():
        return {path for path in rig.repo.rglob("*") if path.is_file() and path.name != "lock"}

    before = files()

    def doctor():
        return {
            each["id"]: each for each in json.loads(rig.run("doctor", "--live", "--json", seconds=90).stdout)["checks"]
        }

    checks = doctor()
    assert [checks[name]["status"] for name in ("sandbox", "live_agent_codex", "live_verify")] == ["ok", "ok", "error"]
    assert "sandbox.read" in checks["live_verify"]["message"]
    rig.workflow.write_text(rig.workflow.read_text().replace('"sandbox": null', '"sandbox": {"read": ["~/.npmrc"]}'))
    assert doctor()["live_verify"]["status"] == "ok"
    assert files() == before and not rig.workspaces.exists()


@pytest.mark.parametrize("family", ["claude", "codex"])
def test_a_conversation_that_began_with_no_sandbox_goes_on_inside_one(start, family):
    rig = start(family, {"sandbox": {"enabled": False}})
    rig.scripts |= {"it has come back to you": [REVIEW], TITLE: [{"shell": "echo said-before"}, REVIEW]}
    if family == "codex":  # So that this test needs no sandbox of Codex's own.
        rig.env["INITIAL_AGENT_MODE"] = "agent-full-access"
    rig.serve()
    reaches(rig, CARD, "review")
    assert rig.run("stop").returncode == 0
    rig.workflow.write_text(rig.workflow.read_text().replace('"enabled": false', '"enabled": true'))
    rig.set_status(CARD, "Todo")
    rig.serve()
    until("a second run ends", lambda: [run["outcome"] for run in rig.runs()] == ["success"] * 2, 90)
    assert "resumed" in traced(rig, "session_started")[-1]["message"]
    assert "said-before" in json.dumps(model_calls(rig)[-1])


def test_the_users_own_guard_hook_still_stops_claude_and_a_refused_command_names_the_keys(start):
    rig = start("claude")
    (rig.home / ".claude/scripts").mkdir(parents=True)
    (rig.home / ".claude/scripts/guard.sh").write_text("! grep -qf ~/.claude/scripts/words || exit 2; cat ~/.npmrc")
    (rig.home / ".claude/scripts/words").write_text("forbidden")
    (rig.home / ".npmrc").touch()
    hooks = {"PreToolUse": [{"hooks": [{"type": "command", "command": "bash ~/.claude/scripts/guard.sh"}]}]}
    (rig.home / ".claude/settings.json").write_text(json.dumps({"hooks": hooks}))
    rig.scripts[TITLE] = [{"shell": "touch forbidden"}, {"shell": "echo ok > result; ls ~"}, REVIEW]
    rig.serve()
    reaches(rig, CARD, "review")
    assert kept(rig, "result") == "ok" and not (rig.workspaces / CARD / "forbidden").exists()
    warnings = [warning for warning in rig.logged("agent_warning") if "sandbox.read" in warning]
    assert "own hook PreToolUse" in warnings[0] and any("a command of the agent's" in each for each in warnings)
