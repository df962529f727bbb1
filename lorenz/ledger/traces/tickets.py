"""One line about each trace in a folder. Each byte of a file is read once."""

import os
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from lorenz.ledger.traces.fold import TURN_ENDS, text_in
from lorenz.ledger.traces.lines import parse, read_lines


@dataclass
class Ticket:
    issue_id: str
    identifier: str
    started_at: str | None = None
    turns: int = 0
    last_turns: dict[str, str] = field(default_factory=dict)  # Slot -> the type of its latest line about a turn.
    offset: int = 0
    version: tuple[int, int, int] = (0, 0, 0)  # Modification time, size, inode.

    def as_json(self) -> dict[str, Any]:
        latest = set(self.last_turns.values())
        status = "running" if "turn_started" in latest else "failed" if latest - {"turn_completed"} else "completed"
        return {
            "issueId": self.issue_id,
            "identifier": self.identifier,
            "turnCount": self.turns,
            "status": status if latest else "idle",
        } | ({"startedAt": self.started_at} if self.started_at else {})

    def read(self, line: Any) -> None:
        self.issue_id = text_in(line, "issueId") or self.issue_id
        self.identifier = text_in(line, "issueIdentifier") or self.identifier
        self.started_at = self.started_at or text_in(line, "timestamp") or None
        if (kind := text_in(line, "type")) in ("turn_started", *TURN_ENDS):
            self.turns += kind == "turn_started"
            self.last_turns[str(line.get("slot", 0))] = kind


class Tickets:
    """Thread-safe."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._known: dict[str, Ticket] = {}
        self._lock = threading.Lock()

    def scan(self) -> dict[tuple[str, object], dict[str, Any]]:
        """The latest to change come first. A key is the issue's id, and something that changes with its file."""
        with self._lock:
            found = {}
            for name in os.listdir(self._folder) if os.path.isdir(self._folder) else ():
                with suppress(OSError):
                    found[name] = self._refresh(name)
            self._known = found
            tickets = sorted(found.values(), key=lambda ticket: ticket.version, reverse=True)
            return {(ticket.issue_id, ticket.version): ticket.as_json() for ticket in tickets}

    def _refresh(self, name: str) -> Ticket:
        path = os.path.join(self._folder, name, "trace.jsonl")
        status, ticket = os.stat(path), self._known.get(name)
        version = (status.st_mtime_ns, status.st_size, status.st_ino)
        if ticket is None or status.st_size < ticket.offset or status.st_ino != ticket.version[2]:
            ticket = Ticket(unquote(name), unquote(name))
        if version != ticket.version:
            with open(path, "rb") as file:
                for _, end, line in read_lines(file, ticket.offset):
                    ticket.offset = end
                    if not ticket.started_at or b'"turn_' in line:
                        ticket.read(parse(line))
            ticket.version = version
        return ticket


def first_names(path: Path) -> tuple[str, str] | None:
    """The id and identifier of the issue that a trace is about."""
    with path.open("rb") as file:
        for _, _, text in islice(read_lines(file, 0), 100):
            if issue_id := text_in(line := parse(text), "issueId"):
                return issue_id, text_in(line, "issueIdentifier") or issue_id
    return None
