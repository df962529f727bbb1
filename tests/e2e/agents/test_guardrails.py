"""The guardrails, with the published agents."""

import json
from contextlib import ExitStack

import pytest

from tests.support.agents import published
from tests.support.repos import git, make_repo
from tests.support.rig import merged, until
from tests.support.scripted_model import ScriptedModel

pytestmark = pytest.mark.agents
CARD, TITLE = "BOARD-1", "Write the result"
DONE = {"tool": "local_update_status", "arguments": {"issueId": CARD, "status": "Done"}}
both = pytest.mark.parametrize("family", ["claude", "codex"])


@pytest.fixture
def serve(make_rig):
    with ExitStack() as stack:

        def serve(family, scripts, config):
            rig, agents = make_rig(), {family: {"bridge_command": published.command(family)}}
            rig.model = stack.enter_context(ScriptedModel(scripts))
            rig.env = published.environment(family, rig.home, rig.model.url)
            rig.repo = make_repo(rig.root / "app")
            rig.configure(merged({"agent": {"kind": family}, "agents": agents, "workspace": {"repo": "app"}}, config))
            rig.issue(1, title=TITLE)
            stack.callback(lambda: print(rig.trace(CARD)[-8000:]))
            rig.serve()
            return rig

        yield serve


def kept_files(rig):
    until("the work is kept", lambda: rig.logged("work_kept"), 90)
    return set(git(rig.repo, "ls-tree", "--name-only", f"lorenz/{CARD}").split()) - {".gitignore", "README"}


def conversation(rig):
    return json.dumps([request for request in rig.model.requests if request.get("tools")][-1])


@both
def test_after_a_429_the_agent_goes_on_fixes_what_the_check_found_and_its_commit_is_kept(serve, family):
    scripts = {TITLE: [{"status": 429}]}
    hooks = {"verify": "test -e result || ! expr 1200 + 34"}
    rig = serve(family, scripts, {"agent": {"max_retry_backoff_ms": 1000}, "hooks": hooks, "budget": {"failures": 1}})
    assert "rate limit" in until("the agent is paused", lambda: rig.logged("agent_paused"), 60)[0]
    scripts[TITLE] = [DONE, {"shell": "echo ok > result && git add result && git commit -m 'By the agent'"}, DONE]

    assert kept_files(rig) == {"result"} and rig.logged("agent_resumed")
    assert git(rig.repo, "log", "--format=%s", f"main..lorenz/{CARD}") == "By the agent"
    assert "status 1: 1234" in conversation(rig)
    assert len(rig.logged("verify_failed")) == len(rig.logged("verify_passed")) == 1
    assert {run["retry_attempt"] for run in rig.runs()} == {0} and not rig.logged("issue_parked")


@both
def test_a_denied_command_does_not_run_and_an_approved_one_does(serve, family):
    escalated = {"sandbox_permissions": "require_escalated", "justification": "It writes."} if family == "codex" else {}
    denied, asked = ({"shell": line, "arguments": escalated} for line in ("ls && touch denied", "cp README asked"))
    unasked = {"shell": "touch denied"}  # Codex runs it in its sandbox, where it must not be able to write.
    scripts = {"was denied, and was not carried out": [asked, DONE], TITLE: [unasked, denied, asked, DONE]}
    config = (
        {"permissions": {"defaultMode": "acceptEdits"}} if family == "claude" else {"sandbox_mode": "workspace-write"}
    )
    approvals = {"deny": ["touch"], "ask": ["cp"]}
    rig = serve(family, scripts, {"approvals": approvals, "agents": {family: {"provider_config": config}}})
    until("a request waits", lambda: rig.logged("approval_waiting"), 60)
    assert not (rig.workspaces / CARD / "asked").exists()
    assert "cp README asked" in rig.run("approve", CARD).stdout

    assert kept_files(rig) == {"asked"}
    assert [run["outcome"] for run in rig.runs()] == ["success"]
    assert "approvals.deny: touch" in rig.logged("approval_denied")[-1]
    reason = "approval rules are set" if family == "claude" else "sandbox_mode has no effect"
    assert any(reason in warning for warning in rig.logged("agent_warning"))
