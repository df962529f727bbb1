"""Keeping a patch within a size, while it still names every file and says how many of its lines changed."""

import heapq
import re
from dataclasses import dataclass, field

from lorenz.model.patch import CUT, left_out_line

MAX_PATCH_BYTES = 8 << 20
MAX_TEXT_FILE_BYTES = 32 << 20  # A larger file counts as binary, since git needs many times its size to compare it.
SMALL_HUNKS_BYTES = 128  # The line that would take their place is not much shorter.
LINE_START_BYTES = 32  # Enough to tell what kind of line it is.

_FILE_START = re.compile(rb"(?=\n!*diff --git )")
_MARKS = re.compile(rb"\n!+")


@dataclass
class _File:
    """Here a line has its line feed before it, so that its start can be searched for."""

    header: bytearray = field(default_factory=bytearray)
    hunks: bytearray = field(default_factory=bytearray)
    added: int = 0
    removed: int = 0
    is_left_out: bool = False


class LimitedPatch:
    """Takes a patch in chunks of any size, and holds about twice `limit` bytes of it at most.

    Past the limit it leaves out whole files, the largest first. It never keeps part of a line, since half a secret
    would escape masking.
    """

    def __init__(self, limit: int = MAX_PATCH_BYTES) -> None:
        self.is_full = False  # Even the headers are too many, so it takes no more.
        self._limit = limit
        self._files: list[_File] = []
        self._size = 0  # Of those.
        self._largest: list[tuple[int, int]] = []  # A heap of the files that can yet be left out: (-size, -place).
        self._current = _File()  # At first, whatever comes before the first file.
        self._unread = b"\n"

    def add(self, chunk: bytes) -> None:
        data = self._unread + chunk
        last_line = data.rfind(b"\n", -LINE_START_BYTES)
        data, self._unread = (data, b"") if last_line < 0 else (data[:last_line], data[last_line:])
        self._read(data)

    def whole(self) -> str:
        """Once all of the patch has been added. It ends with CUT if it is full."""
        self._read(self._unread.removesuffix(b"\n"))
        self._end_file()
        return self.so_far() if self.is_full else self._text()

    def so_far(self) -> str:
        """In place of `whole`. It lacks the file that was being read, whose counts are not known."""
        return self._text() + CUT

    def _text(self) -> str:
        lines = b"".join(part for file in self._files for part in (file.header, file.hunks))
        return (lines + b"\n")[1:].decode(errors="replace")

    def _read(self, data: bytes) -> None:
        for number, piece in enumerate(_FILE_START.split(data)):
            if number:
                self._end_file()
            if self.is_full:
                return
            self._extend(self._current, piece)

    def _extend(self, file: _File, piece: bytes) -> None:
        if not (file.hunks or file.is_left_out):
            header, hunk_start, rest = piece.partition(b"\n@@")
            file.header += header
            piece = hunk_start + rest
            self.is_full = len(file.header) > self._limit
        unmarked = _MARKS.sub(b"\n", piece)
        file.added += unmarked.count(b"\n+")
        file.removed += unmarked.count(b"\n-")
        if not file.is_left_out:
            file.hunks += piece
            if len(file.hunks) > self._limit:
                file.hunks, file.is_left_out = bytearray(), True

    def _end_file(self) -> None:
        if self.is_full:
            return
        file, self._current = self._current, _File()
        if file.is_left_out:
            _leave_out(file)
        elif len(file.hunks) > SMALL_HUNKS_BYTES:
            heapq.heappush(self._largest, (-len(file.hunks), -len(self._files)))
        self._files.append(file)
        self._size += len(file.header) + len(file.hunks)
        while self._size > self._limit and self._largest:
            largest = self._files[-heapq.heappop(self._largest)[1]]
            self._size -= len(largest.hunks)
            _leave_out(largest)
            self._size += len(largest.hunks)
        if self._size > self._limit:
            self._files.pop()
            self.is_full = True


def limited(patch: str, limit: int) -> str:
    """For a patch that was made under a higher limit. It may be masked."""
    shorter = LimitedPatch(limit)
    shorter.add(patch.removesuffix(CUT).encode(errors="replace"))
    return shorter.whole().removesuffix(CUT) + (CUT if shorter.is_full or patch.endswith(CUT) else "")


def _leave_out(file: _File) -> None:
    file.hunks = bytearray(b"\n" + left_out_line(file.added, file.removed).encode().removesuffix(b"\n"))
    file.is_left_out = True
