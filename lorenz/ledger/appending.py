"""Appending to a file of lines that several processes write. Each function raises OSError."""

import os
import time
from pathlib import Path


def open_for_appending(path: Path) -> int:
    """Returns the descriptor. A new file is private."""
    return os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)


def append_lines(path: Path, lines: bytes) -> None:
    descriptor = open_for_appending(path)
    try:
        write_lines(descriptor, lines, os.fstat(descriptor).st_size)
    finally:
        os.close(descriptor)


def write_lines(descriptor: int, lines: bytes, size: int, patience_seconds: float = 0) -> int:
    """In one write, so that they never mix with another writer's. `size` is the file's.

    If a full disk or a crash has left half a line, it ends that first. Returns the number of bytes written.
    """
    if _ends_in_half_a_line(descriptor, size, patience_seconds):
        lines = b"\n" + lines
    if os.write(descriptor, lines) < len(lines):
        raise OSError("a write was cut short; is the disk full?")
    return len(lines)


def _ends_in_half_a_line(descriptor: int, size: int, patience_seconds: float) -> bool:
    while size and os.pread(descriptor, 1, size - 1) not in (b"\n", b""):
        time.sleep(patience_seconds)  # Another's long write shows page by page, so this may be one in progress.
        size, before = os.fstat(descriptor).st_size, size
        if size == before:
            return True
    return False
