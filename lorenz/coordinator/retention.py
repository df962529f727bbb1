"""Letting go of old history and traces."""

import shutil
import sqlite3
from collections.abc import Callable
from contextlib import suppress

from lorenz.coordinator.budgets import DAY_MS
from lorenz.coordinator.state import State
from lorenz.coordinator.store import Store
from lorenz.model.traces import trace_path


def prune(store: Store, state: State, trace_dir: str, now: int) -> Callable[[], None]:
    """Prunes the ledger, and returns the slow rest of the work."""
    retention = state.workflow.retention
    # Workflows share the trace folder, and only the history says which traces are this one's.
    traces_before = now - min(retention.trace_days, retention.history_days or retention.trace_days) * DAY_MS
    traces_before = max(traces_before, 0)
    expired: set[str] = set()
    with suppress(sqlite3.Error):  # The next write reports it.
        if retention.trace_days:
            expired = {*store.issues_run_before(traces_before)} - {run.issue.id for run in state.books.runs.values()}
        store.prune(max(now - retention.history_days * DAY_MS, 0) if retention.history_days else 0)

    def remove_traces() -> None:
        for path in (trace_path(trace_dir, issue_id) for issue_id in expired):
            with suppress(OSError):
                if path.stat().st_mtime * 1000 < traces_before:
                    shutil.rmtree(path.parent)

    return remove_traces
