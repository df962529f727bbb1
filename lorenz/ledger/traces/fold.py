"""Lines become items. No I/O.

A reader must get the same items wherever it starts, without reading the whole file. So the file is seen as
blocks, and an item goes on into the next block only if this block alone shows where it began.
To fold from the start of one block is therefore enough to be right about the next.

Tool calls and hooks may stay open for longer. The fold names those whose start or end it has not seen, so that its
caller can look for their lines further away.
"""

from dataclasses import dataclass, field
from typing import Any

from lorenz.ledger.traces.edits import edits_in
from lorenz.ledger.traces.items import Item, Kind, Step
from lorenz.model.json_values import dig, list_at, text_at

BLOCK_BYTES = 512 << 10
CALL_BLOCKS = 32  # A call stays one item through this many blocks after its first.
CHUNKS: dict[str, Kind] = {"agent_message_chunk": "message", "agent_thought_chunk": "thought"}
TURN_ENDS = ("turn_completed", "turn_failed", "turn_cancelled")
APPROVALS = {"approval_required": "asked", "approval_granted": "approved"}
NOTES = (
    *("workspace_prepared", "session_started", "bridge_restarted", "process_exit", "fs_write", "agent_warning"),
    *("malformed", "rate_limit", "turn_input_required", "tool_input_auto_answered", "work_kept", "work_not_kept"),
    "workspace_removed",
)


@dataclass
class Lane:
    """What is open in one slot. The lines of an ensemble's slots are interleaved."""

    run: str | None
    closed: list[Item]  # Where it puts what has ended.
    stream: tuple[Kind, Any] | None = None  # What `text` is: its kind and message id.
    text: Item | None = None
    calls: dict[str, Item] = field(default_factory=dict)
    anchored: bool = False  # Whether `text` surely began in this block.
    seen: bool = False  # Whether this block has had a line that ends or continues `text`.

    def end_text(self) -> None:
        if self.text:
            self.closed.append(self.text)
        self.text = self.stream = None

    def close(self) -> None:
        self.end_text()
        self.closed += self.calls.values()
        self.calls.clear()


class Fold:
    def __init__(self) -> None:
        self.items: list[Item] = []
        self.touched: dict[int, int] = {}  # An item's id -> the offset of the last line that changed or closed it.
        self.unannounced: dict[int, str] = {}  # An item's id -> its call's id, if it began with an update.
        self._lanes: dict[int, Lane] = {}
        self._block = 0
        self._offset = 0
        self._at: str | None = None
        self._slot = 0
        self._closed: list[Item] = []
        self._lane = Lane(None, self._closed)

    def add(self, offset: int, line: Any) -> None:
        self._offset = offset
        self._enter(offset // BLOCK_BYTES, line)
        self._read(line)
        while self._closed:
            item = self._closed.pop()
            item.open, self.touched[item.id] = False, offset

    @property
    def unsettled(self) -> dict[int, str]:
        """An item's id -> its call's id, for those that were announced and are still open."""
        calls = (each for lane in self._lanes.values() for each in lane.calls.items())
        return {call.id: key for key, call in calls if call.id not in self.unannounced}

    def _enter(self, block: int, line: Any) -> None:
        if block != self._block:
            for lane in self._lanes.values():
                self._carry_over(lane, block)
            self._block = block
        run, slot = text_at(line, "runId") or None, dig(line, "slot")
        self._at = text_at(line, "timestamp") or self._at
        self._slot = slot if isinstance(slot, int) else 0
        self._lane = self._lanes.get(self._slot) or self._lanes.setdefault(self._slot, Lane(run, self._closed))
        if run and run != self._lane.run:
            self._lane.close()
            self._lane.run = run

    def _carry_over(self, lane: Lane, block: int) -> None:
        """Ends what may not go on into that block."""
        if not (lane.anchored and block == self._block + 1):
            lane.end_text()
        lane.anchored = lane.seen = False
        for key, call in list(lane.calls.items()):
            if call.id in self.unannounced or block > call.id // BLOCK_BYTES + CALL_BLOCKS:
                self._closed.append(lane.calls.pop(key))

    def _read(self, line: Any) -> None:
        kind, message = text_at(line, "type"), dig(line, "message")
        if kind == "session_notification":
            self._update(dig(message, "update"), text_at(line, "workspacePath"))
        elif kind == "turn_started":
            self._lane.close()
            number = text_at(line, "turnId").rpartition("-")[2][:9]
            self._new(
                "turn", text=_words(list_at(message, "prompt")), number=int(number) if number.isdecimal() else None
            )
        elif kind in TURN_ENDS:
            self._lane.close()
            error = text_at(message) or text_at(message, "error")
            if not error and (reason := text_at(message, "response", "stopReason")) not in ("end_turn", "cancelled"):
                error = reason
            usage = line["usage"] if isinstance(line.get("usage"), dict) else None
            self._new("turn_end", status=kind.removeprefix("turn_"), text=error, usage=usage)
        elif kind == "hook_execution":
            self._hook(message)
        elif kind == "steering":
            self._new("steering", text=_words(list_at(message, "prompt")))
        elif kind == "approval_auto_approved":
            return  # It would only repeat its tool call.
        elif kind.startswith("approval_"):
            call = dig(message, "request", "toolCall")
            status, why = APPROVALS.get(kind, kind.removeprefix("approval_")), text_at(message, "reason")
            self._new("approval", title=text_at(call, "title"), input=dig(call, "rawInput"), status=status, text=why)
        elif kind == "stderr":
            self._aside("stderr", text=text_at(message))
        elif kind in NOTES:
            self._aside("note", title=kind, text=text_at(message) or text_at(message, "path"))
        elif line != "":
            self._aside("unknown", output=line)

    def _update(self, update: Any, workspace: str) -> None:
        kind = text_at(update, "sessionUpdate")
        if kind in CHUNKS:
            self._stream(CHUNKS[kind], update.get("messageId"), text_at(update, "content", "text"))
        elif kind in ("tool_call", "tool_call_update"):
            self._tool(update, workspace, announced=kind == "tool_call")
        elif kind == "plan":
            steps = (Step(text_at(step, "content"), text_at(step, "status")) for step in list_at(update, "entries"))
            self._new("plan", steps=tuple(steps))

    def _stream(self, kind: Kind, message_id: Any, text: str) -> None:
        lane = self._lane
        if lane.text and lane.stream == (kind, message_id):
            lane.text.text += text
            self.touched[lane.text.id] = self._offset
        else:
            lane.anchored = lane.seen
            item = self._new(kind, text=text, open=True)
            lane.text, lane.stream = item, (kind, message_id)
        lane.seen = True

    def _tool(self, update: dict[str, Any], workspace: str, announced: bool) -> None:
        call = self._call("tool", text_at(update, "toolCallId"), announced)
        is_mcp = dig(update, "_meta", "is_mcp_tool_call")  # Codex gives such a call the kind of a shell command.
        call.tool = "other" if is_mcp else text_at(update, "kind") or call.tool
        call.title = text_at(update, "title") or call.title
        call.input = call.input if update.get("rawInput") is None else update["rawInput"]
        call.output = call.output if update.get("rawOutput") is None else update["rawOutput"]
        content = [dig(part, "content") for part in list_at(update, "content")]
        call.text = _words(content) or _words(list_at(update, "rawOutput", "result", "content")) or call.text
        call.edits = edits_in(update, workspace) or call.edits
        self._settle(call, text_at(update, "toolCallId"), text_at(update, "status"))

    def _hook(self, hook: Any) -> None:
        name, status = text_at(hook, "hookName"), text_at(hook, "status")
        call = self._call("hook", f"hook {name}", announced=status == "started")
        call.title, call.input = name, text_at(hook, "command")
        call.text = "\n".join(filter(None, (text_at(hook, "output"), text_at(hook, "error"))))
        self._settle(call, f"hook {name}", status)

    def _call(self, kind: Kind, key: str, announced: bool) -> Item:
        lane = self._lane
        if announced and (earlier := lane.calls.pop(key, None)):
            self._closed.append(earlier)
        if key not in lane.calls:
            create = self._new if announced else self._aside
            lane.calls[key] = create(kind, status="in_progress", open=True)
            if not announced:
                self.unannounced[self._offset] = key
        self.touched[lane.calls[key].id] = self._offset
        return lane.calls[key]

    def _settle(self, call: Item, key: str, status: str) -> None:
        if status in ("completed", "failed", "cancelled", "cut_off"):
            call.status, call.ended_at, call.open = "failed" if status == "cancelled" else status, self._at, False
            del self._lane.calls[key]

    def _new(self, kind: Kind, **fields: Any) -> Item:
        self._lane.end_text()
        self._lane.seen = True
        return self._aside(kind, **fields)

    def _aside(self, kind: Kind, **fields: Any) -> Item:
        """It does not interrupt a message."""
        item = Item(id=self._offset, kind=kind, at=self._at, run=self._lane.run, slot=self._slot, **fields)
        self.items.append(item)
        self.touched[item.id] = self._offset
        return item


def _words(blocks: list[Any]) -> str:
    return "\n".join(filter(None, (text_at(block, "text") for block in blocks)))
