"""All that a run says and does: each line to the trace, a summary for the daemon, the notable to the event log."""

import re
import threading
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from lorenz.model.issue import Issue
from lorenz.model.runs import Event, Progress, Usage
from lorenz.model.time import iso, now_ms
from lorenz.session.acp.updates import ROUTINE_STDERR, TEXT_CHUNKS, Activity
from lorenz.session.acp.wire import CUT_MARK, dig, encode, text_at
from lorenz.session.trace_file import TraceFile
from lorenz.workflow.redaction import Redactor

MAX_MESSAGE_BYTES = 256 << 10
MAX_RATE_LIMITS_BYTES = 4096
ACTIVITY_WIDTH = 140
EVENT_WIDTH = 1000
MAX_WAITING_EVENTS = 500
NOISE = ("stderr", "malformed")
NOISE_EVENTS_A_TURN = 20
QUIET = (*NOISE, "agent_warning", "approval_auto_approved", "fs_write")  # They don't replace what the agent is doing.
_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0e-\x1f\x7f-\x9f\ud800-\udfff]")


class Transcript:
    """Thread-safe. `on_change(important)` is called with no lock held."""

    def __init__(
        self,
        trace: Path | None,
        issue: Issue,
        run_id: str,
        slot: int,
        redactor: Redactor,
        on_change: Callable[[bool], None],
    ) -> None:
        self._issue = issue
        self._origin = {"issueId": issue.id, "issueIdentifier": issue.identifier, "runId": run_id, "slot": slot}
        self.redactor = redactor
        self._speech = redactor.stream()
        self._on_change = on_change
        self._file = TraceFile(trace, self._log) if trace else None
        self._lock = threading.RLock()
        self._progress = Progress()  # Without the `last_*` fields, which change too often.
        self._activity = Activity()
        self._last_kind: str | None = None
        self._last_at: int | None = None
        self._timestamp = b""
        self._line_end = self._render_line_end()
        self._unwritten: list[bytes] = []
        self._changed = self._important = False
        self._events: deque[Event] = deque(maxlen=MAX_WAITING_EVENTS)
        self._noise_events = 0
        self._warnings: set[str] = set()

    @property
    def progress(self) -> Progress:
        with self._lock:
            doing = self.one_line(self._activity.text, ACTIVITY_WIDTH, keep_end=bool(self._activity.streaming))
            return replace(
                self._progress, last_event=self._last_kind, last_message=doing or None, last_event_at=self._last_at
            )

    def take_events(self) -> list[Event]:
        with self._lock:
            events = list(self._events)
            self._events.clear()
            return events

    def record(self, kind: str, message: Any) -> None:
        self.add(kind, message)
        self.flush()

    def workspace_prepared(self, path: str) -> None:
        self.note(workspace_path=path)
        self.record("workspace_prepared", f"workspace prepared at {path}")

    def warn(self, text: str | None) -> None:
        """Each warning once a run."""
        if text and text not in self._warnings:
            self._warnings.add(text)
            self.record("agent_warning", text)

    def add(self, kind: str, message: Any) -> None:
        """`record`, but the write and the notice wait for `flush`, so that a burst costs one of each."""
        body = self._render(self._without_streamed_secrets(message)) if self._file else b""
        with self._lock:
            if (at := now_ms()) != self._last_at:
                self._last_at, self._timestamp = at, iso(at).encode()
            self._last_kind, self._changed = kind, True
            if kind == "session_notification":
                self._activity.observe(dig(message, "update"))
            else:
                self._summarize(kind, message)
            if self._file:
                parts = kind.encode(), self._timestamp, body, self._line_end
                self._unwritten.append(b'{"type":"%b","timestamp":"%b","message":%b,%b\n' % parts)

    def flush(self) -> None:
        with self._lock:
            if self._file and self._unwritten:
                self._file.append(b"".join(self._unwritten))
                self._unwritten.clear()
            changed, important = self._changed, self._important
            self._changed = self._important = False
        if changed:
            self._on_change(important)

    def note(self, **facts: Any) -> None:
        """Set fields of `Progress`. The next `flush` announces them."""
        with self._lock:
            if (progress := replace(self._progress, **facts)) != self._progress:
                self._progress = progress
                self._line_end = self._render_line_end()
                self._changed = self._important = True

    def count_tool_call(self) -> None:
        with self._lock:
            self._progress = replace(self._progress, tool_call_count=self._progress.tool_call_count + 1)

    def note_rate_limits(self, limits: dict[str, Any]) -> None:
        if len(encode(limits)) <= MAX_RATE_LIMITS_BYTES:
            self.note(rate_limits=self.redactor.value(limits))

    def one_line(self, text: str, width: int, *, keep_end: bool = False) -> str:
        """Redacted before it is cut, so that no half of a secret shows, and safe to print on a terminal."""
        text = " ".join(self.redactor.text(_TERMINAL_CODES.sub("", text)).split())
        if len(text) <= width:
            return text
        return f"…{text[1 - width :]}" if keep_end else f"{text[: width - 1]}…"

    def close(self) -> None:
        """Release the file. A later line opens it again."""
        with self._lock:
            if self._file:
                self._file.close()

    def _without_streamed_secrets(self, message: Any) -> Any:
        update = dig(message, "update")
        if dig(update, "sessionUpdate") not in TEXT_CHUNKS:
            return message
        text = text_at(update, "content", "text")
        with self._lock:
            shown = self._speech.piece(text)
        if shown == text:
            return message
        content = update["content"] | {"text": shown}
        return message | {"update": update | {"content": content}}

    def _render(self, message: Any) -> bytes:
        try:
            message = self.redactor.value(message)
            body = encode(message)
            width = MAX_MESSAGE_BYTES // 4
            while len(body) > MAX_MESSAGE_BYTES:
                body = encode(_shortened(message, width) if width else CUT_MARK)
                width //= 8
        except RecursionError:
            return encode(CUT_MARK)
        return body

    def _render_line_end(self) -> bytes:
        progress, usage = self._progress, self._progress.usage
        tokens = {
            "inputTokens": usage.input_tokens,
            "outputTokens": usage.output_tokens,
            "totalTokens": usage.total_tokens,
        }
        fields = self._origin | {
            "turnId": f"{progress.session_id}-{progress.turns_started}" if progress.turns_started else None,
            "usage": None if usage == Usage() else tokens,
            "workspacePath": progress.workspace_path,
            "sessionId": progress.session_id,
            "executorPid": None if progress.executor_pid is None else str(progress.executor_pid),
        }
        return encode(fields)[1:]

    def _summarize(self, kind: str, message: Any) -> None:
        if kind == "turn_started":
            self.note(turns_started=self._progress.turns_started + 1)
            self._noise_events = 0
        elif kind == "turn_completed":
            self.note(turn_count=self._progress.turn_count + 1)
        if kind in NOISE:
            self._log_noise(kind, str(message))
        elif kind == "hook_execution":
            self._log(kind, _describe_hook(message, self.one_line), named=False)
            self._activity.show(f"{dig(message, 'hookName')} hook {dig(message, 'status')}")
        else:
            title = text_at(message, "request", "toolCall", "title")
            reason = text_at(message, "reason") if kind.startswith("approval_") else ""
            detail = f"{title} ({reason})" if reason else text_at(message) or text_at(message, "error")
            if not text_at(message, "answeredBy"):  # The Coordinator logs those, with the person's name.
                self._log(kind, "" if kind in ("workspace_prepared", "session_started") else detail)
            if title:
                self._activity.show(title)
            elif kind not in QUIET and not (kind == "turn_completed" and self._activity.streaming):
                self._activity.show(detail or kind.replace("_", " "))

    def _log(self, kind: str, detail: str, *, named: bool = True) -> None:
        text = f"{kind} {self.one_line(detail, EVENT_WIDTH)}".rstrip() if named else detail
        self._events.append(Event(now_ms(), kind, f"{self._issue.identifier} {text}", self._issue.id))

    def _log_noise(self, kind: str, text: str) -> None:
        """Lines that come together make one event, and a chatty bridge cannot crowd out the others' events."""
        if self._noise_events > NOISE_EVENTS_A_TURN or ROUTINE_STDERR.match(text):
            return
        if self._events and (last := self._events[-1]).type == kind:
            if len(last.message) < EVENT_WIDTH:
                self._events[-1] = replace(last, message=f"{last.message} | {self.one_line(text, EVENT_WIDTH)}")
            return
        self._noise_events += 1
        self._log(kind, text if self._noise_events <= NOISE_EVENTS_A_TURN else "(the rest is only in the trace)")


def _describe_hook(hook: Any, one_line: Callable[[str, int], str]) -> str:
    def quoted(key: str) -> str:
        return encode(one_line(text_at(hook, key), EVENT_WIDTH)).decode()

    words = [f"{dig(hook, 'hookName')} hook {dig(hook, 'status')} command={quoted('command')}"]
    if dig(hook, "exitCode") is not None:
        words.append(f"exit_code={hook['exitCode']}")
    return " ".join(words + [f"{key}={quoted(key)}" for key in ("error", "output") if dig(hook, key)])


def _shortened(value: Any, width: int) -> Any:
    """The same shape, with no text or list longer than `width`."""
    if isinstance(value, str):
        return value if len(value) <= width else f"{value[:width]}\n{CUT_MARK}"
    if isinstance(value, list):
        return [_shortened(item, width) for item in value[:width]] + [CUT_MARK] * (len(value) > width)
    if isinstance(value, dict):
        return {key: _shortened(item, width) for key, item in value.items()}
    return value
