"""Plain-text output."""

import json
import re
from collections.abc import Iterable, Sequence
from datetime import date, datetime

import click
import msgspec

Span = tuple[str, str]  # Text, and a style: empty, `bold`, `dim` or a colour.
Line = list[Span]

KEPT_AT_EACH_END, GAP = 200, " […] "
CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
NOT_PLAIN_ASCII = re.compile(r"[^\x00-\x7e]+")
COLOURS = re.compile(r"\x1b\[[0-9;]*m")  # Common in tools' output, and litter once the escape is gone.


def echo_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def echo_encoded_json(text: bytes) -> None:
    """As `echo_json`, and many times quicker."""
    text = msgspec.json.format(text, indent=2)
    if not text.isascii() or b"\x7f" in text:
        text = NOT_PLAIN_ASCII.sub(lambda found: json.dumps(found[0])[1:-1], text.decode()).encode()
    click.echo(text)


def harmless(text: str) -> str:
    """Remove control characters, so that text from an issue or an agent cannot drive the terminal."""
    return text if text.isprintable() else CONTROL_CHARACTERS.sub("", COLOURS.sub("", text))


def spelled_out(text: str) -> str:
    """Show control characters as escapes. This is for code, whose reviewer must see that they are there."""
    return CONTROL_CHARACTERS.sub(lambda found: ascii(found[0])[1:-1], text)


def cell(value: object) -> str:
    """A value on one line, without control characters."""
    return "n/a" if value is None or value == "" else " ".join(harmless(str(value)).split())


def abridged(text: str) -> str:
    """Keep both ends of a long text: its start says what failed, and a program's output ends with the cause."""
    if len(text) <= 2 * KEPT_AT_EACH_END + len(GAP):
        return text
    return " ".join(f"{text[:KEPT_AT_EACH_END]}{GAP}{text[-KEPT_AT_EACH_END:]}".split())


def span(seconds: int) -> str:
    """A duration in its two largest units, such as 3h05m."""
    for size, unit, smaller_size, smaller_unit in ((86400, "d", 3600, "h"), (3600, "h", 60, "m"), (60, "m", 1, "s")):
        if seconds >= size:
            return f"{seconds // size}{unit}{seconds % size // smaller_size:02d}{smaller_unit}"
    return f"{seconds}s"


def clock(at: str) -> str:
    """An ISO 8601 time in this machine's zone, with the day unless it is today."""
    moment = datetime.fromisoformat(at).astimezone()
    return f"{moment:%H:%M:%S}" if moment.date() == date.today() else f"{moment:%b %d %H:%M:%S}"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    body = [[cell(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(header, *body, strict=True)]
    lines = [header, ["-" * width for width in widths], *body]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
