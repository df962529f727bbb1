"""A trace as the one numbered list of events that `/ws` and the ticket routes give, with only its end in memory."""

from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from lorenz.ledger.traces.items import Item
from lorenz.ledger.traces.pages import follow

Json = dict[str, Any]


class Change(NamedTuple):
    start: int
    events: list[Json]  # They replace the list from `start` on.
    settled: list[Json]  # Those that can no longer change, each given once, in order.
    more: bool


class Listing:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._restart()

    def _restart(self) -> None:
        self._offset = self._settled = self._turns = 0
        self._tail: list[tuple[int, Json]] = []
        self._open: set[int] = set()
        self._turn_starts: dict[int, str | None] = {}

    @property
    def unsettled(self) -> list[Json]:
        return [event for _, event in self._tail]

    def advance(self) -> Change | None:
        """Read on, by a few MiB at most. None if there was nothing to read. Raises OSError."""
        page = follow(self._path, self._offset)
        if page.reset:
            self._restart()
        elif page.end == self._offset:
            return None
        self._offset, before, events = page.end, self._tail, dict(self._tail)
        for item in page.items:
            self._open = self._open | {item.id} if item.open else self._open - {item.id}
            if event := self._event(item):
                events[item.id] = {"timestamp": item.at} | event
        tail = sorted(events.items(), key=lambda pair: (pair[1]["timestamp"] or "", pair[0]))
        same = next((n for n, (old, new) in enumerate(zip(before, tail, strict=False)) if old != new), len(before))
        settled = next((n for n, (offset, _) in enumerate(tail) if offset in self._open), len(tail))
        listed = [event for _, event in tail]
        change = Change(self._settled + same, listed[same:], listed[:settled], page.more)
        self._tail, self._settled = tail[settled:], self._settled + settled
        return change

    def _event(self, item: Item) -> Json | None:
        origin = {"runId": item.run, "slot": item.slot}
        match item.kind:
            case "message" | "thought":
                return {"kind": item.kind, "text": item.text, **origin}
            case "tool":
                return {
                    "kind": "tool_call",
                    "toolName": item.title or item.tool or "unknown",
                    "input": {} if item.input is None else item.input,
                    "output": item.output if item.output is not None else item.text or None,
                    "isError": item.status == "failed",
                    "durationMs": _between(item.at, item.ended_at),
                    "nestedEvents": [],
                    **origin,
                }
            case "turn":
                self._turns += 1
                self._turn_starts[item.slot] = item.at
                return {"kind": "turn_started", "turnIndex": self._turns, **origin}
            case "turn_end" if item.status == "completed":
                duration = _between(self._turn_starts.pop(item.slot, None), item.at)
                return {"kind": "turn_completed", "usage": item.usage, "durationMs": duration, **origin}
            case "turn_end":
                return {"kind": "turn_failed", "text": item.text or f"Turn {item.status}", **origin}
            case "hook":
                status = "started" if item.status == "in_progress" else item.status
                text = f"{item.title} hook {status}: {item.input}\n{item.text}".strip()
                return {"kind": "notification", "text": text, **origin}
            case "steering":
                return {"kind": "notification", "text": f"Message to the agent: {item.text}", **origin}
            case "unknown":
                return {"kind": "unknown", "raw": item.output}
        return None


def _between(start: str | None, end: str | None) -> int | None:
    with suppress(ValueError, TypeError):
        return (datetime.fromisoformat(end or "") - datetime.fromisoformat(start or "")) // timedelta(milliseconds=1)
    return None
