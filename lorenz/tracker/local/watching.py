"""Notices a saved card. It only prompts a poll, which checks the files for itself."""

import ctypes
import os
import select
import struct
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from lorenz.tracker.local.board import Board

GATHER_SECONDS = 0.005  # One save is several events.
MISSING_FOLDER_SECONDS = 0.125
CHECK_SECONDS = 1  # How soon a folder is seen to have gone, when no event says so.
FOLDER = ""  # In place of a file name: the folder itself has changed, or events were lost.


def watch(board: Board, changed: Callable[[set[str] | None], None], stop: threading.Event) -> None:
    """`changed` gets the cards' ids, none when a watch has opened, and None when changes may go unseen."""
    while not stop.is_set():
        if folder := _identity(board.path):
            try:
                with suppress(FileNotFoundError):
                    _watch_folder(board, folder, changed, stop)
            finally:
                changed(None)
        else:
            changed(None)
            while not _identity(board.path) and not stop.wait(MISSING_FOLDER_SECONDS):
                pass


def _watch_folder(
    board: Board, folder: tuple[int, int], changed: Callable[[set[str]], None], stop: threading.Event
) -> None:
    """Returns when the board may no longer be in the folders that are being watched."""
    folders = board.finder.folders()
    for number, names in enumerate(batches(list(map(os.path.realpath, folders)), stop)):
        if (ids := board.finder.ids_of_files(names)) or number == 0:
            changed(ids)
        # A new folder can get the inode of the one that it replaces, so the identity alone is not enough.
        if FOLDER in names or _identity(board.path) != folder:
            return
        if names and board.finder.folders() != folders:
            return


def _identity(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return None
    return status.st_dev, status.st_ino


def inotify_batches(paths: Sequence[str], stop: threading.Event) -> Iterator[set[str]]:
    """Sleeps until something happens. watchfiles wakes at every step, which trades idle CPU against delay."""
    libc = ctypes.CDLL(None, use_errno=True)
    # IN_ATTRIB, _CLOSE_WRITE, _MOVED_FROM, _MOVED_TO, _CREATE, _DELETE, _DELETE_SELF and _MOVE_SELF.
    mask = 0x4 | 0x8 | 0x40 | 0x80 | 0x100 | 0x200 | 0x400 | 0x800
    header = struct.Struct("=12xI")  # Of `struct inotify_event`: the length of the name that follows.

    def checked(result: int, path: str) -> int:
        if result < 0:
            code = ctypes.get_errno()
            raise OSError(code, f"cannot watch ({os.strerror(code)}); check it and the fs.inotify limits", path)
        return result

    with open(checked(libc.inotify_init1(os.O_CLOEXEC), paths[0]), "rb", buffering=0) as events:
        for path in paths:
            checked(libc.inotify_add_watch(events.fileno(), os.fsencode(path), mask), path)
        poller = select.poll()
        poller.register(events, select.POLLIN)
        yield set()
        while not stop.is_set():
            names, offset = set(), 0
            ready = poller.poll(CHECK_SECONDS * 1000) and not stop.wait(GATHER_SECONDS)
            data = events.read(1 << 18) if ready else b""
            while offset < len(data):
                start = offset + header.size
                offset = start + header.unpack_from(data, offset)[0]
                names.add(os.fsdecode(data[start:offset].rstrip(b"\0")))
            yield names


def watchfiles_batches(paths: Sequence[str], stop: threading.Event) -> Iterator[set[str]]:
    import watchfiles  # Linux is spared its import.

    for batch in watchfiles.watch(
        *paths,
        watch_filter=None,
        recursive=False,
        step=10,
        debounce=50,
        rust_timeout=int(CHECK_SECONDS * 1000),
        yield_on_timeout=True,
        stop_event=stop,
    ):
        yield {FOLDER if name in paths else os.path.basename(name) for _, name in batch}


# Sets of changed names, at least every CHECK_SECONDS. The first, even an empty one, says that the watch is open.
batches = inotify_batches if sys.platform == "linux" else watchfiles_batches
