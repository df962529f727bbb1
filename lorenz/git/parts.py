"""The file that goes with a message: its parts one after another, and then a pack. None is held in memory."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Literal

from lorenz.git.messages import FilePart
from lorenz.hosts.workspace import WorkspaceError

CHUNK_BYTES = 1 << 16


def append_file(parts_file: IO[bytes], kind: Literal["large", "hook", "copy"], name: str, path: Path) -> FilePart:
    size = 0
    with path.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            size += parts_file.write(chunk)
    return FilePart(kind, os.fsencode(name), size, path.stat().st_mode & 0o777)


def chunks(parts_file: IO[bytes], start: int, size: int) -> Iterator[bytes]:
    for offset in range(start, start + size, CHUNK_BYTES):
        wanted = min(CHUNK_BYTES, start + size - offset)
        if len(chunk := os.pread(parts_file.fileno(), wanted, offset)) < wanted:
            raise WorkspaceError("a file was cut short between the workspace and the home repository")
        yield chunk


def with_offsets(parts: Sequence[FilePart]) -> Iterator[tuple[FilePart, int]]:
    """Each part, and where it starts."""
    start = 0
    for part in parts:
        yield part, start
        start += part.size


def pack_range(parts_file: IO[bytes], parts: Sequence[FilePart]) -> tuple[int, int]:
    """Where the pack starts, and its size."""
    start = sum(part.size for part in parts)
    return start, os.fstat(parts_file.fileno()).st_size - start
