"""The client's side of the protocol: what is done with a bridge's notifications and requests."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from lorenz.model.settings import Prices
from lorenz.session.acp import files
from lorenz.session.acp.approvals import ApprovalQueue
from lorenz.session.acp.connection import METHOD_NOT_FOUND, RpcError
from lorenz.session.acp.updates import CALL_ENDS, Turn, mcp_trouble
from lorenz.session.acp.usage import Meter
from lorenz.session.acp.wire import Json, dig, text_at
from lorenz.session.transcript import Transcript


class Listener:
    """One for a run, whatever the number of bridges. Its handlers run on the thread that reads the bridge."""

    def __init__(
        self, transcript: Transcript, local_workspace: str | None, approvals: ApprovalQueue, prices: Prices | None
    ) -> None:
        self.session_id: str | None = None
        self.id_is_stable = False
        self.replaying = False  # A restored session is telling its past, which is on record already.
        self.turn: Turn | None = None
        self._transcript = transcript
        self._workspace = local_workspace
        self._approvals = approvals
        self._prices = prices
        self._meter = Meter()
        self._meter_lock = threading.Lock()

    @property
    def capabilities(self) -> Json:
        return {"fs": {"readTextFile": True, "writeTextFile": True}} if self._workspace else {}

    def measure(self, step: Callable[[Meter], Meter]) -> None:
        with self._meter_lock:
            self._meter = step(self._meter)
            self._transcript.note(usage=self._meter.priced(self._prices))

    def on_notification(self, method: str, params: Any) -> None:
        if method == "_claude/sdkMessage" and self.replaying:
            self.measure(lambda meter: meter.cost_starts_at(dig(params, "message", "total_cost_usd")))
        if method != "session/update":
            return
        turn, update = self.turn, dig(params, "update")
        if trouble := mcp_trouble(update):
            self._transcript.warn(f"the agent may lack tools: {self._transcript.one_line(trouble, 400)}")
        if self.replaying or not self._is_ours(dig(params, "sessionId"), turn):
            return
        if turn:
            turn.observe(update)
        if dig(update, "status") in CALL_ENDS and (call_id := text_at(update, "toolCallId")):
            self._approvals.cancel("the agent gave up the call", call_id)
        if dig(update, "sessionUpdate") == "usage_update":
            self.measure(lambda meter: meter.updated(update))
            if isinstance(limits := dig(update, "_meta", "_claude/rateLimit"), dict):
                self._transcript.note_rate_limits(limits)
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
        raise RpcError(METHOD_NOT_FOUND, "Method not found")

    def _is_ours(self, session_id: Any, turn: Turn | None) -> bool:
        if session_id == self.session_id or self.session_id is None:
            return True
        if turn and not turn.notified and not self.id_is_stable and text_at(session_id):
            self.session_id = session_id  # Some bridges learn the real id only from their agent's first answer.
            self._transcript.note(session_id=session_id)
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
        return self._approvals.submit(request, turn)
