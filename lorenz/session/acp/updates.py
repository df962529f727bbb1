"""What a stream of session updates amounts to. No I/O."""

import re
import time
from collections.abc import Callable
from typing import Any

from lorenz.model.json_values import dig, objects_at, text_at

TEXT_CHUNKS = ("agent_message_chunk", "agent_thought_chunk")
TOOL_UPDATES = ("tool_call", "tool_call_update")
CALL_ENDS = ("completed", "failed", "cancelled")
KEPT_CHARACTERS = 4096  # Far more than is shown, so that a secret is still whole when it is redacted.
KEPT_CALLS = 1000
MCP_STARTUP = "mcp_startup."  # Starts the id of a tool call that is Codex's own doing, not the model's.
# Claude's bridge times each phase of its start on stderr. Those lines belong in the trace and explain no failure.
ROUTINE_STDERR = re.compile(r"\[session/\w+\] sessionId=\S+ (phase|resume)=")


def mcp_trouble(update: Any) -> str | None:
    """An agent that cannot reach an MCP server goes on without its tools, and says so only in passing."""
    if dig(update, "_meta", "claudeCode", "kind") == "mcpServerStatus":
        return text_at(update, "content", "text")
    if text_at(update, "toolCallId").startswith(MCP_STARTUP) and update.get("status") == "failed":
        return " ".join(text_at(part, "content", "text") for part in objects_at(update, "content"))
    return None


def shows_progress(update: Any) -> bool:
    """Whether the agent did something. A bridge can send statuses and blank text for ever while its agent hangs."""
    kind = dig(update, "sessionUpdate")
    if kind in TEXT_CHUNKS:
        return bool(text_at(update, "content", "text").strip())
    if kind == "tool_call_update":
        meta = update["_meta"] if isinstance(update.get("_meta"), dict) else {}
        has_output = any(map(update.get, ("content", "rawInput", "rawOutput"))) or any("output" in key for key in meta)
        return has_output or update.get("status") in CALL_ENDS
    return kind in ("tool_call", "plan", "usage_update")


class Activity:
    """What the agent is doing: the end of what it is saying, or the tool that it is using."""

    def __init__(self) -> None:
        self.text = ""
        self.streaming: tuple[str, Any] | None = None  # The message that `text` is the end of.

    def show(self, text: str) -> None:
        self.text, self.streaming = text[:KEPT_CHARACTERS], None

    def observe(self, update: Any) -> None:
        kind = dig(update, "sessionUpdate")
        if kind in TEXT_CHUNKS:
            message, chunk = (kind, update.get("messageId")), text_at(update, "content", "text")
            if message == self.streaming:
                self.text = (self.text + chunk)[-KEPT_CHARACTERS:]
            elif chunk.strip():
                self.text, self.streaming = chunk[-KEPT_CHARACTERS:], message
        elif kind in TOOL_UPDATES:
            if title := text_at(update, "title") or (kind == "tool_call" and text_at(update, "kind")):
                self.show(title)
        elif kind == "plan":
            for entry in objects_at(update, "entries"):
                if entry.get("status") == "in_progress":
                    self.show(text_at(entry, "content"))


class Turn:
    """What has happened since one prompt was sent."""

    def __init__(self, on_tool_call: Callable[[], None]) -> None:
        self._on_tool_call = on_tool_call
        self.notified = False
        self.received = False  # The agent has acted, so the prompt is in its conversation.
        self.failed = False  # Codex reports a failed turn as a status and then ends it like a good one.
        self.error: Exception | None = None  # One that the agent reported outside its answer.
        self.notice = ""  # The latest text, if the bridge wrote it and not the model.
        self.denial = ""  # The last request that was denied, and why.
        self.cancelled = False
        self.progressed_at = time.monotonic()
        self._last_progress: Any = None
        self.steered: list[str] = []
        self.tool_calls = 0
        self.open_tools: dict[str, None] = {}
        self.titles: dict[str, str] = {}

    def observe(self, update: Any) -> None:
        self.notified = True
        kind = dig(update, "sessionUpdate")
        if update != self._last_progress and shows_progress(update):
            self._last_progress, self.progressed_at = update, time.monotonic()
        if kind in TEXT_CHUNKS:
            is_from_bridge = kind == "agent_message_chunk" and "messageId" not in update
            self.notice = text_at(update, "content", "text") if is_from_bridge else ""
            self.received = self.received or "messageId" in update  # Without one it may be the bridge's warning.
        elif kind in TOOL_UPDATES:
            self.observe_tool(update, announced=kind == "tool_call")
        elif kind == "session_info_update" and dig(update, "_meta", "codex", "threadStatus", "type") == "systemError":
            self.failed = True

    def observe_tool(self, call: Any, *, announced: bool) -> None:
        """A call is announced by `tool_call` or by a permission request, whichever comes first."""
        call_id = text_at(call, "toolCallId")
        is_new = call_id not in self.titles
        if (is_new and not announced) or call_id.startswith(MCP_STARTUP):
            return
        self.titles[call_id] = text_at(call, "title")[:KEPT_CHARACTERS] or self.titles.get(call_id, "")
        if is_new:
            self.received, self.progressed_at = True, time.monotonic()
            self.tool_calls += 1
            self._on_tool_call()
            self.open_tools[call_id] = None
        if dig(call, "status") in CALL_ENDS:
            self.open_tools.pop(call_id, None)
        if len(self.titles) > KEPT_CALLS:
            oldest = next(iter(self.titles))
            del self.titles[oldest]
            self.open_tools.pop(oldest, None)

    @property
    def open_tool(self) -> str | None:
        """The title of the oldest call that has not ended."""
        return next((self.titles.get(call_id) or "a tool call" for call_id in list(self.open_tools)), None)
