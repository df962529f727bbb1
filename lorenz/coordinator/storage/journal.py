"""Writing what a step decided to the ledger and the event log, before any of its messages is sent."""

import sqlite3
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path

from lorenz.coordinator.effects import AddEntry, Effect, Log, Record
from lorenz.coordinator.records.durable import DurableState
from lorenz.coordinator.state import State
from lorenz.coordinator.storage.store import Store
from lorenz.coordinator.views.snapshot import Storage
from lorenz.ledger.event_log import append_events
from lorenz.model.console import say
from lorenz.model.conversation import Entry
from lorenz.model.runs import Event, RunRecord
from lorenz.model.time import now_ms

RETRY_SECONDS = 2
MAX_UNSAVED_EVENTS = 10_000


class Journal:
    """Writes each step. While the ledger cannot be written it keeps the changes, and writes them when it can."""

    def __init__(self, ledger: Path) -> None:
        self.store = Store(ledger)
        self.storage = Storage(hydrated_at=now_ms())
        self.ledger_error: str | None = None
        self.log_error: str | None = None
        self._ledger = ledger
        self._runs: list[RunRecord] = []
        self._entries: list[Entry] = []
        self._events: deque[Event] = deque(maxlen=MAX_UNSAVED_EVENTS)
        self._retry_at = 0.0

    def write(self, operation: str, state: State, effects: Sequence[Effect]) -> None:
        logs = [effect for effect in effects if isinstance(effect, Log)]
        if not state.options.dry_run:
            self._runs += [effect.run for effect in effects if isinstance(effect, Record)]
            self._entries += [effect.entry for effect in effects if isinstance(effect, AddEntry)]
            self._events += [log.event for log in logs]
            if time.monotonic() >= self._retry_at:
                self._commit(operation, state.durable)
        if lines := [log.event for log in logs if log.to_file]:
            error = append_events(Path(state.workflow.log_file), lines)
            if error and not self.log_error:
                say(f"warning: {error}")
            self.log_error = error

    def _commit(self, operation: str, durable: DurableState) -> None:
        try:
            if self.store.commit(durable, self._runs, self._events, self._entries):
                count = self.storage.transactions_applied + 1
                self.storage = Storage(self.storage.hydrated_at, count, operation, now_ms())
        except sqlite3.Error as error:
            if not self.ledger_error:
                self.ledger_error = f"the ledger {self._ledger} cannot be written: {error}. No run starts until it can"
                say(f"warning: {self.ledger_error}")
            self._retry_at = time.monotonic() + RETRY_SECONDS
        else:
            self.ledger_error = None
            self._runs.clear()
            self._entries.clear()
            self._events.clear()
