"""A person's comments on lines, as the one message that goes to the agent."""

import re
from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import Meta, Struct

MAX_QUOTED_CHARACTERS = 300

Commit = Annotated[str, Meta(pattern="^[0-9a-f]{4,64}$")]


class LineComment(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    path: Annotated[str, Meta(min_length=1)]
    line: Annotated[int, Meta(ge=1)]
    side: Literal["old", "new"] = "new"  # Old: the line was removed, and has its number from before.
    commit: Commit | None = None  # The one in which it has that number.
    code: str = ""  # The line itself, by which the agent finds it once numbers have shifted.
    text: Annotated[str, Meta(pattern=r"\S")]


def rework_message(text: str, comments: Sequence[LineComment]) -> str:
    if not comments:
        return text
    lead = "Act on each of these comments on lines, and then hand the work off again."
    in_order = sorted(comments, key=lambda comment: (comment.path, comment.line))
    return "\n\n".join(filter(None, [text.strip(), lead, *map(_section, in_order)]))


def _section(comment: LineComment) -> str:
    ticks, fence = _backticks(comment.path, 1), _backticks(comment.code, 3)
    padding = " " if len(ticks) > 1 else ""
    place = f"{ticks}{padding}{' '.join(comment.path.splitlines())}{padding}{ticks}"
    line = f"line {comment.line}" if comment.side == "new" else f"removed line {comment.line}"
    heading = f"### {place}, {line}{f' of commit {comment.commit[:8]}' if comment.commit else ''}"
    code = comment.code.rstrip()[:MAX_QUOTED_CHARACTERS]
    return "\n\n".join(filter(None, [heading, code and f"{fence}\n{code}\n{fence}", comment.text.strip()]))


def _backticks(text: str, least: int) -> str:
    """More than the text has in a row, so that it cannot end its own quotation."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
