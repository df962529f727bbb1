"""The client's side of the protocol: what is done with a bridge's notifications and requests."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from lorenz.model.bridges import Family
from lorenz.model.json_values import Json, dig, text_at
from lorenz.model.settings import Prices
from lorenz.session.acp import claude, cursor, files, goose, opencode, reports
from lorenz.session.acp.approvals import ApprovalQueue
from lorenz.session.acp.background import Background
from lorenz.session.acp.boundary import breach
from lorenz.session.acp.bubblewrap import Commands
from lorenz.session.acp.connection import METHOD_NOT_FOUND, RpcError
from lorenz.session.acp.updates import CALL_ENDS, Turn, mcp_trouble
from lorenz.session.acp.usage import Meter
from lorenz.session.acp.wire import encode
from lorenz.session.transcript import Transcript

OUTPUT_LOOKED_AT = 4096
LACKS_TOOLS = "the agent may lack tools"


class Listener:
    """One for a run, whatever the number of bridges. Its handlers run on the thread that reads the bridge."""

    def __init__(
        self,
        transcript: Transcript,
        approvals: ApprovalQueue,
        prices: Prices | None,
        *,
        served: str | None,
        guarded: str | None,
        advice: Callable[[str], str] = lambda _output: "",
    ) -> None:
        """`served` is the workspace if ACP's file methods are offered there.

        `guarded` is the workspace if only the answers to permission requests keep the agent inside it.
        """
        self.family: Family | None = None
        self.session_id: str | None = None
        self.replaying = False  # A restored session is replaying its history, which is in the trace already.
        self.turn: Turn | None = None
        self.commands = Commands()
        self.background = Background()
        self.opencode_plugin: Any = None  # What that plug-in sent when it loaded.
        self._transcript = transcript
        self._workspace, self._guarded = served, guarded
        self._subagents: set[str] = set()  # The ids of their sessions.
        self._approvals = approvals
        self._prices, self._advice = prices, advice
        self._meter = Meter()
        self._meter_lock = threading.Lock()

    def capabilities(self, expected: Family | None) -> Json:
        offered: Json = {"fs": {"readTextFile": True, "writeTextFile": True}} if self._workspace else {}
        offered |= reports.CAPABILITIES.get(expected, {})
        # Otherwise Codex says nothing of what its sub-agents spend.
        return offered | ({"subagents": {}} if expected == "codex" else {})

    def measure(self, step: Callable[[Meter], Meter]) -> None:
        with self._meter_lock:
            self._meter = step(self._meter)
            self._transcript.set_progress(usage=self._meter.priced(self._prices))

    def set_model(self, model: str) -> None:
        self._transcript.set_progress(model=self._transcript.one_line(model, 100))

    def on_notification(self, method: str, params: Any) -> None:
        if method == "_claude/sdkMessage":
            self._on_raw_message(dig(params, "message"))
        if method == opencode.PLUGIN_READY:
            self.opencode_plugin = params
        if report := reports.read(self.family, method, params):
            self._on_report(report)
        if method != "session/update":
            return
        turn, update = self.turn, dig(params, "update")
        if trouble := mcp_trouble(update):
            self._transcript.warn(f"{LACKS_TOOLS}: {self._transcript.one_line(trouble, 400)}")
        if dig(update, "sessionUpdate") == "subagent_update":
            self._subagents.add(text_at(update, "sessionId"))
        session_id = text_at(params, "sessionId")
        if self.replaying or not (session_id in self._subagents or self._is_ours(dig(params, "sessionId"), turn)):
            return
        is_subagents_status = session_id in self._subagents and dig(update, "sessionUpdate") == "session_info_update"
        if turn and not is_subagents_status:  # Its failure is not the turn's.
            turn.observe(update)
        if dig(update, "sessionUpdate") == "tool_call_update" and (advice := self._advice(_output_of(update))):
            self._transcript.warn(f"a command of the agent's met a refusal. {advice.strip()}")
        if text_at(update, "toolCallId"):
            self.commands.observe(update, _output_of(update))
            self._transcript.warn(self.commands.warning)
        if dig(update, "status") in CALL_ENDS and (call_id := text_at(update, "toolCallId")):
            self._approvals.cancel("the agent gave up the call", call_id)
        if dig(update, "sessionUpdate") == "usage_update":
            self.measure(lambda meter: meter.updated(session_id, update))
            if model := text_at(update, "_meta", "_claude/model"):
                self.set_model(model)
            if isinstance(limits := dig(update, "_meta", "_claude/rateLimit"), dict):
                self._transcript.set_rate_limits(limits)
        self._transcript.add("session_notification", params)

    def on_request(self, method: str, params: Any) -> Json | Future[Json]:
        if method == "session/request_permission":
            return self._permit(params)
        if method == "fs/read_text_file" and self._workspace:
            return files.read_text_file(self._workspace, params)
        if method == "fs/write_text_file" and self._workspace:
            result = files.write_text_file(self._workspace, params)
            self._transcript.add("fs_write", {"path": params["path"]})
            return result
        if answer := cursor.ANSWERS.get(method):
            return answer
        raise RpcError(METHOD_NOT_FOUND, "Method not found")

    def _on_report(self, report: reports.Report) -> None:
        turn = self.turn
        if isinstance(report, reports.Tally):
            self.measure(lambda meter: meter.tallied(*report))
        elif isinstance(report, reports.Failure):
            if turn:
                turn.error = RpcError(report.status, f"acp_turn_failed: {report.message}")
        elif not self.replaying:
            self.measure(lambda meter: meter.called(report.tokens, report.usd))
            if report.model:
                self.set_model(report.model)
            if turn:
                turn.error, turn.progressed_at = None, time.monotonic()

    def _on_raw_message(self, raw: Any) -> None:
        self.background.observe(raw, time.monotonic())
        if self.replaying:
            if dig(raw, "type") == "result":
                self.measure(lambda meter: meter.cost_starts_at(dig(raw, "total_cost_usd")))
            return
        if (turn := self.turn) and dig(raw, "event", "type") != "ping":  # It may be writing a large file.
            turn.progressed_at = time.monotonic()
        if dig(raw, "subtype") == "hook_response" and (advice := self._advice(text_at(raw, "stderr"))):
            hook = self._transcript.one_line(f"{text_at(raw, 'hook_name')} met a refusal: {raw['stderr']}", 400)
            self._transcript.warn(f"the agent's own hook {hook} {advice.strip()}")
        call_id, model, usage = claude.model_call(raw)
        if usage:
            is_main = not dig(raw, "parent_tool_use_id")
            prices = self._prices or claude.low_prices(model or self._transcript.progress.model)
            self.measure(lambda meter: meter.claude_called(call_id, usage, prices, is_main=is_main))

    def _is_ours(self, session_id: Any, turn: Turn | None) -> bool:
        if session_id == self.session_id or self.session_id is None:
            return True
        is_first_update = turn and not turn.notified
        if is_first_update and self.family is None and text_at(session_id):
            self.session_id = session_id  # Some bridges learn the real id only from their agent's first answer.
            self._transcript.set_progress(session_id=session_id)
            return True
        self._transcript.add(
            "malformed",
            f"acp_session_update_mismatch: active session {self.session_id}, notification session {session_id}",
        )
        return False

    def _permit(self, request: Any) -> Future[Json]:
        turn, call = self.turn, dig(request, "toolCall")
        if turn and isinstance(call, dict):
            turn.observe_tool(call, announced=True)
            if title := turn.titles.get(text_at(call, "toolCallId")):  # Codex leaves it out of the request.
                call["title"] = title
        unseen = None
        if self.family == "goose" and isinstance(call, dict):
            request["toolCall"] = call = goose.described(call)
            unseen = goose.UNSEEN if goose.starts_a_subagent(call) else None
        is_tool_of_a_server = dig(request, "_meta", "is_mcp_tool_approval")
        held = breach(call, self.family, self._guarded) if self._guarded and not is_tool_of_a_server else None
        return self._approvals.submit(request, turn, held, unseen)


def _output_of(update: Json) -> str:
    """The output of a tool call that failed. Codex sends a command's output first, so all of that counts."""
    if dig(update, "_meta", "claudeCode", "toolResponse", "decisionReasonType"):
        return ""  # Claude's own settings denied the call, so it never ran.
    failed = encode(update).decode()[-OUTPUT_LOOKED_AT:] if update.get("status") == "failed" else ""
    return failed or text_at(update, "_meta", "terminal_output_delta", "data")[:OUTPUT_LOOKED_AT]
