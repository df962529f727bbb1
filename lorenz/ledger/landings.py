"""The ledger's landings: what it took to land each issue. A task forgets its landing when it is reopened.

A landing counts every run of its issue that started between `counted_from` and `landed_at`, whatever its role, slot or
outcome.
"""

import sqlite3
from collections.abc import Iterable
from typing import NamedTuple

from lorenz.ledger import tasks
from lorenz.model.runs import RunRecord
from lorenz.model.task import Task

UNPRICED = "(total_tokens > 0 AND cost_usd IS NULL)"  # Of a run that spent something, and did not say what it cost.


class Landing(NamedTuple):
    issue_id: str
    issue_identifier: str
    issue_title: str
    agent_kind: str  # Of the slot that landed.
    branch: str
    commit_id: str | None  # None: it changed no file.
    landed_at: int
    rounds: int
    started_at: int | None = None  # Of its first run. None: no run is on record.
    runs: int = 0
    total_tokens: int = 0
    cost_usd: float | None = None
    unpriced_runs: int = 0


def is_new(db: sqlite3.Connection, task: Task) -> bool:
    """Whether the task has a landing that the ledger's copy of it lacks. Ask before saving it."""
    if task.landed is None:
        return False
    saved = tasks.task_by_id(db, task.issue.id)
    return saved is None or saved.landed != task.landed


def record(db: sqlite3.Connection, task: Task) -> None:
    """Call it once the runs and events of the same step are written."""
    assert task.landed
    issue, landed = task.issue, task.landed
    landed_at, counted_from = _span(db, task)
    earlier = "SELECT coalesce(max(rounds_so_far), 0) FROM landings WHERE issue_id = ? AND generation = ?"
    (earlier_rounds,) = db.execute(earlier, [issue.id, task.generation]).fetchone()
    row = {
        "issue_id": issue.id,
        "issue_identifier": issue.identifier,
        "issue_title": issue.title,
        "generation": task.generation,
        "agent_kind": task.slot(landed.slot).agent_kind or _latest_author(db, issue.id, landed.slot),
        "branch": landed.branch,
        "commit_id": None if landed.is_empty else landed.commit,
        "counted_from": counted_from,
        "landed_at": landed_at,
        "rounds": max(task.rounds - earlier_rounds, 0),
        "rounds_so_far": task.rounds,
    }
    added = db.execute(f"INSERT INTO landings ({', '.join(row)}) VALUES (:{', :'.join(row)})", row)
    _count_runs(db, "number = ?", added.lastrowid)


def count_late_runs(db: sqlite3.Connection, ended: Iterable[RunRecord]) -> None:
    """A run may end after its issue has landed, as a reviewer's does that the landing stopped."""
    for run in ended:
        _count_runs(db, "issue_id = ? AND ? BETWEEN counted_from AND landed_at", run.issue_id, run.started_at)


def forget(db: sqlite3.Connection, before: int) -> None:
    """An issue that still has a task keeps its latest, since its next landing counts from there."""
    db.execute(
        """DELETE FROM landings WHERE landed_at < ? AND number NOT IN (
            SELECT max(number) FROM landings WHERE issue_id IN (SELECT issue_id FROM tasks) GROUP BY issue_id)""",
        [before],
    )


def _latest_author(db: sqlite3.Connection, issue_id: str, slot: int) -> str:
    """For a branch that landed with no hand-off, whose slot names no agent."""
    query = """SELECT agent_kind FROM runs WHERE issue_id = ? AND json_extract(body, '$.slot_index') = ?
        AND json_extract(body, '$.role') IS NOT 'reviewer' ORDER BY number DESC LIMIT 1"""
    found = db.execute(query, [issue_id, slot]).fetchone()
    return str(found[0]) if found else ""


def _span(db: sqlite3.Connection, task: Task) -> tuple[int, int]:
    """When it landed, and from when its runs count: after its last landing, or since it replaced a deleted card."""

    def latest(query: str, *values: object) -> int:
        (at,) = db.execute(query, [task.issue.id, *values]).fetchone()
        return -1 if at is None else int(at)

    event = "SELECT max(at) FROM events WHERE issue_id = ? AND type = ?"
    landed_at = latest(event, "issue_landed")
    recorded = latest("SELECT max(landed_at) FROM landings WHERE issue_id = ?")
    if landed_at <= recorded:  # Its event was dropped while the ledger could not be written.
        landed_at = task.since
    logged = latest(f"{event} AND at < ?", "issue_landed", landed_at)  # Also one from before this table.
    return landed_at, max(recorded + 1, logged + 1, latest(event, "issue_replaced"))


def _count_runs(db: sqlite3.Connection, condition: str, *values: object) -> None:
    db.execute(
        f"""UPDATE landings SET (started_at, runs, total_tokens, cost_usd, unpriced_runs) = (
            SELECT min(run.started_at), count(*), total(run.total_tokens), sum(run.cost_usd), total({UNPRICED})
            FROM runs AS run
            WHERE run.issue_id = landings.issue_id AND run.started_at BETWEEN counted_from AND landed_at
        ) WHERE {condition}""",
        values,
    )
