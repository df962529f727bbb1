"""Keeps polls cheap on a large board, most of whose cards are finished and never change."""

import threading
import time
from collections.abc import Collection, Sequence

from lorenz.sdk import Listing
from lorenz.tracker.local.board import Board

SHARE_OF_TIME = 0.02  # For polls that look at every card. A small board has no other kind.
LONGEST_PAUSE_SECONDS = 20  # Between those, which find the changes that send no event.


class Shortlist:
    """Between full polls, one looks only at the cards that were listed before, or that the watch has named."""

    def __init__(self, board: Board) -> None:
        self._board = board
        self._lock = threading.Lock()
        self._ids: set[str] = set()
        self._states: Sequence[str] = ()
        self._next_full_poll = 0.0
        self._is_watched = False

    def mark_changed(self, ids: Collection[str] | None) -> None:
        """Takes the ids that the watch has named. None: the watch may miss changes, until its next call."""
        with self._lock:
            self._ids.update(ids or ())
            if not self._is_watched:
                self._next_full_poll = 0
            self._is_watched = ids is not None

    def listing(self, states: Sequence[str]) -> Listing:
        with self._lock:
            if self._is_watched and states == self._states and time.monotonic() < self._next_full_poll:
                listing = self._board.listing(states, among=self._ids)
            else:
                began = time.thread_time()
                listing = self._board.listing(states)
                pause = min((time.thread_time() - began) / SHARE_OF_TIME, LONGEST_PAUSE_SECONDS)
                self._states, self._next_full_poll = states, time.monotonic() + pause
            self._ids = {issue.id for issue in listing.issues} | listing.unreadable.keys()
            return listing
