"""Notices a saved card. It only prompts a poll, which checks every file for itself."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress

import watchfiles

from lorenz.tracker.local.board import Board

STEP_MS = 10  # watchfiles wakes this often, and reports a change one to two steps after it.
CHECK_MS = 200  # How soon a folder is seen to be another one, when no event says so.


def watch(board: Board, changed: Callable[[], None], stop: threading.Event) -> None:
    while not stop.is_set():
        if folder := _identity(board.path):
            with suppress(FileNotFoundError):
                _watch_folder(board, folder, changed, stop)
        else:
            changed()
            while not stop.wait(2 * STEP_MS / 1000) and not _identity(board.path):
                pass
            changed()


def _watch_folder(board: Board, folder: tuple[int, int], changed: Callable[[], None], stop: threading.Event) -> None:
    """Returns when the board's path no longer leads to the folder that is being watched."""
    path = os.path.realpath(board.path)
    batches = watchfiles.watch(
        path,
        watch_filter=None,
        recursive=False,
        step=STEP_MS,
        debounce=5 * STEP_MS,
        rust_timeout=CHECK_MS,
        yield_on_timeout=True,
        stop_event=stop,
    )
    for number, batch in enumerate(batches):
        # The first batch, even an empty one, is the only sign that the watch is open.
        if number == 0 or any(board.is_card_name(os.path.basename(name)) for _, name in batch):
            changed()
        # A folder made anew can get its forerunner's inode, so an event about the folder itself counts too.
        if _identity(board.path) != folder or any(name == path for _, name in batch):
            return


def _identity(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return None
    return status.st_dev, status.st_ino
