"""The formats of boards, and which one a folder has."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from lorenz.tracker.local import card, files, ids
from lorenz.tracker.local.card import CardError
from lorenz.tracker.local.formats.backlog import Backlog
from lorenz.tracker.local.formats.base import Format, ToolFormat
from lorenz.tracker.local.formats.kanban import Kanban
from lorenz.tracker.local.formats.taskmd import Taskmd

OWN = Format.name
TOOLS: dict[str, type[ToolFormat]] = {tool.name: tool for tool in (Backlog, Kanban, Taskmd)}
NAMES = (OWN, *TOOLS)
SAMPLED_FILES = 20

_NUMBER_AND_TITLE = re.compile(r"(?:[a-z]+-)?[0-9][a-z0-9.]*[ _-]", re.I)


def named(name: str, path: str, id_prefix: str) -> Format:
    return Format(path, id_prefix) if name == OWN else TOOLS[name].at(path)


def detect(path: str, id_prefix: str, name: str | None = None) -> Format:
    """A folder with a card such as `BOARD-1.md` is Lorenz's own, whatever else is in it."""
    if not name and any(_is_own(file, id_prefix) for file in _list(path)):
        name = OWN
    return named(name or _configured_tool(path) or _format_of_most(path, id_prefix), path, id_prefix)


def likely_tool(path: str, id_prefix: str) -> str | None:
    """The tool that the folder seems to belong to. It is only a hint to the user, so one file is enough."""
    others = (file for file in _markdown_files(path) if not ids.file_name(id_prefix).fullmatch(file.name))
    writers = (_writer_of(file) for file in islice(others, SAMPLED_FILES))
    return _configured_tool(path) or next((name for name in writers if name in TOOLS), None)


def _configured_tool(path: str) -> str | None:
    return next((name for name, tool in TOOLS.items() if tool.find(path)), None)


def _format_of_most(path: str, id_prefix: str) -> str:
    """For a folder that was copied without the tool's settings.

    A template, an archive or another board's cards may have a tool's keys too, and must not start to run.
    """
    votes: Counter[str] = Counter()
    for file in islice(_markdown_files(path), SAMPLED_FILES):
        if writer := _writer_of(file):
            is_named_by_a_tool = _NUMBER_AND_TITLE.match(file.name) and not ids.file_name(id_prefix).fullmatch(
                file.name
            )
            votes[writer if is_named_by_a_tool else OWN] += 1
    return next((name for name, count in votes.items() if 2 * count > votes.total()), OWN)


def _is_own(name: str, id_prefix: str) -> bool:
    found = ids.file_name(id_prefix).fullmatch(name)
    return bool(found and not found["title"])


def _markdown_files(path: str) -> Iterator[Path]:
    """Those at the top, then those one folder down."""
    names = [name for name in sorted(_list(path)) if name[0] != "."]
    yield from (Path(path, name) for name in names if name.lower().endswith(".md"))
    for folder in sorted(names, key=lambda name: name != "tasks"):
        yield from (Path(path, folder, name) for name in sorted(_list(Path(path, folder))) if name.endswith(".md"))


def _writer_of(path: Path) -> str | None:
    """The format that its keys suggest. None if it is no card."""
    with suppress(OSError, CardError):
        text = files.read(os.fspath(path)).text
        if not card.value(text, "status"):
            return None
        if not (card.value(text, "id") and card.value(text, "title")):
            return OWN
        if card.value(text, "created_date") or re.match(r"\S+ - ", path.name):
            return Backlog.name
        is_kanban = card.value(text, "updated") and re.fullmatch("[1-9][0-9]*", card.value(text, "id"))
        return Kanban.name if is_kanban else Taskmd.name
    return None


def _list(folder: str | Path) -> list[str]:
    try:
        return os.listdir(folder)
    except (OSError, ValueError):  # Reading the board names the fault.
        return []
