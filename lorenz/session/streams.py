"""Follows the texts that an agent sends in pieces, so that no piece of a secret is passed on. No I/O."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lorenz.model.json_values import Json, dig, objects_at, text_at
from lorenz.session.acp.updates import CALL_ENDS, TOOL_UPDATES
from lorenz.workflow.redaction import Redactor, StreamRedactor

MAX_STREAMS = 64
# In a tool call's `_meta`, each of these has a piece of text as its `data`. Codex sends a command's output so.
TOOL_STREAMS = ("terminal_output_delta", "terminal_output", "terminal_input", "mcp_output_delta")


class _Name(NamedTuple):
    kind: str  # The type of a chunk, or one of TOOL_STREAMS.
    id: str  # Of the message, or of the tool call.
    speaker: str = ""  # The call that started the sub-agent whose message it is.


@dataclass
class _Stream:
    name: _Name
    redactor: StreamRedactor
    latest: Json = field(default_factory=dict)  # The notification whose text it is holding back.

    def piece(self, text: str, params: Json) -> str:
        shown = self.redactor.piece(text)
        self.latest = params if self.redactor.is_holding else {}
        return shown

    def ending(self) -> list[Json]:
        return self.carrying(self.redactor.end())

    def carrying(self, text: str) -> list[Json]:
        """A notification of its own for text that was held back."""
        if not text:
            return []
        update = self.latest["update"]
        if self.name.kind in TOOL_STREAMS:
            meta = {self.name.kind: update["_meta"][self.name.kind] | {"data": text}}
            update = {"sessionUpdate": "tool_call_update", "toolCallId": self.name.id, "_meta": meta}
        else:
            update = _with_text(update, text)
        return [self.latest | {"update": update}]


class Streams:
    """Messages, thoughts and the output of tools may be interleaved, so each is followed by itself."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._streams: dict[_Name, _Stream] = {}  # The one that has been silent longest is first.

    def pass_on(self, params: Any) -> list[Any]:
        """The notifications to record in place of this one."""
        update = dig(params, "update")
        kind = text_at(update, "sessionUpdate")
        if kind.endswith("_chunk") and (text := text_at(update, "content", "text")):
            name = _Name(kind, str(update.get("messageId")), _speaker(update))
            earlier = [] if name in self._streams else self._pause(name.speaker, kind) + self._make_room()
            shown = self._stream(name).piece(text, params)
            if shown:
                earlier.append(params if shown == text else params | {"update": _with_text(update, shown)})
            return earlier
        if kind in TOOL_UPDATES:
            earlier = self._pause(_speaker(update)) if kind == "tool_call" else []
            return earlier + self._pass_on_tool(params, update)
        return [params]

    def end(self) -> list[Json]:
        """All that is held back."""
        return [params for stream in self._streams.values() for params in stream.ending()]

    def _pass_on_tool(self, params: Json, update: Json) -> list[Json]:
        call, has_ended, earlier = text_at(update, "toolCallId"), update.get("status") in CALL_ENDS, []
        for kind in TOOL_STREAMS:
            name = _Name(kind, call)
            if text := text_at(update, "_meta", kind, "data"):
                earlier += [] if name in self._streams else self._make_room()
                stream, meta = self._stream(name), update["_meta"]
                shown = stream.piece(text, params) + (stream.redactor.end() if has_ended else "")
                update = update | {"_meta": meta | {kind: meta[kind] | {"data": shown}}}
            elif has_ended and name in self._streams:
                earlier += self._streams[name].ending()
        if not has_ended and objects_at(update, "content"):
            update = update | {"content": [self._so_far(part) for part in update["content"]]}
        return [*earlier, params | {"update": update}]

    def _so_far(self, part: Any) -> Any:
        """A running call's `content` is all of its output until now, so it may stop inside a secret."""
        if not (text := text_at(part, "content", "text")):
            return part
        stream = self._redactor.stream()
        return _with_text(part, stream.piece(text) + stream.end())

    def _stream(self, name: _Name) -> _Stream:
        stream = self._streams.pop(name) if name in self._streams else _Stream(name, self._redactor.stream())
        self._streams[name] = stream
        return stream

    def _pause(self, speaker: str, kind: str | None = None) -> list[Json]:
        """Release the text held back for a speaker that has turned to something else, so the order is kept."""
        return [
            params
            for name, stream in self._streams.items()
            if name.speaker == speaker and name.kind not in TOOL_STREAMS and kind in (None, name.kind)
            for params in stream.carrying(stream.redactor.pause())
        ]

    def _make_room(self) -> list[Json]:
        if len(self._streams) < MAX_STREAMS:
            return []
        return self._streams.pop(next(iter(self._streams))).ending()


def _speaker(update: Json) -> str:
    return text_at(update, "_meta", "claudeCode", "parentToolUseId") if "_meta" in update else ""


def _with_text(holder: Json, text: str) -> Json:
    return holder | {"content": holder["content"] | {"text": text}}
