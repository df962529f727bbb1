"""Writing the ledger: one transaction for each step that changes the durable state or adds to history."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec

from lorenz.coordinator.draft import RECENT_EVENTS
from lorenz.coordinator.records.durable import DurableState
from lorenz.coordinator.storage.upgrade import make_tasks
from lorenz.ledger import conversations, landings, schema, search, tasks
from lorenz.model.conversation import Entry
from lorenz.model.runs import Event, RunRecord
from lorenz.model.settings import Workflow
from lorenz.model.task import Task

TOTALS, TASKS = "totals", "tasks"
MAX_EVENTS = 1_000_000
PRUNED_AT_ONCE = 1000  # Each leaves the totals and the search index too, while the inbox waits.


class Store:
    """The Coordinator's connection to the ledger. It writes only the rows that differ from the last commit."""

    def __init__(self, path: Path) -> None:
        self._db = schema.open_for_writing(path)
        self._path, self._identity = path, _identity(path)
        self._saved = DurableState()

    def restore(self) -> DurableState:
        tables: dict[str, Any] = {}
        for section, key, body in self._db.execute("SELECT section, key, body FROM state ORDER BY length(key), key"):
            tables.setdefault(section, {})[key] = msgspec.Raw(body)
        tables[TOTALS] = tables.get(TOTALS, {}).get("", {})
        self._saved = msgspec.json.decode(msgspec.json.encode(tables), type=DurableState)
        self._saved.tasks = {task.issue.id: task for task in tasks.open_tasks(self._db)}
        return self._saved

    def recall(self, issue_ids: Iterable[str]) -> tuple[Task, ...]:
        return tuple(filter(None, (tasks.task_by_id(self._db, issue_id) for issue_id in sorted(issue_ids))))

    def close(self) -> None:
        self._db.close()

    def recent_events(self) -> tuple[Event, ...]:
        query = "SELECT at, type, message, issue_id FROM events ORDER BY number DESC LIMIT ?"
        return tuple(Event(*row) for row in self._db.execute(query, [RECENT_EVENTS]))

    def commit(
        self, durable: DurableState, runs: Sequence[RunRecord], events: Sequence[Event], entries: Sequence[Entry] = ()
    ) -> bool:
        """All or nothing. False: there was nothing to write."""
        if durable == self._saved and not (runs or events or entries):
            return False
        if _identity(self._path) != self._identity:
            raise sqlite3.OperationalError("it was deleted or replaced under the daemon; put it back, or restart")
        changes = list(_changes(self._saved, durable))
        # Waiting for the disk is for claims and results. A power cut may cost the last few events.
        self._db.execute(f"PRAGMA synchronous = {'FULL' if runs or durable.totals != self._saved.totals else 'NORMAL'}")
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            landed = [row for _, _, row in changes if isinstance(row, Task) and landings.is_new(self._db, row)]
            for section, key, row in changes:
                if isinstance(row, Task):
                    tasks.save(self._db, row)
                elif section == TASKS:
                    pass  # A finished task only leaves memory.
                elif row is None:
                    self._db.execute("DELETE FROM state WHERE section = ? AND key = ?", (section, key))
                else:
                    self._db.execute("REPLACE INTO state VALUES (?, ?, ?)", (section, key, _json(row)))
            # REPLACE would leave a run that is recorded again in the running totals twice.
            self._db.executemany("DELETE FROM runs WHERE id = ?", ([run.id] for run in runs))
            self._db.executemany(f"INSERT INTO runs VALUES ({', '.join('?' * 14)})", map(_run_row, runs))
            self._db.executemany("INSERT INTO events VALUES (NULL, ?, ?, ?, ?)", map(msgspec.structs.astuple, events))
            conversations.save(self._db, entries)
            landings.count_late_runs(self._db, runs)
            for task in landed:
                landings.record(self._db, task)
            if runs:
                search.index_new_texts(self._db)
        self._saved = durable
        return True

    def prune(self, before: int) -> bool:
        """Forget the oldest of what is from before then. True: some is left, for another call."""
        expiry, before = before, min([before, *self._ends_of_batches()])
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            self._db.execute("DELETE FROM runs WHERE ended_at < ?", [before])
            conversations.forget_finished(self._db, before)
            tasks.forget_finished(self._db, before)
            landings.forget(self._db, before)
            self._db.execute("DELETE FROM events WHERE at < ?", [before])
            self._db.execute("DELETE FROM events WHERE number <= (SELECT max(number) FROM events) - ?", [MAX_EVENTS])
        return before < expiry

    def issues_run_before(self, before: int) -> list[str]:
        """The issues whose last run ended before then."""
        query = "SELECT issue_id FROM runs GROUP BY issue_id HAVING max(ended_at) < ?"
        return [issue_id for (issue_id,) in self._db.execute(query, [before])]

    def _ends_of_batches(self) -> Iterator[int]:
        """The time before which there are PRUNED_AT_ONCE runs, and the same for finished tasks."""
        for table, time in (("runs", "ended_at"), ("tasks", "finished_at")):
            query = f"SELECT {time} + 1 FROM {table} WHERE {time} IS NOT NULL ORDER BY {time} LIMIT 1 OFFSET ?"
            yield from (end for (end,) in self._db.execute(query, [PRUNED_AT_ONCE - 1]).fetchall())


def prepare_state(path: Path, workflow: Workflow, project: str) -> None:
    """Upgrade and read the ledger at the daemon's start. A bad row then stops that, and crashes no Coordinator."""
    try:
        with closing(schema.open_for_writing(path)) as db:
            make_tasks(db, workflow, project)
            search.prepare_index(db)
        with closing(Store(path)) as store:
            store.restore()
    except (sqlite3.Error, ValueError, KeyError) as error:
        raise schema.explain(path, error) from None


def _identity(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except OSError:
        return None


def _changes(old: DurableState, new: DurableState) -> Iterator[tuple[str, str, object]]:
    if old.totals != new.totals:
        yield TOTALS, "", new.totals
    for section in DurableState.__struct_fields__:
        before, after = getattr(old, section), getattr(new, section)
        if section != TOTALS and before != after:
            yield from ((section, key, None) for key in before.keys() - after.keys())
            yield from ((section, key, row) for key, row in after.items() if before.get(key) != row)


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _run_row(run: RunRecord) -> tuple[object, ...]:
    assert run.ending
    return (
        int(run.id.removeprefix("run-")),
        run.id,
        run.issue_id,
        run.issue_identifier,
        run.agent_kind,
        run.ending.outcome,
        run.retry_attempt,
        run.started_at,
        run.ending.at,
        *msgspec.structs.astuple(run.progress.usage),
        _json(run),
    )
