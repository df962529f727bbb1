"""The ledger's conversations."""

import sqlite3
from collections.abc import Iterable

import msgspec

from lorenz.model.conversation import Entry
from lorenz.model.task import Task

_decode = msgspec.json.Decoder(Entry).decode


def save(db: sqlite3.Connection, entries: Iterable[Entry]) -> None:
    rows = ((entry.issue_id, msgspec.json.encode(entry).decode()) for entry in entries)
    db.executemany("INSERT INTO entries VALUES (NULL, ?, ?)", rows)


def forget_finished(db: sqlite3.Connection, before: int) -> None:
    """Call it before the tasks are forgotten."""
    db.execute("DELETE FROM entries WHERE issue_id IN (SELECT issue_id FROM tasks WHERE finished_at < ?)", [before])


def entries_of(db: sqlite3.Connection, task: Task) -> list[Entry]:
    """Oldest first, without those of an earlier card that had the same id."""
    rows = db.execute("SELECT body FROM entries WHERE issue_id = ? ORDER BY number", [task.issue.id])
    return [entry for (body,) in rows if (entry := _decode(body)).generation == task.generation]
