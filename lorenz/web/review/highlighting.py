"""Syntax highlighting, in a process of its own.

Some texts take a Pygments lexer minutes inside one regular expression, and Web also answers the agents' tool calls.
"""

import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

LEXING = Path(__file__).with_name("lexing.py")
MAX_SECONDS = 3
MAX_CHARACTERS = 200_000  # Of one text.

Span = tuple[int, int, str]  # Start, end and class.
Piece = str | tuple[str, str]  # Plain text, or a class and its text.


class Source(NamedTuple):
    path: str
    lines: Sequence[str]


def highlighted(sources: Sequence[Source]) -> list[list[list[Piece]]]:
    """The pieces of each line of each source. What is too long, or is not reached in time, stays plain."""
    texts = [(path, "".join(f"{line}\n" for line in lines)) for path, lines in sources]
    found = _lex([(path, text if len(text) <= MAX_CHARACTERS else "") for path, text in texts]) if texts else []
    found += [[]] * (len(sources) - len(found))
    return [list(_in_pieces(source.lines, spans)) for source, spans in zip(sources, found, strict=True)]


def _lex(texts: list[tuple[str, str]]) -> list[list[Span]]:
    command, request = [sys.executable, "-P", str(LEXING)], json.dumps(texts).encode()
    try:
        output = subprocess.run(command, input=request, capture_output=True, timeout=MAX_SECONDS, check=False).stdout
    except subprocess.TimeoutExpired as timeout:
        output = timeout.stdout or b""
    return [json.loads(line) for line in output.split(b"\n")[:-1]]


def _in_pieces(lines: Sequence[str], spans: list[Span]) -> Iterator[list[Piece]]:
    """The text is cut from our own lines, so no lexer can change what a person reads."""
    ahead, line_start = spans[::-1], 0
    for line in lines:
        pieces: list[Piece] = []
        position, line_end = 0, line_start + len(line)
        while ahead and ahead[-1][0] <= line_end:
            start, end, name = ahead[-1]
            first, last = max(start - line_start, position), min(end - line_start, len(line))
            if first < last:
                pieces += [line[position:first], (name, line[first:last])]
                position = last
            if end > line_end + 1:
                break  # It goes on in the next line.
            ahead.pop()
        yield list(filter(None, [*pieces, line[position:]]))
        line_start = line_end + 1
