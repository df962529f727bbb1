"""Prints a snapshot on standard output when something has changed."""

import asyncio
import os
import select
import threading
from concurrent.futures import Future
from contextlib import suppress

import msgspec

from lorenz.ledger.history import open_history
from lorenz.ledger.schema import LedgerError
from lorenz.model.daemon import Boot
from lorenz.model.json_values import Json
from lorenz.model.runs import RunRecord
from lorenz.web.peers import Peers
from lorenz.web.views.stdout import stdout_view, without_times

STDOUT = 1
HISTORY_LENGTH = 50
PAUSE_SECONDS = 1


class Printer:
    def __init__(self, peers: Peers, boot: Boot) -> None:
        self._peers = peers
        self._boot = boot
        self._changed = peers.watch()
        self._printed: Json | None = None
        self._written: asyncio.Future[None] | None = None

    async def follow(self) -> None:
        while True:
            self._changed.clear()
            await self.show()
            await asyncio.sleep(self._peers.pause_seconds(PAUSE_SECONDS))
            await self._changed.wait()

    async def show(self) -> None:
        """Takes as long as the reader of the output does; what happens meanwhile is not queued."""
        await self._flushed()
        if (snapshot := await self._peers.snapshot()) is None:
            self._changed.set()
            return
        view = stdout_view(snapshot, await asyncio.to_thread(self._history), self._boot.lock)
        if (content := without_times(view)) != self._printed:
            self._printed = content
            text = msgspec.json.format(msgspec.json.encode(view), indent=2) + b"\n"
            written: Future[None] = Future()
            self._written = asyncio.wrap_future(written)
            written.set_running_or_notify_cancel()
            # Not the loop's pool, whose threads are waited for at exit.
            threading.Thread(target=_write, args=(text, written), daemon=True).start()
            await self._flushed()

    async def _flushed(self) -> None:
        if self._written:
            await asyncio.shield(self._written)

    def _history(self) -> list[RunRecord]:
        try:
            with open_history(self._boot.ledger) as history:
                return history.newest(HISTORY_LENGTH)
        except LedgerError:  # The Coordinator meets the same fault, and reports it.
            return []


def _write(text: bytes, written: Future[None]) -> None:
    rest = memoryview(text)
    with suppress(OSError):  # Nobody reads any more.
        while rest:
            try:
                rest = rest[os.write(STDOUT, rest) :]
            except BlockingIOError:  # A Node parent shares a non-blocking pipe.
                select.select([], [STDOUT], [])
    written.set_result(None)
