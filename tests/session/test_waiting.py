"""What a run waits for beside its turn: a person's answer, and `hooks.verify`."""

import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from lorenz.hosts.hooks import HookError, HookRunner
from lorenz.hosts.local import LocalHost
from lorenz.model.settings import AgentRecord, Approvals, Hooks
from lorenz.model.traces import usual_trace_folder
from lorenz.session.acp.agent import AcpAgent
from lorenz.session.acp.approvals import ApprovalQueue
from lorenz.session.agents import AgentError, Interrupted, McpServer
from lorenz.session.transcript import Transcript
from lorenz.workflow.redaction import Redactor
from tests.support.agents import harness
from tests.support.agents.harness import ISSUE, PYTHON, SECRET
from tests.support.rig import alive, until

OPTIONS = [{"optionId": kind, "kind": kind} for kind in ("allow_always", "reject_once", "allow_once")]
CALL = {"toolCallId": "t1", "kind": "execute", "title": "Push", "rawInput": {"command": f"ls\ngit push {SECRET}"}}
ASK = {"method": "session/request_permission", "params": {"sessionId": "s1", "toolCall": CALL, "options": OPTIONS}}
END = ("result", {"stopReason": "end_turn"})


@pytest.fixture(autouse=True)
def scratch_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture
def start(tmp_path):
    agents = []

    def start(*steps, timeout_ms=60_000, **record):
        (tmp_path / "plan.json").write_text(json.dumps({"session/prompt": [steps, [END]]}))
        transcript = Transcript(
            usual_trace_folder(tmp_path, ISSUE.id).trace, ISSUE, "run-1", 0, Redactor([SECRET]), lambda _: None
        )
        approvals = ApprovalQueue(Approvals(ask=("git push",), timeout_ms=timeout_ms), transcript, "run-1")
        command = f"{PYTHON} {Path(harness.__file__).with_name('puppet_bridge.py')} {tmp_path}"
        record = AgentRecord(kind="a", bridge_command=command, **record)
        agents.append(
            AcpAgent(
                LocalHost(), record, str(tmp_path), McpServer("a", "http://a.invalid", ""), (), transcript, approvals
            )
        )
        agents[0].open()
        return agents[0], approvals, threads.submit(agents[0].turn, "go", full_prompt="go")

    with ThreadPoolExecutor(1) as threads:
        yield start
        with closing(agents[0]):
            agents[0].interrupt()


def traced(folder, prefix):
    lines = map(json.loads, (folder / ISSUE.id / "trace.jsonl").read_text().split("\n")[:-1])
    return [line for line in lines if line["type"].startswith(prefix)]


def outcomes(folder):
    return [(line["type"], line["message"]["reason"]) for line in traced(folder, "approval_")[1:]]


def test_a_request_waits_past_every_limit_and_the_bridge_is_still_read(start, tmp_path):
    request = ("print", json.dumps({"id": "q", **ASK}) + "\nstill read\n")
    _, approvals, turn = start(request, ("wait", "go"), END, turn_timeout_ms=3000, tool_timeout_ms=3000)
    (approval,) = until("it waits", lambda: approvals.waiting)
    assert (approval.id, approval.command) == ("run-1.1", "ls ⏎ git push [REDACTED]")
    until("the next line is read", lambda: traced(tmp_path, "malformed"))
    time.sleep(3.5)  # The limits have to pass.
    approvals.answer({"run-0.1": False, approval.id: True})
    (tmp_path / "go").touch()
    assert turn.result(20) == 1
    assert [line["type"] for line in traced(tmp_path, "approval_")] == ["approval_required", "approval_granted"]
    until("the bridge has a grant for once", lambda: '"optionId":"allow_once"' in (tmp_path / "received").read_text())


def test_a_request_that_nobody_answers_is_denied(start, tmp_path):
    _, approvals, turn = start(("ask", ASK), END, timeout_ms=1)
    until("the turn goes on", lambda: approvals.expire() or turn.done())
    assert turn.result() == 1 and '"optionId":"reject_once"' in (tmp_path / "received").read_text()
    assert outcomes(tmp_path) == [("approval_denied", "nobody answered within 1ms (approvals.timeout_ms)")]


def test_a_stop_cancels_a_request(start, tmp_path):
    agent, approvals, turn = start(("ask", ASK), ("result", {"stopReason": "cancelled"}))
    until("it waits", lambda: approvals.waiting)
    agent.interrupt()
    assert isinstance(turn.exception(20), Interrupted) and not approvals.waiting
    assert outcomes(tmp_path) == [("approval_cancelled", "the run was stopped")]


def test_a_bridges_death_cancels_its_request(start, tmp_path):
    _, approvals, turn = start(("ask", ASK))
    until("it waits", lambda: approvals.waiting)
    os.kill(int(traced(tmp_path, "approval_")[0]["executorPid"]), signal.SIGKILL)
    turn.result(20)
    assert outcomes(tmp_path) == [("approval_cancelled", "the bridge died")] and not approvals.waiting


def test_a_models_talk_of_limits_before_a_failure_pauses_nothing(start):
    text = {"type": "text", "text": "Rate limit reached. You've hit your usage limit."}
    failed = {"sessionUpdate": "session_info_update", "_meta": {"codex": {"threadStatus": {"type": "systemError"}}}}
    talk = {"sessionUpdate": "agent_message_chunk", "messageId": "m1", "content": text}
    error = start(("update", talk), ("update", failed), END)[2].exception(20)
    assert isinstance(error, AgentError) and error.limit is None


def verify(folder, script, cancel=None, **limits):
    hooks = Hooks(scripts={"verify": script}, timeout_ms=1, **limits)
    HookRunner(LocalHost(), hooks, ISSUE, lambda _: None, Redactor([SECRET]).text).run("verify", str(folder), cancel)


def test_a_check_fails_with_the_end_of_its_output_and_leaves_no_process(tmp_path):
    with pytest.raises(HookError, match=r"(?s)status 2: \[truncated \d+ chars].*\n100000\n3 failed \[REDACTED]$"):
        verify(tmp_path, f"sleep 600 & echo $! > pid; seq 100000; echo 3 failed {SECRET} >&2; exit 2")
    assert not alive(int((tmp_path / "pid").read_text()))
    with pytest.raises(HookError, match="timed out after 2ms"):
        verify(tmp_path, "sleep 600", verify_timeout_ms=2)
    with pytest.raises(HookError, match="canceled: test_hangs"):
        verify(tmp_path, "echo test_hangs; touch said; sleep 600", SimpleNamespace(is_set=(tmp_path / "said").exists))
