"""The published bridges, unpatched, driven by `Agent` against the scripted model."""

import json
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import pytest
from msgspec.structs import replace

from lorenz.model.bridges import BRIDGES
from lorenz.session.agents import AgentError, Interrupted
from tests.support.agents import published
from tests.support.agents.harness import TOKEN, Run, use_environment
from tests.support.agents.published import gate, tokens
from tests.support.rig import until
from tests.support.scripted_model import ScriptedModel, offered_tools

pytestmark = pytest.mark.agents
WORK = [{"shell": "echo done > result.txt"}, {"tool": "note", "arguments": {}}, {"text": "Finished."}]


class OneTool(BaseHTTPRequestHandler):
    """An MCP server with the tool `note`."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.server.refuses:
            return self.reply(401)
        server = {"capabilities": {"tools": {}}, "serverInfo": {"name": "one-tool", "version": "1"}}
        result = {
            "initialize": {"protocolVersion": "2025-06-18", **server},
            "tools/list": {"tools": [{"name": "note", "description": "Note", "inputSchema": {"type": "object"}}]},
            "tools/call": {"content": [{"type": "text", "text": "noted"}]},
        }.get(request["method"])
        if request["method"] == "tools/call":
            self.server.callers.append(self.headers["Authorization"])
        if "id" not in request:
            return self.reply(202)
        answer = {"result": result} if result else {"error": {"code": -32601, "message": "Method not found"}}
        return self.reply(200, json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}).encode())

    def do_GET(self):
        self.reply(405)

    def reply(self, status, body=b""):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def start(tmp_path, monkeypatch):
    with ExitStack() as stack:

        def start(family, scripts, *, codex_login=False, without=None, **record):
            command = published.command(family)
            model = stack.enter_context(ScriptedModel(scripts))
            mcp = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), OneTool))
            mcp.callers, mcp.refuses = [], False
            threading.Thread(target=mcp.serve_forever, args=(0.05,), daemon=True).start()
            stack.callback(mcp.shutdown)
            env = published.environment(family, tmp_path / "home", model.url, codex_login=codex_login)
            env.pop(without, None)
            use_environment(monkeypatch, env)
            background = stack.enter_context(ThreadPoolExecutor(1))
            run = Run(tmp_path, command, mcp_url=f"http://127.0.0.1:{mcp.server_port}/mcp", **record)
            run.model, run.mcp, run.background = model, mcp, background
            stack.callback(lambda: run.trace_file.exists() and print(run.trace_file.read_text()[-12000:]))
            stack.enter_context(run)
            stack.callback(run.agent.interrupt)
            return run

        yield start


def has_spent(run, model_calls):
    """Claude also counts the call that gives its conversation a title, once that has ended within a turn."""
    usage, may_title = run.progress.usage, run.progress.usage.cost_usd is not None
    spent = usage.input_tokens, usage.output_tokens, usage.total_tokens
    return spent in (tokens(model_calls), tokens(model_calls + may_title))


def turn_at_gate(run, text, name):
    turn = run.background.submit(run.turn, text)
    until("the agent's command waits", lambda: (run.workspace / f"{name}.waiting").exists() or turn.done(), 60)
    return turn


def working_in(folder):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if Path(process.cwd()).is_relative_to(folder):
                found.append(process.cmdline())
    return found


def test_the_install_hint_names_the_versions_that_are_tested():
    pinned = json.loads(Path(published.__file__).with_name("package.json").read_text())["dependencies"]
    assert pinned == {bridge.package: bridge.version for bridge in BRIDGES.values()}


@pytest.mark.parametrize(
    ("family", "config"),
    [
        ("claude", {"model": "claude-opus-4-6[1m]", "permissions": {"defaultMode": "dontAsk"}}),
        ("codex", {"model": "from-the-workflow"}),
        ("gemini", {"model": "gemini-2.5-flash"}),
    ],
)
def test_an_agent_works_with_the_configured_model_and_is_counted_exactly(start, family, config):
    run = start(family, {"FIRST": WORK, "SECOND": [{"text": "Nothing more."}]}, provider_config=config)
    run.agent.open()

    assert run.turn("FIRST") == 2
    assert (run.workspace / "result.txt").read_text() == "done\n"
    assert run.mcp.callers == [f"Bearer {TOKEN}"]
    assert {message["selected"]["kind"] for message in run.messages("approval_auto_approved")} == {"allow_once"}
    assert has_spent(run, 3)
    cost = run.progress.usage.cost_usd

    assert run.turn("SECOND") == 0
    assert has_spent(run, 4)
    assert run.progress.last_message.endswith("Nothing more.")
    assert run.messages("agent_warning") == []
    assert {request["model"] for request in run.model.requests if request.get("tools")} == {
        config["model"].removesuffix("[1m]")
    }
    if family == "claude":
        updates = (message["update"] for message in run.messages("session_notification"))
        reported = [update["cost"]["amount"] for update in updates if "cost" in update]
        assert 0 < cost < run.progress.usage.cost_usd == pytest.approx(reported[-1])

    arguments = working_in(run.workspace)
    assert arguments and TOKEN not in str(arguments)
    run.agent.close()
    assert working_in(run.workspace) == []
    assert TOKEN not in run.trace_file.read_text()


@pytest.mark.parametrize("family", ["claude", "codex"])
def test_a_turn_that_the_model_refuses_is_a_failure(start, family):
    run = start(family, {"FIRST": [{"status": 429}]})
    run.agent.open()
    with pytest.raises(AgentError, match="429"):
        run.turn("FIRST")
    assert (run.progress.turn_count, len(run.messages("turn_failed"))) == (0, 1)


def test_gemini_creates_a_file_with_its_own_tool(start):
    scripts = {}
    run = start("gemini", scripts)
    path = run.workspace / "new" / "note.txt"
    scripts["FIRST"] = [{"tool": "write_file", "arguments": {"file_path": str(path), "content": "née\n"}}]
    run.agent.open()
    run.turn("FIRST")
    assert path.read_text() == "née\n"


@pytest.mark.parametrize("family", ["claude", "codex"])
def test_an_agent_that_is_refused_our_tools_gives_a_warning(start, family):
    run = start(family, {"FIRST": [{"text": "Hello.", "delay": 0.5}]})
    run.mcp.refuses = True
    run.agent.open()
    assert run.turn("FIRST") == 0
    (warning,) = until("a warning", lambda: run.messages("agent_warning"))
    assert warning.startswith("the agent may lack tools: ") and "lorenz" in warning


def test_a_key_in_claudes_settings_works_and_stays_out_of_argv(start):
    config = {"env": {"ANTHROPIC_API_KEY": "dummy-from-the-workflow"}}
    run = start("claude", {"FIRST": [{"text": "Hello."}]}, without="ANTHROPIC_API_KEY", provider_config=config)
    run.agent.open()
    run.turn("FIRST")
    assert "dummy-from-the-workflow" not in str(working_in(run.workspace))


def test_codex_with_only_a_key_is_logged_in(start, tmp_path):
    run = start("codex", {"FIRST": [{"text": "Hello."}]}, codex_login=True)
    run.agent.open()
    assert "dummy" in (tmp_path / "home/.codex/auth.json").read_text()
    run.turn("FIRST")
    assert has_spent(run, 1)


@pytest.mark.parametrize(("family", "key"), [("claude", "ANTHROPIC_API_KEY"), ("codex", "OPENAI_API_KEY")])
def test_an_agent_with_no_key_says_how_to_log_in(start, family, key):
    run = start(family, {}, codex_login=True, without=key)
    with pytest.raises(AgentError, match="Log in with the agent's own CLI"):
        run.agent.open()
        run.turn("Hello")


@pytest.mark.parametrize("family", ["claude", "codex"])
def test_a_message_joins_the_running_turn_and_a_stop_ends_its_command(start, family):
    run = start(family, {"FIRST": [gate("a"), {"text": "Finished."}], "SECOND": [gate("b")]})
    run.agent.open()
    assert not run.agent.steer("too early")

    turn = turn_at_gate(run, "FIRST", "a")
    assert run.agent.steer("use the v2 endpoint")
    (run.workspace / "a.open").touch()
    turn.result(60)
    assert any("use the v2 endpoint" in str(request) for request in run.model.requests if request.get("tools"))
    assert len(run.messages("steering")) == run.progress.turn_count == 1
    assert has_spent(run, 2)

    turn = turn_at_gate(run, "SECOND", "b")
    run.agent.interrupt()
    with pytest.raises(Interrupted):
        turn.result(60)
    assert run.messages("turn_cancelled")[0]["response"]["stopReason"] == "cancelled"
    run.agent.close()
    assert working_in(run.workspace) == []


@pytest.mark.parametrize("family", ["claude", "codex", "gemini"])
def test_usage_and_conversation_carry_over_a_bridge_killed_between_turns(start, family):
    run = start(family, {"FIRST": [{"text": "IssueMessage once."}], "SECOND": WORK})
    run.agent.open()
    run.turn("FIRST")
    before = run.progress
    os.kill(before.executor_pid, signal.SIGKILL)
    os.waitid(os.P_PID, before.executor_pid, os.WEXITED | os.WNOWAIT)

    assert run.turn("SECOND") == 2
    assert run.messages("session_started")[1:] == [f"session resumed ({before.session_id})"]
    assert run.mcp.callers == [f"Bearer {TOKEN}"]  # In its starting mode the call would have been denied.
    assert "IssueMessage once." in str([request for request in run.model.requests if request.get("tools")][-1])
    assert "".join(run.said()).count("IssueMessage once.") == 1
    assert has_spent(run, 4)
    if family == "claude":
        assert run.progress.usage.cost_usd == pytest.approx(4 * before.usage.cost_usd)


def test_a_later_run_in_claudes_conversation_pays_only_for_itself(start, tmp_path):
    command = published.command("claude")
    first = start("claude", {"FIRST": [{"text": "Hello."}]})
    first.agent.open()
    first.turn("FIRST")
    first.agent.close()

    with Run(tmp_path, command, mcp_url=first.mcp_url) as second:
        assert second.agent.open(first.progress.session_id)
        second.turn("FIRST")
    assert second.progress.usage.cost_usd == pytest.approx(first.progress.usage.cost_usd)
    assert second.said() == ["Hello.", "Hello."]


@pytest.mark.parametrize("family", BRIDGES)
def test_a_secret_that_a_command_prints_in_halves_is_not_in_the_trace(start, family):
    first, second = "Qx7Zr2Lm9V", "b4Nc8Kd1Fg"
    steps = [{"shell": "sleep 0.5; cat first; sleep 0.5; cat second; echo ' printed'"}, {"text": "Finished."}]
    run = start(family, {"PRINT": steps})
    run.transcript.redactor.learn(first + second)
    (run.workspace / "first").write_text(first)
    (run.workspace / "second").write_text(second)
    run.agent.open()
    run.turn("PRINT")

    trace = run.trace_file.read_text()
    assert first not in trace and second not in trace
    assert family == "gemini" or "[REDACTED]" in trace  # Gemini CLI does not report a command's output.


def test_claudes_turn_lasts_until_it_has_taken_up_what_its_background_command_did(start):
    slow = {"shell": "until test -e a.open; do sleep 0.1; done", "arguments": {"run_in_background": True}}
    scripts = {
        "Start": [slow, {"text": "I will go on when it notifies me."}],
        "task-notification": [{"shell": "echo done > result.txt"}, {"text": "Finished."}],
        "Serve": [{"shell": "sleep 600", "arguments": {"run_in_background": True}}, {"text": "It is up."}],
        "Again": [{"text": "Nothing to do."}],
    }
    run = start("claude", scripts)
    run.agent.open()
    turn = run.background.submit(run.turn, "Start")
    until("Claude has answered", lambda: any("notifies me" in text for text in run.said()), 60)
    (run.workspace / "a.open").touch()

    assert turn.result(60) == 2
    assert (run.workspace / "result.txt").read_text() == "done\n"
    assert not {"ScheduleWakeup", "CronCreate"} & {*offered_tools(run.model.requests[-1])}

    run.agent._bridge.record = replace(run.agent._bridge.record, tool_timeout_ms=3000)
    run.turn("Serve")
    assert "still running" in run.agent.remark and "sleep 600" in run.messages("agent_warning")[0]
    run.turn("Again")
    assert not run.agent.remark
    assert tokens(7)[2] <= run.progress.usage.total_tokens <= tokens(len(run.model.requests))[2]  # With its titles.


def test_what_goes_wrong_while_claude_waits_for_a_background_command_is_no_good_turn(start):
    slow = {"shell": "until test -e a.open; do sleep 0.1; done", "arguments": {"run_in_background": True}}
    refusal = {"status": 400, "error": {"message": "Your credit balance is too low to access the Anthropic API."}}
    scripts = {"Start": [slow, {"text": "Waiting."}], "restarted": [slow, {"text": "Again."}]}
    run = start("claude", scripts)
    run.agent.open()
    turn = run.background.submit(run.turn, "Start")
    until(
        "Claude rests",
        lambda: "Waiting." in run.said() and not run.agent._bridge.listener.background.is_agent_active,
        60,
    )

    os.kill(run.progress.executor_pid, signal.SIGKILL)
    until("the turn goes on in a new bridge", lambda: "Again." in run.said(), 60)
    scripts["task-notification"] = [refusal]
    (run.workspace / "a.open").touch()

    with pytest.raises(AgentError, match="balance is too low") as failure:
        turn.result(60)
    assert failure.value.limit
