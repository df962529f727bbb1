"""Keeps a tracker's push feed open."""

import threading
import time
from collections.abc import Callable

from actors.wire import Message
from lorenz.model.messages import Notice, TrackerChanged
from lorenz.tracker.connection import Connection, describe

FIRST_PAUSE_SECONDS = 0.5
LONGEST_PAUSE_SECONDS = 60.0
MAX_NAMED = 100  # A checkout can touch a whole board. The rest are read in their turn.


class Feed:
    """Each opening reports a change, so the poll that follows finds whatever happened while the feed was shut."""

    def __init__(self, connection: Connection, send: Callable[[Message], None]) -> None:
        self.connection = connection
        self._send = send
        self._open = False
        self._stop = threading.Event()
        threading.Thread(target=self._run, name="tracker-feed", daemon=True).start()

    def stop(self) -> None:
        self._stop.set()

    def _run(self) -> None:
        pause = FIRST_PAUSE_SECONDS
        while True:
            self._open, began = False, time.monotonic()
            try:
                self.connection.client().watch(self._changed, self._stop)
                cause = "the feed ended"
            except NotImplementedError:
                return
            except BaseException as error:
                cause = describe(error)
            if self._stop.is_set():
                return
            if time.monotonic() - began > LONGEST_PAUSE_SECONDS:
                pause = FIRST_PAUSE_SECONDS
            self._send(Notice("tracker_watch_error", cause))
            if self._stop.wait(pause):
                return
            pause = min(pause * 2, LONGEST_PAUSE_SECONDS)

    def _changed(self, *issue_ids: str) -> None:
        if self._stop.is_set():
            return
        if not self._open:
            self._open = True
            self._send(Notice("tracker_watch_started", self.connection.settings.provider))
        self._send(TrackerChanged(tuple(map(str, issue_ids[:MAX_NAMED]))))
