"""Parts of a timeline, a few MiB at a time. A missing file is an empty one; other faults raise OSError."""

import io
import os
import zlib
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import orjson
from msgspec import Struct

from lorenz.ledger.traces.fold import BLOCK_BYTES, CALL_BLOCKS, Fold
from lorenz.ledger.traces.items import Item
from lorenz.ledger.traces.lines import parse, read_lines
from lorenz.ledger.traces.long_calls import lines_about
from lorenz.model.json_values import text_at

PAGE_BLOCKS = 3
PAGE_ITEMS = 200
MARKED_BYTES = 4096


class Page(Struct, frozen=True):
    items: list[Item]  # By id.
    end: int  # Where to follow from. Of an earlier page, it means nothing.
    mark: int  # A checksum of what is before `end`, by which `follow` tells that the file is still the same.
    before: int | None = None  # Where the next earlier page ends. None: there is none.
    more: bool = False  # `follow` stopped short of the file's end.
    reset: bool = False  # The file is another now, so forget its items: these are from its start.


def last_page(path: Path, before: int | None = None, limit: int = PAGE_ITEMS, run: str | None = None) -> Page:
    """The last items that begin before an offset; with `run`, only that run's."""
    with _open(path) as file:
        size = file.seek(0, os.SEEK_END)
        stop, end = size if before is None else min(before, size), 0
        while True:
            start = max(0, (stop - 1) // BLOCK_BYTES - PAGE_BLOCKS + 1) * BLOCK_BYTES
            read_to = min(size, ((stop - 1) // BLOCK_BYTES + 2) * BLOCK_BYTES)
            fold, reached = _fold(file, start, read_to)
            if read_to < size:
                _settle_long_calls(file, fold, range(start, stop), read_to)
            end = end or reached or _line_start(file, size + 1)
            items = [item for item in fold.items if start <= item.id < stop and run in (None, item.run)]
            if len(items) > limit:
                return Page(items[-limit:], end, _mark(file, end), items[-limit].id)
            stop = _last_mention(file, run, start) if run else start
            if items or not stop:
                return Page(items, end, _mark(file, end), stop or None)


def follow(path: Path, offset: int, run: str | None = None, mark: int | None = None) -> Page:
    """The items that have begun or changed since an offset. From 0, and on while `more`, it gives the whole file.

    `mark` is of the page that ended there. Without it, only a file that has shrunk is known to be another.
    """
    with _open(path) as file:
        size = file.seek(0, os.SEEK_END)
        is_replaced = offset > size or mark not in (None, _mark(file, offset))
        start = 0 if is_replaced else offset
        if start == size:
            return Page([], start, _mark(file, start), reset=is_replaced)
        stop = min(size, (start // BLOCK_BYTES + PAGE_BLOCKS) * BLOCK_BYTES)
        # From the last line's block, as the next line may close an item that began in the block before that.
        fold, reached = _fold(file, _line_start(file, start), stop)
        items = [item for item in fold.items if fold.touched[item.id] >= start and run in (None, item.run)]
        end = max(start, reached)
        return Page(items, end, _mark(file, end), more=stop < size and end > start, reset=is_replaced)


def first_names(path: Path) -> tuple[str, str] | None:
    """The id and identifier of the issue that a trace is about."""
    with _open(path) as file:
        for _, _, text in islice(read_lines(file, 0), 100):
            if issue_id := text_at(line := parse(text), "issueId"):
                return issue_id, text_at(line, "issueIdentifier") or issue_id
    return None


def _fold(file: BinaryIO, start: int, stop: int) -> tuple[Fold, int]:
    """Right about the lines that begin from `start` up to `stop`. Also the end of the last line read, or 0."""
    block = start // BLOCK_BYTES
    first, reached = max(0, block - 1) * BLOCK_BYTES, 0
    lines = []
    for offset, end, line in read_lines(file, first):
        if offset >= stop:
            break
        lines.append((offset, parse(line)))
        reached = end
    fold = _add(Fold(), lines)
    begun_earlier = {key for item_id, key in fold.unannounced.items() if fold.touched[item_id] >= start}
    if begun_earlier and first:
        earlier = lines_about(file, begun_earlier, max(0, block - CALL_BLOCKS) * BLOCK_BYTES, first)
        fold = _add(Fold(), [*earlier, *lines])
    return fold, reached


def _settle_long_calls(file: BinaryIO, fold: Fold, wanted: range, read_to: int) -> None:
    """Tells the fold what became of the calls that began in `wanted`, and were still open where it stopped."""
    if still_open := {key for item_id, key in fold.unsettled.items() if item_id in wanted}:
        reach = (wanted[-1] // BLOCK_BYTES + CALL_BLOCKS + 1) * BLOCK_BYTES
        _add(fold, lines_about(file, still_open, read_to, reach))
        # Any line past its reach ends a call.
        _add(fold, ((offset, parse(line)) for offset, _, line in islice(read_lines(file, reach), 1)))


def _add(fold: Fold, lines: Iterable[tuple[int, Any]]) -> Fold:
    for offset, line in lines:
        fold.add(offset, line)
    return fold


def _mark(file: BinaryIO, end: int) -> int:
    """Of the first and the last bytes before `end`. Lines carry their time and run, so two traces differ there."""
    length = min(end, MARKED_BYTES)
    file.seek(0)
    first = file.read(length)
    file.seek(end - length)
    return zlib.crc32(first + file.read(length))


def _line_start(file: BinaryIO, end: int) -> int:
    """Where the line that ends at `end` begins."""
    return _find_back(file, b"\n", end - 1) + 1


def _last_mention(file: BinaryIO, run: str, stop: int) -> int:
    """Just past the start of the last line that begins before `stop` and names the run, or 0. Quicker than parsing."""
    size = file.seek(0, os.SEEK_END)
    end = next((start for start, _, _ in read_lines(file, stop)), size)
    found = _find_back(file, orjson.dumps(run), end)
    return 0 if found < 0 else min(stop, _line_start(file, found + 1) + 1)


def _find_back(file: BinaryIO, wanted: bytes, end: int) -> int:
    for stop in range(end, 0, -BLOCK_BYTES):
        start = file.seek(max(0, stop - BLOCK_BYTES - len(wanted)))
        if (found := file.read(stop - start).rfind(wanted)) >= 0:
            return start + found
    return -1


def _open(path: Path) -> BinaryIO:
    try:
        return path.open("rb")
    except FileNotFoundError:
        return io.BytesIO()
