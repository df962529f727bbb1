"""A run's lines in its issue's trace: their form, and how many of them there is room for."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lorenz.model.json_values import Json, dig, text_at
from lorenz.model.time import iso, now_ms
from lorenz.model.traces import DETAIL, FULL_TRACE_BYTES, ISSUE_LIMIT_NOTICE, ISSUE_TRACE_BYTES
from lorenz.session.acp.wire import encode
from lorenz.session.trace_file import TraceFile
from lorenz.workflow.known_secrets import CUT_MARK

MAX_MESSAGE_BYTES = 256 << 10
RUN_BYTES = 64 << 20  # Past this, only the run's outline is kept.
OUTLINE_BYTES = 4 << 20
OUTLINE_BYTES_A_TYPE = 256 << 10  # So that a flood of approvals leaves room for the end of a turn.
OUTLINE_MESSAGE_BYTES = 8 << 10
LAST_WORDS_CHARACTERS = 2000
NOISE_BYTES = 256 << 10
NOISE_MESSAGE_BYTES = 32 << 10
BURST_CHARACTERS = 4096

RUN_LIMIT_NOTICE = (
    f"trace_limit: this run's trace has reached {RUN_BYTES >> 20} MiB. "
    "The run goes on, but only its turns, hooks, approvals, warnings and last words are kept."
)
NOISE_LIMIT_NOTICE = (
    f"trace_limit: the bridge has printed {NOISE_BYTES >> 10} KiB beside the protocol, so the rest of that is not kept."
)


class TraceWriter:
    """Not thread-safe. With no path, it writes nothing. Messages must come redacted, but for noise."""

    def __init__(self, path: Path | None, redact: Callable[[str], str], report: Callable[[str, str], None]) -> None:
        self._file = TraceFile(path, report) if path else None
        self._redact, self._report = redact, report
        self._line_end = b"}"
        self._at, self._timestamp = 0, b""
        self._unwritten = bytearray()
        self._burst_kind, self._burst = "", ""
        self._run_bytes = self._noise_bytes = 0
        self._outline_bytes: Counter[str] = Counter()
        self._notices: set[str] = set()
        self._last_words: tuple[Json, str] | None = None  # The latest chunk that was left out, and its message's end.

    def set_origin(self, fields: Json) -> None:
        """What each line ends with, from now on."""
        self._end_burst()
        self._line_end = encode(fields)[1:]

    def add(self, kind: str, message: Any) -> None:
        self._end_burst()
        if self._has_room():
            self._write(self._line(kind, message, MAX_MESSAGE_BYTES))
        elif kind not in DETAIL:
            self._add_to_outline(kind, message)

    def add_update(self, params: Any) -> None:
        self._end_burst()
        if self._has_room():
            self._write(self._line("session_notification", params, MAX_MESSAGE_BYTES))
        elif dig(params, "update", "sessionUpdate") == "agent_message_chunk":
            self._remember(params)
        elif self._last_words and dig(params, "update", "sessionUpdate") == "tool_call":
            self._last_words = self._last_words[0], f"{self._last_words[1].rstrip()}\n\n"

    def add_noise(self, kind: str, text: str) -> None:
        """Lines of one kind that come together share a line of the trace."""
        if kind != self._burst_kind or len(self._burst) + len(text) > BURST_CHARACTERS:
            self._end_burst()
        self._burst_kind, self._burst = kind, f"{self._burst}\n{text}" if self._burst else text

    def add_last_words(self) -> None:
        """At the end of a turn whose messages found no room."""
        if self._last_words:
            (params, text), self._last_words = self._last_words, None
            update = params["update"] | {"content": {"type": "text", "text": text}}
            self._add_to_outline("session_notification", params | {"update": update})

    def flush(self) -> None:
        self._end_burst()
        if self._file and self._unwritten:
            self._file.append(bytes(self._unwritten))
        self._unwritten.clear()

    def close(self) -> None:
        self.flush()
        if self._file:
            self._file.close()

    def _has_room(self) -> bool:
        """Whether a line may be written in full. The first time that it may not, a warning is recorded."""
        if not self._file:
            return False
        if self._run_bytes >= RUN_BYTES:
            self._notify(RUN_LIMIT_NOTICE)
        elif self._file.size >= ISSUE_TRACE_BYTES:
            self._notify(ISSUE_LIMIT_NOTICE)
        else:
            return True
        return False

    def _notify(self, notice: str) -> None:
        if notice not in self._notices:
            self._notices.add(notice)
            self._report("agent_warning", notice)
            self._add_to_outline("agent_warning", notice)

    def _add_to_outline(self, kind: str, message: Any) -> None:
        used = self._outline_bytes
        is_used_up = used[kind] >= OUTLINE_BYTES_A_TYPE or used.total() >= OUTLINE_BYTES
        if self._file and not is_used_up and self._file.size < FULL_TRACE_BYTES:
            self._write(line := self._line(kind, message, OUTLINE_MESSAGE_BYTES))
            used[kind] += len(line)

    def _remember(self, chunk: Json) -> None:
        before, text = self._last_words or (chunk, "")
        if before["update"].get("messageId") != chunk["update"].get("messageId"):
            text = ""
        self._last_words = chunk, (text + text_at(chunk, "update", "content", "text"))[-LAST_WORDS_CHARACTERS:]

    def _end_burst(self) -> None:
        if not self._burst:
            return
        text, self._burst = self._burst, ""
        if not self._has_room():
            return
        if self._noise_bytes >= NOISE_BYTES:
            self._notify(NOISE_LIMIT_NOTICE)
        else:
            self._write(line := self._line(self._burst_kind, self._redact(text), NOISE_MESSAGE_BYTES))
            self._noise_bytes += len(line)

    def _line(self, kind: str, message: Any, limit: int) -> bytes:
        if (at := now_ms()) != self._at:
            self._at, self._timestamp = at, iso(at).encode()
        parts = kind.encode(), self._timestamp, _encoded_within(message, limit), self._line_end
        return b'{"type":"%b","timestamp":"%b","message":%b,%b\n' % parts

    def _write(self, line: bytes) -> None:
        self._unwritten += line
        self._run_bytes += len(line)


def _encoded_within(message: Any, limit: int) -> bytes:
    try:
        body, width = encode(message), limit // 4
        while len(body) > limit:
            body = encode(_shortened(message, width) if width else CUT_MARK)
            width //= 8
    except RecursionError:
        return encode(CUT_MARK)
    return body


def _shortened(value: Any, width: int) -> Any:
    """The same shape, with no text or list longer than `width`."""
    if isinstance(value, str):
        return value if len(value) <= width else f"{value[:width]}\n{CUT_MARK}"
    if isinstance(value, list):
        return [_shortened(item, width) for item in value[:width]] + [CUT_MARK] * (len(value) > width)
    if isinstance(value, dict):
        return {key: _shortened(item, width) for key, item in value.items()}
    return value
