"""The published agents take a card to Done through the real daemon."""

import json
import os
import signal
from contextlib import ExitStack

import pytest

from tests.support import attachments
from tests.support.agents import published
from tests.support.agents.published import gate, tokens
from tests.support.rig import alive, free_port, merged, until
from tests.support.scripted_model import ScriptedModel

pytestmark = pytest.mark.agents
CARD = "BOARD-1"
WORK = [
    {"shell": "echo done > result.txt"},
    {"tool": "local_comment", "arguments": {"issueId": CARD, "body": "Wrote result.txt"}},
    {"tool": "local_update_status", "arguments": {"issueId": CARD, "status": "Done"}},
    {"text": "Finished."},
]


@pytest.fixture
def serve(make_rig):
    with ExitStack() as stack:

        def serve(family, steps, config=None, env=None, prepare=lambda rig: None):
            command = published.command(family)
            rig = make_rig()
            rig.model = stack.enter_context(ScriptedModel({"Write the result": steps}))
            rig.env = published.environment(family, rig.home, rig.model.url) | (env or {})
            hooks = {"after_run": f"cp result.txt {rig.root}"}
            base = {"agent": {"kind": family}, "agents": {family: {"bridge_command": command}}, "hooks": hooks}
            rig.configure(merged(base, config or {}))
            prepare(rig)
            rig.issue(1, title="Write the result")
            stack.callback(lambda: print(rig.trace(CARD)[-8000:]))
            rig.serve()
            return rig

        yield serve


def traced(rig, kind):
    lines = map(json.loads, rig.trace(CARD).split("\n")[:-1])
    return [line for line in lines if line["type"] == kind]


def wait_at_gate(rig, name):
    until("the agent's command waits", (rig.workspaces / CARD / f"{name}.waiting").exists, 60)


def open_gate(rig, name):
    (rig.workspaces / CARD / f"{name}.open").touch()


def finished_run(rig):
    """The one run that it took, after checking its work."""
    until("the run ends", lambda: [run for run in rig.runs() if run["outcome"] != "running"], 90)
    (run,) = rig.runs()
    assert run["outcome"] == "success", run
    assert rig.is_done(CARD) and rig.card(CARD).count("agent: Wrote result.txt") == 1
    assert (rig.root / "result.txt").read_text() == "done\n"
    return run


def has_spent(run, model_calls):
    """Claude also counts the call that gives its conversation a title, if that ends within the turn."""
    spent = tuple(run["tokens"][name] for name in ("input_tokens", "output_tokens", "total_tokens"))
    return spent in (tokens(model_calls), tokens(model_calls + (run["agent_kind"] == "claude")))


@pytest.mark.parametrize("family", ["claude", "codex", "gemini"])
def test_an_agent_takes_a_card_to_done_with_its_skill_and_a_screenshot_and_past_a_proxy(serve, family, tmp_path):
    (tmp_path / "tidy").mkdir()
    (tmp_path / "tidy/SKILL.md").write_text("---\nname: tidy\ndescription: Sweep under the rug.\n---\nAlways.\n")
    proxy = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), f"http://127.0.0.1:{free_port()}") | {"NO_PROXY": "localhost"}
    config = attachments.CONFIG | {"agent": {"skills": [str(tmp_path / "tidy")]}}

    rig = serve(family, WORK, config, proxy, lambda rig: attachments.attach(rig, CARD, "shot.png", attachments.png()))

    assert has_spent(finished_run(rig), len(WORK))
    first = json.dumps(next(request for request in rig.model.requests if request.get("tools")))
    assert "Sweep under the rug." in first and "image/png" in first
    is_in_prompt = "Sweep under the rug." in str(traced(rig, "turn_started"))
    assert is_in_prompt == (family == "gemini")
    assert not traced(rig, "agent_warning")


@pytest.mark.parametrize("family", ["claude", "codex"])
def test_a_bridge_killed_in_mid_turn_finishes_the_same_conversation(serve, family):
    rig = serve(family, [{"shell": "echo before-the-kill"}, gate("a"), *WORK])
    wait_at_gate(rig, "a")
    (started,) = traced(rig, "session_started")
    os.kill(int(started["executorPid"]), signal.SIGKILL)
    until("the old tree is gone", lambda: traced(rig, "bridge_restarted"))
    open_gate(rig, "a")  # In case the agent had not yet saved that call, and makes it again.

    finished_run(rig)
    session = started["sessionId"]
    assert [line["message"] for line in traced(rig, "session_started")][1:] == [f"session resumed ({session})"]
    conversation = json.dumps([request for request in rig.model.requests if request.get("tools")][-1])
    assert all(text in conversation for text in ("Write the result", "before-the-kill", "process was restarted"))
    assert "Write the result" not in str(traced(rig, "turn_started")[1]["message"])


@pytest.mark.parametrize("family", ["claude", "codex"])
def test_a_turn_outlives_the_daemon(serve, family):
    steps = [gate("down"), gate("up"), *WORK]
    rig = serve(family, steps)
    wait_at_gate(rig, "down")
    services = [pid for name, pid in rig.actors().items() if not name.startswith("session:")]
    rig.daemon.kill()
    rig.daemon.wait()
    until("the daemon is gone", lambda: not any(map(alive, services)))
    open_gate(rig, "down")
    wait_at_gate(rig, "up")
    rig.serve()
    open_gate(rig, "up")

    assert has_spent(finished_run(rig), len(steps))
    assert len(traced(rig, "session_started")) == len(traced(rig, "turn_started")) == 1
