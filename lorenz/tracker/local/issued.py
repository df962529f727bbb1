"""The highest number that a board has used, kept beside its cards so that it outlasts the card that had it."""

import os
import re
from pathlib import Path

from lorenz.tracker.local import files

FOLDER = ".issued"
HEADING = "# The highest id that this board has used. Lorenz numbers new cards above it."
# Where the board is committed, git then keeps both sides' lines, and the higher one counts.
ATTRIBUTES = "highest merge=union\n"


def highest(board: str, prefix: str) -> int:
    return max((int(found[1]) for line in _lines(board) if (found := _id(prefix, line))), default=0)


def record(board: str, prefix: str, number: int) -> None:
    """Call it with the board's lock held. It never lowers the number."""
    if number <= highest(board, prefix):
        return
    folder = Path(board, FOLDER)
    folder.mkdir(exist_ok=True)
    if not (attributes := folder / ".gitattributes").exists():
        files.write(os.fspath(attributes), ATTRIBUTES)
    other_prefixes = [line for line in _lines(board) if re.fullmatch(r"[\w-]+", line) and not _id(prefix, line)]
    files.write(os.fspath(folder / "highest"), "\n".join([HEADING, *other_prefixes, f"{prefix}{number}", ""]))


def _lines(board: str) -> list[str]:
    try:
        text = Path(board, FOLDER, "highest").read_text(encoding="utf-8-sig", errors="replace")
    except FileNotFoundError:
        return []
    return [line.strip() for line in text.splitlines()]


def _id(prefix: str, line: str) -> re.Match[str] | None:
    return re.fullmatch(rf"{re.escape(prefix)}([0-9]{{1,200}})", line, re.I | re.A)
