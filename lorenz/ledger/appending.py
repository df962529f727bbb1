"""Appending to a file of lines that several processes write."""

import os
from pathlib import Path


def append_lines(path: Path, lines: bytes) -> None:
    """In one write, so that they never mix with another writer's. A new file is private. Raises OSError."""
    with open(os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600), "ab", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        if size and os.pread(file.fileno(), 1, size - 1) != b"\n":
            lines = b"\n" + lines  # A full disk or a crash cut the last line short.
        if file.write(lines) != len(lines):
            raise OSError("a write was cut short; is the disk full?")
