"""Deleting the history and the traces that are past `retention`."""

import shutil
import sqlite3
from collections.abc import Callable
from contextlib import suppress

from lorenz.coordinator.state import State
from lorenz.coordinator.storage.store import Store
from lorenz.ledger.traces.folders import ProjectTraces
from lorenz.model.messages import Notice
from lorenz.model.time import DAY_MS


def prune(store: Store, state: State, traces: ProjectTraces, now: int) -> tuple[Callable[[], Notice | None], bool]:
    """Prunes the ledger. Returns the slow rest of the work, and whether the ledger has more to prune."""
    retention = state.workflow.retention
    # Only the history says which issues have traces.
    traces_before = now - min(retention.trace_days, retention.history_days or retention.trace_days) * DAY_MS
    traces_before = max(traces_before, 0)
    expired: set[str] = set()
    has_more = False
    with suppress(sqlite3.Error):  # The next write reports it.
        if retention.trace_days:
            expired = {*store.issues_run_before(traces_before)} - state.tracked_issues().keys()
        has_more = store.prune(max(now - retention.history_days * DAY_MS, 0) if retention.history_days else 0)

    def remove_traces() -> Notice | None:
        notice = None
        for folder in filter(None, map(traces.owned, expired)):
            try:
                if folder.trace.stat().st_mtime * 1000 < traces_before:
                    shutil.rmtree(folder.path)
            except FileNotFoundError:
                pass  # An earlier pass has removed it.
            except OSError as error:
                cause = f"{folder.path} is past retention.trace_days, but could not be removed: {error}"
                notice = Notice("trace_cleanup_failed", f"{cause}. Check its permissions")
        return notice

    return remove_traces, has_more
