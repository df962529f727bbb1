"""Appending to a trace that other slots append to as well. A fault costs lines, never the run."""

import os
from collections.abc import Callable
from pathlib import Path

from lorenz.ledger.appending import open_for_appending, write_lines
from lorenz.model.private_folders import make_private_folder

OTHERS_WRITE_SECONDS = 0.05  # How long half a line must stay as it is before it counts as cut short.


class TraceFile:
    """Not thread-safe. It takes no lock, since a frozen slot that held one would stop the others."""

    def __init__(self, path: Path, report: Callable[[str, str], None]) -> None:
        self._path = path
        self._report = report
        self._descriptor: int | None = None
        self._size = 0  # After our last write.
        self._failing = False

    @property
    def size(self) -> int:
        """Without what other slots have added since our last write."""
        if self._descriptor is not None:
            return self._size
        try:
            return self._path.stat().st_size
        except OSError:
            return 0

    def append(self, lines: bytes) -> None:
        """One write, so that whole lines of different slots never mix."""
        try:
            descriptor, size = self._open()
            written = write_lines(descriptor, lines, size, OTHERS_WRITE_SECONDS)
            if written > len(lines) and not self._failing:
                self._report("trace_repaired", f"{self._path} ended in half a line, which was closed")
        except OSError as error:
            if not self._failing:
                self._report("trace_unavailable", f"{self._path}: {error}. The run goes on, but lines are lost")
            self._failing = True
            self.close()
        else:
            self._size, self._failing = size + written, False

    def close(self) -> None:
        descriptor, self._descriptor, self._size = self._descriptor, None, 0
        if descriptor is not None:
            os.close(descriptor)

    def _open(self) -> tuple[int, int]:
        if self._descriptor is not None:
            status = os.fstat(self._descriptor)
            if status.st_nlink:
                return self._descriptor, status.st_size
            self.close()  # Someone deleted it.
        make_private_folder(self._path.parent)
        self._descriptor = open_for_appending(self._path)
        return self._descriptor, os.fstat(self._descriptor).st_size
