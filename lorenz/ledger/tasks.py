"""The ledger's tasks."""

import sqlite3
from collections.abc import Iterator

import msgspec

from lorenz.model.task import Task

_decode = msgspec.json.Decoder(Task).decode


def save(db: sqlite3.Connection, task: Task) -> None:
    row = task.issue.id, task.issue.identifier, None if task.is_open else task.since, msgspec.json.encode(task).decode()
    db.execute("REPLACE INTO tasks VALUES (?, ?, ?, ?)", row)


def forget_finished(db: sqlite3.Connection, before: int) -> None:
    db.execute("DELETE FROM tasks WHERE finished_at < ?", [before])


def open_tasks(db: sqlite3.Connection) -> Iterator[Task]:
    return _select(db, "finished_at IS NULL")


def finished_since(db: sqlite3.Connection, since: int) -> Iterator[Task]:
    return _select(db, "finished_at >= ?", since)


def task_by_id(db: sqlite3.Connection, issue_id: str) -> Task | None:
    return next(_select(db, "issue_id = ?", issue_id), None)


def task_by_name(db: sqlite3.Connection, name: str) -> Task | None:
    """An id, or an identifier in any letter case."""
    return task_by_id(db, name) or next(_select(db, "identifier = ? LIMIT 1", name), None)


def _select(db: sqlite3.Connection, condition: str, *values: object) -> Iterator[Task]:
    return (_decode(body) for (body,) in db.execute(f"SELECT body FROM tasks WHERE {condition}", values))
