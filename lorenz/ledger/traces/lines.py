"""A trace file's lines, from any byte offset, in bounded memory, and the values in them."""

import json
from collections.abc import Iterator
from typing import Any, BinaryIO

import orjson

MAX_LINE_BYTES = 2 << 20  # Lorenz 0.1 set no limit.
SHALLOW_BYTES = 1000
TOO_LONG = orjson.dumps({"type": "malformed", "message": f"[truncated] A line of over {MAX_LINE_BYTES >> 20} MiB"})


def read_lines(file: BinaryIO, start: int) -> Iterator[tuple[int, int, bytes]]:
    """The start, end and content of each whole line that begins at `start` or later."""
    file.seek(max(0, start - 1))
    if start and not _skip_line(file):
        return
    start = file.tell()
    while line := file.readline(MAX_LINE_BYTES):
        end = start + len(line)
        if not line.endswith(b"\n"):
            if len(line) == MAX_LINE_BYTES and _skip_line(file):
                line, end = TOO_LONG, file.tell()
            elif not isinstance(parse(line), dict):
                return  # It is still being written.
        yield start, end, line
        start = end


def parse(line: bytes) -> Any:
    """The line's value, or its text if it is no JSON."""
    try:
        value = orjson.loads(line)
        if len(line) > SHALLOW_BYTES:
            orjson.dumps(value)  # It reads deeper nesting than anything could write again.
        return value
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        text = line.decode("utf-8-sig", errors="replace").strip()
        try:  # Node writes lone surrogates.
            mended = json.dumps(json.loads(text), ensure_ascii=False).encode(errors="replace")
            return orjson.loads(orjson.dumps(orjson.loads(mended)))
        except (ValueError, RecursionError, orjson.JSONEncodeError):
            return text


def _skip_line(file: BinaryIO) -> bool:
    while piece := file.readline(MAX_LINE_BYTES):
        if piece.endswith(b"\n"):
            return True
    return False
