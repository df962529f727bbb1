"""Recording a run: every line goes to the trace, a summary to the daemon, and notable lines to the event log."""

import re
import sys
import threading
from collections import Counter, deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from lorenz.model.issue import Issue
from lorenz.model.json_values import dig, text_at
from lorenz.model.runs import Event, Progress, Usage
from lorenz.model.text import both_ends
from lorenz.model.time import now_ms
from lorenz.session.acp.updates import ROUTINE_STDERR, TEXT_CHUNKS, Activity
from lorenz.session.acp.wire import encode
from lorenz.session.streams import Streams
from lorenz.session.trace_writer import TraceWriter
from lorenz.workflow.redaction import Redactor

MAX_RATE_LIMITS_BYTES = 4096
ACTIVITY_WIDTH = 140
EVENT_WIDTH = 1000
MAX_WAITING_EVENTS = 500
NOISE = ("stderr", "malformed")
NOISE_EVENTS_A_TURN = 20
QUIET = (*NOISE, "agent_warning", "approval_auto_approved", "fs_write")  # They don't replace what the agent is doing.
QUIET_EVENTS_A_RUN = 1000  # Of each type.
STREAM_ENDS = ("turn_completed", "turn_failed", "turn_cancelled", "process_exit")
_CALL = ("request", "toolCall")
_JUDGED = ((*_CALL, "title"), (*_CALL, "rawInput", "command"), (*_CALL, "rawInput", "cmd"), ("reason",))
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
        self._streams = Streams(redactor)
        self._on_change = on_change
        self._lock = threading.RLock()
        self._progress = Progress()  # Without the `last_*` fields, which change too often.
        self._summary: Progress | None = None  # With them. None: it is out of date.
        self._activity = Activity()
        self._last_kind: str | None = None
        self._last_at: int | None = None
        self._trace = TraceWriter(trace, redactor.text, self._log)
        self._trace.set_origin(self._origin_now())
        self._changed = self._important = False
        self._events: deque[Event] = deque(maxlen=MAX_WAITING_EVENTS)
        self._noise_events = 0
        self._logged: Counter[str] = Counter()
        self._warnings: set[str] = set()

    @property
    def progress(self) -> Progress:
        with self._lock:
            if self._summary is None:
                doing = self.one_line(self._activity.text, ACTIVITY_WIDTH, keep_end=bool(self._activity.streaming))
                self._summary = replace(
                    self._progress, last_event=self._last_kind, last_message=doing or None, last_event_at=self._last_at
                )
            return self._summary

    def take_events(self) -> list[Event]:
        with self._lock:
            events = list(self._events)
            self._events.clear()
            return events

    def record(self, kind: str, message: Any) -> None:
        self.add(kind, message)
        self.flush()

    def workspace_prepared(self, path: str) -> None:
        self.set_progress(workspace_path=path)
        self.record("workspace_prepared", f"workspace prepared at {path}")

    def warn(self, text: str | None) -> None:
        """Record a warning, unless this run has had the same one."""
        if text and text not in self._warnings:
            self._warnings.add(text)
            self.record("agent_warning", text)

    def add(self, kind: str, message: Any) -> None:
        """`record`, but the write and the notice wait for `flush`, so that a burst costs one of each."""
        with self._lock:
            self._last_kind, self._last_at, self._changed, self._summary = kind, now_ms(), True, None
            if kind == "session_notification":
                for params in self._streams.pass_on(message):
                    self._add_update(params)
                return
            if kind in STREAM_ENDS:
                self._end_streams()
            self._summarize(kind, message)
            if kind in NOISE:
                self._trace.add_noise(kind, str(message))
            else:
                self._trace.add(kind, self._redacted(kind, message))

    def flush(self) -> None:
        with self._lock:
            self._trace.flush()
            changed, important = self._changed, self._important
            self._changed = self._important = False
        if changed:
            self._on_change(important)

    def set_progress(self, **facts: Any) -> None:
        """Set fields of `Progress`. The next `flush` announces them."""
        with self._lock:
            if (progress := replace(self._progress, **facts)) != self._progress:
                self._progress, self._summary = progress, None
                self._trace.set_origin(self._origin_now())
                self._changed = self._important = True

    def count_tool_call(self) -> None:
        with self._lock:
            self._progress = replace(self._progress, tool_call_count=self._progress.tool_call_count + 1)
            self._summary = None

    def set_rate_limits(self, limits: dict[str, Any]) -> None:
        if len(encode(limits)) <= MAX_RATE_LIMITS_BYTES:
            self.set_progress(rate_limits=self.redactor.value(limits))

    def one_line(self, text: str, width: int, *, keep_end: bool = False) -> str:
        """Redacted before it is cut, so that no half of a secret shows, and safe to print on a terminal."""
        text = " ".join(self.redactor.text(_TERMINAL_CODES.sub("", text)).split())
        if len(text) <= width:
            return text
        return f"…{text[1 - width :]}" if keep_end else f"{text[: width - 1]}…"

    def close(self) -> None:
        """Write what was held back, and release the file. A later line opens it again."""
        with self._lock:
            self._end_streams()
            self._summary = None
            self._trace.close()

    def _add_update(self, params: Any) -> None:
        """Its streamed text has been through `Streams`."""
        redacted = self.redactor.value(params)
        # The summary joins the chunks, and the patterns of a redactor see more in the whole.
        is_chunk = dig(params, "update", "sessionUpdate") in TEXT_CHUNKS
        self._activity.observe(dig(params if is_chunk else redacted, "update"))
        self._trace.add_update(redacted)

    def _end_streams(self) -> None:
        for params in self._streams.end():
            if self._activity.streaming == (params["update"]["sessionUpdate"], params["update"].get("messageId")):
                self._add_update(params)
            else:  # The last letters of something earlier are not what the agent is doing.
                self._trace.add_update(self.redactor.value(params))
        self._trace.add_last_words()

    def _redacted(self, kind: str, message: Any) -> Any:
        """A pattern would hide code from whoever judges a request, as in `TOKEN="$(any command)" git push`."""
        redacted = self.redactor.value(message)
        for *path, key in _JUDGED if kind.startswith("approval_") else ():
            original, copy = dig(message, *path, key), dig(redacted, *path)
            if copy and isinstance(original, str):
                copy[key] = self.redactor.exact(original)
            elif copy and isinstance(original, list):
                copy[key] = [self.redactor.exact(str(word)) for word in original]
        return redacted

    def _origin_now(self) -> dict[str, Any]:
        progress, usage = self._progress, self._progress.usage
        tokens = {
            "inputTokens": usage.input_tokens,
            "outputTokens": usage.output_tokens,
            "totalTokens": usage.total_tokens,
        }
        return self._origin | {
            "turnId": f"{progress.session_id}-{progress.turns_started}" if progress.turns_started else None,
            "usage": None if usage == Usage() else tokens,
            "workspacePath": progress.workspace_path,
            "sessionId": progress.session_id,
            "executorPid": None if progress.executor_pid is None else str(progress.executor_pid),
        }

    def _summarize(self, kind: str, message: Any) -> None:
        if kind == "turn_started":
            self.set_progress(turns_started=self._progress.turns_started + 1)
            self._noise_events = 0
        elif kind == "turn_completed":
            self.set_progress(turn_count=self._progress.turn_count + 1)
        if kind in NOISE:
            self._log_noise(kind, str(message))
        elif kind == "hook_execution":
            self._log(kind, _describe_hook(message, self._event_text), named=False)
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
        self._logged[kind] += 1
        if kind in QUIET and self._logged[kind] >= QUIET_EVENTS_A_RUN:
            if self._logged[kind] > QUIET_EVENTS_A_RUN:
                return
            detail = "(the rest is only in the trace)"
        text = f"{kind} {self._event_text(detail)}".rstrip() if named else detail
        self._events.append(Event(now_ms(), kind, f"{self._issue.identifier} {text}", self._issue.id))

    def _event_text(self, text: str) -> str:
        return both_ends(self.one_line(text, sys.maxsize), EVENT_WIDTH)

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


def _describe_hook(hook: Any, event_text: Callable[[str], str]) -> str:
    def quoted(key: str) -> str:
        return encode(event_text(text_at(hook, key))).decode()

    words = [f"{dig(hook, 'hookName')} hook {dig(hook, 'status')} command={quoted('command')}"]
    if dig(hook, "exitCode") is not None:
        words.append(f"exit_code={hook['exitCode']}")
    return " ".join(words + [f"{key}={quoted(key)}" for key in ("error", "output") if dig(hook, key)])
