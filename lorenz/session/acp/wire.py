"""Bytes to JSON and back, for a peer that may print anything. No I/O."""

import json
from typing import Any, NamedTuple

import orjson

from lorenz.workflow.known_secrets import CUT_MARK

MAX_LINE_BYTES = 8 << 20


class Line(NamedTuple):
    data: bytes
    cut: bool = False


class LineSplitter:
    """Holds little more than `limit` bytes. A longer line keeps its two ends, around a mark.

    What makes a JSON line long is nearly always one string, so the cut line usually still parses.
    """

    def __init__(self, limit: int = MAX_LINE_BYTES) -> None:
        self._limit = limit
        self._kept = limit // 16
        self._partial = bytearray()
        self._head: bytes | None = None  # Set once the line is too long; `_partial` is then its tail.

    def feed(self, chunk: bytes) -> list[Line]:
        """The lines that this chunk completes. The empty chunk ends the stream."""
        *ended, rest = (chunk or b"\n").split(b"\n")
        lines = []
        for piece in ended:
            if self._partial or len(piece) > self._limit:
                self._extend(piece)
                lines.append(self._take())
            elif piece:
                lines.append(Line(piece))
        self._extend(rest)
        return lines

    def _extend(self, piece: bytes) -> None:
        self._partial += piece
        if self._head is None and len(self._partial) > self._limit:
            self._head = bytes(self._partial[: self._kept])
        if self._head is not None:
            self._partial = self._partial[-self._kept :]

    def _take(self) -> Line:
        head, rest = self._head, bytes(self._partial)
        self._head, self._partial = None, bytearray()
        if head is None:
            return Line(rest)
        # Neither end may stop inside an escape such as \" or \u00e9.
        escape = head.find(b"\\", -6)
        head = head if escape < 0 else head[:escape].rstrip(b"\\")
        return Line(head + CUT_MARK.encode() + rest.lstrip(b'\\"'), cut=True)


def decode(line: bytes) -> Any:
    """The line's JSON value, or None. Invalid UTF-8 and the lone surrogates that Node writes are replaced."""
    try:
        return orjson.loads(line)
    except orjson.JSONDecodeError:
        try:
            return orjson.loads(encode(json.loads(line.decode("utf-8-sig", errors="replace"))))
        except (ValueError, RecursionError):
            return None


def encode(value: Any) -> bytes:
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError:  # A lone surrogate, a huge number or deep nesting.
        return json.dumps(value, ensure_ascii=False, default=str).encode(errors="replace")
