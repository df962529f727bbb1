"""Plain-text output."""

import json
import re
from collections.abc import Iterable, Sequence

import click

CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def echo_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def harmless(text: str) -> str:
    """Issues and agents wrote this text, and must not get to drive the terminal with it."""
    return CONTROL_CHARACTERS.sub("", text)


def spelled_out(text: str) -> str:
    """Harmless too, for code: its reviewer must see that a control character is there."""
    return CONTROL_CHARACTERS.sub(lambda found: ascii(found[0])[1:-1], text)


def cell(value: object) -> str:
    return "n/a" if value is None or value == "" else " ".join(harmless(str(value)).split())


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    body = [[cell(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(header, *body, strict=True)]
    lines = [header, ["-" * width for width in widths], *body]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
