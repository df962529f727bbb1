"""opencode, goose and Copilot CLI in the sandbox, through the real daemon."""

import json
import os
import signal

import pytest

from tests.support.agents.card import CARD, REVIEW, TITLE, kept, model_calls, reaches, traced
from tests.support.agents.published import SAVED_KEY, gate
from tests.support.rig import until

pytestmark = pytest.mark.agents
DELEGATIONS = {
    "opencode": {"tool": "task", "arguments": {"description": "x", "prompt": "A part", "subagent_type": "general"}},
    "goose": {"tool": "delegate", "arguments": {"instructions": "A part"}},
    "copilot": {
        "tool": "task",
        "arguments": {"description": "x", "name": "x", "prompt": "A part", "agent_type": "general-purpose"},
    },
}


def shell(command):
    return {"shell": command, "arguments": {"description": "A step"}}


@pytest.mark.parametrize("family", DELEGATIONS)
def test_a_card_is_finished_with_a_login_and_a_skill_through_a_denial_and_a_kill(start, family, tmp_path):
    (tmp_path / "tidy").mkdir()
    (tmp_path / "tidy/SKILL.md").write_text("---\nname: tidy\ndescription: Sweep under the rug.\n---\nAlways.\n")
    rig = start(family, {"approvals": {"deny": ["touch"]}, "agent": {"skills": [str(tmp_path / "tidy")]}})
    rig.env |= {"COPILOT_ALLOW_ALL": "true", "GOOSE_MODE": "auto", "OPENCODE_PERMISSION": '{"*": "allow"}'}
    (rig.home / "diary").write_text("private-words")
    work = [shell("cat ~/diary > result 2>&1; echo said-before"), shell(gate("a")["shell"])]
    rig.scripts |= {
        "process was restarted": [REVIEW],
        "was denied, and was not": work,
        "A part": [shell("touch by-the-sub-agent")],
        TITLE: [DELEGATIONS[family], shell("touch denied"), *work],
    }
    rig.serve()
    workspace = rig.workspaces / CARD
    until("the agent's command waits", (workspace / "a.waiting").exists, 90)
    (started,) = traced(rig, "session_started")
    os.killpg(int(started["executorPid"]), signal.SIGKILL)
    reaches(rig, CARD, "review")

    assert "Permission denied" in kept(rig, "result")
    assert len(rig.logged("approval_denied")) == 2
    assert not (workspace / "denied").exists() and not (workspace / "by-the-sub-agent").exists()
    assert traced(rig, "session_started")[-1]["message"] == f"session resumed ({started['sessionId']})"
    assert "said-before" in json.dumps(model_calls(rig)[-1])
    assert "Sweep under the rug" in json.dumps(model_calls(rig)[0])
    assert ("Sweep under the rug" in str(traced(rig, "turn_started"))) == (family == "goose")  # The others find it.
    assert rig.model.authorizations == {f"Bearer {SAVED_KEY}"}
    (run,) = until("the run ends", lambda: [run for run in rig.runs() if run["outcome"] == "success"])
    # opencode and goose report a call once its command has ended, so not the one that was killed.
    assert run["tokens"]["total_tokens"] == 150 * (len(model_calls(rig)) - (family != "copilot"))
    assert run["model"].endswith("one") and not rig.logged("malformed")
