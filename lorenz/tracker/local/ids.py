"""Cards' ids, and the spellings in which people and tools name them. Pure."""

import re
from collections.abc import Iterable
from functools import lru_cache

MAX_PADDING = 20
NUMBER = r"[0-9]{1,200}(?:\.[0-9]{1,9}){0,9}"  # A sub-task's has dots.
_NUMBERED = re.compile(rf"(?P<prefix>(?:[\w-]{{0,99}}[a-z_-])?)(?P<number>{NUMBER})", re.I | re.A)


@lru_cache(maxsize=8)
def file_name(prefix: str) -> re.Pattern[str]:
    """The pattern of the file name of a card in Lorenz's own format."""
    return re.compile(rf"{re.escape(prefix)}(?P<number>{NUMBER})(?P<title>[ _-].*)?\.md", re.I | re.A)


@lru_cache(maxsize=8)
def _id(prefix: str) -> re.Pattern[str]:
    return re.compile(rf"{re.escape(prefix)}({NUMBER})", re.I | re.A)


def spelt(name: str, prefix: str) -> str | None:
    """The id that `name` spells in any letter case, if it has this prefix."""
    found = _id(prefix).fullmatch(name.strip())
    return found and prefix + found[1]


def split(issue_id: str) -> tuple[str, tuple[int, ...]]:
    """`TASK-07.1` is `TASK-` and (7, 1). An id that does not end in a number is all prefix."""
    found = _NUMBERED.fullmatch(issue_id)
    return (found["prefix"], tuple(map(int, found["number"].split(".")))) if found else (issue_id, ())


def key(issue_id: str) -> tuple[str, tuple[int, ...]]:
    """A key that is the same for any letter case and any zero padding of the id."""
    return split(issue_id.lower())


def highest(ids: Iterable[str], prefix: str) -> int:
    matches = filter(None, map(_id(prefix).fullmatch, ids))
    return max((int(found[1].partition(".")[0]) for found in matches), default=0)
