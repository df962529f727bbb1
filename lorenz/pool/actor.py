"""The Pool's actor. It calls `step` for each message, carries out the effects, and sleeps until something is due."""

import threading
from functools import partial
from pathlib import Path

from actors.actor import Actor
from actors.link import Link
from actors.wire import Letter, Tick
from lorenz.model.messages import COORDINATOR, Notice
from lorenz.model.time import now_ms
from lorenz.pool.calls import carry_out
from lorenz.pool.state import Call, Saved, Send, restore
from lorenz.pool.step import step
from lorenz.pool.store import Store

MAX_SLEEP_MS = 60_000  # A timer stands still while the machine sleeps, and the wall clock does not.


class WorkerPool(Actor):
    """Holds the pool's state, and does the I/O that `step` cannot: its file, the drivers and the messages."""

    def __init__(self, link: Link, state_folder: Path) -> None:
        super().__init__(link)
        self._folder, self._store = state_folder, Store(state_folder)
        self._state = restore(self._store.saved)
        self._alarm: threading.Timer | None = None
        self._can_write = True

    def on_start(self) -> None:
        if self._store.error:
            self.link.send(COORDINATOR, Notice("worker_pool_hydrate_failed", self._store.error))

    def receive(self, letter: Letter) -> None:
        planned = self._state.wake_at
        self._state, effects = step(self._state, letter.message, now_ms())
        for effect in effects:
            match effect:
                case Saved():
                    self._write(effect)
                case Send():
                    self.link.send(effect.to, effect.message)
                case Call():
                    self.in_background(partial(carry_out, effect, self._store.owner, self._folder))
        if self._state.wake_at != planned or isinstance(letter.message, Tick):
            self._set_alarm()

    def _set_alarm(self) -> None:
        if self._alarm:
            self._alarm.cancel()
        if (at := self._state.wake_at) is not None:
            self._alarm = threading.Timer(min(at - self._state.clock, MAX_SLEEP_MS) / 1000, self.post, [Tick()])
            self._alarm.daemon = True
            self._alarm.start()

    def _write(self, saved: Saved) -> None:
        """A failed write is reported but stops nothing, since machines can be found again by their labels."""
        try:
            self._store.write(saved)
            self._can_write = True
        except OSError as error:
            if self._can_write:
                self.link.send(COORDINATOR, Notice("worker_pool_ledger_write_failed", f"{self._store.path}: {error}"))
            self._can_write = False
