"""Appending to a trace that other slots append to as well. A fault costs lines, never the run."""

import os
import time
from collections.abc import Callable
from pathlib import Path

from lorenz.model.private_folders import make_private_folder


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
            if size != self._size and _ends_in_half_a_line(descriptor, size):
                lines = b"\n" + lines
                if not self._failing:
                    self._report("trace_repaired", f"{self._path} ended in half a line, which was closed")
            if os.write(descriptor, lines) < len(lines):
                raise OSError("a write was cut short; is the disk full?")
        except OSError as error:
            if not self._failing:
                self._report("trace_unavailable", f"{self._path}: {error}. The run goes on, but lines are lost")
            self._failing = True
            self.close()
        else:
            self._size, self._failing = size + len(lines), False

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
        self._descriptor = os.open(self._path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
        return self._descriptor, os.fstat(self._descriptor).st_size


def _ends_in_half_a_line(descriptor: int, size: int) -> bool:
    while size and os.pread(descriptor, 1, size - 1) not in (b"\n", b""):
        time.sleep(0.05)  # Another slot's write shows page by page, so this may be one in progress.
        size, before = os.fstat(descriptor).st_size, size
        if size == before:
            return True
    return False
