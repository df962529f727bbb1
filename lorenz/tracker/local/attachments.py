"""The files that a card links to. Agents can write cards, so a link reaches only plain files inside the board."""

import errno
import logging
import os
import re
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import PurePath
from typing import BinaryIO
from urllib.parse import quote, unquote

from lorenz.sdk import Attachment, TrackerError
from lorenz.tracker.local import comments
from lorenz.tracker.local.board import Board

log = logging.getLogger(__name__)

MAX_LINKS = 1000  # The most links of one card that are looked up.
PIECE_BYTES = 1 << 16
ASSETS = "assets"

_LINK = re.compile(
    r"""
      \]\([ \t]*(?: <([^<>\n]{1,1000})> | ((?:[^\s()]|\([^\s()]{0,99}\)){1,1000}+) )     # [text](target)
    | ^[ ]{0,3}\[[^\[\]\n]{1,999}\]:[ \t]*(?: <([^<>\n]{1,1000})> | (\S{1,1000}) )       # [label]: target
    | \b(?:src|href)=["']([^"'\n]{1,1000})["']                                           # HTML
    """,
    re.M | re.X,
)


def listed(board: Board, issue_id: str) -> list[Attachment]:
    card, card_path = board.read(issue_id)[1], board.path_of(issue_id)
    texts = [card.description, *(c.text for c in comments.listed(card) if c.author not in comments.OUR_AUTHORS)]
    links = dict.fromkeys(found[found.lastindex or 0] for text in texts for found in _LINK.finditer(text))
    if not links:
        return []
    cards = {path.casefold() for paths in board.finder.last().cards.values() for path in paths}
    attachments: dict[str, Attachment] = {}
    for link in list(links)[:MAX_LINKS]:
        for target in board.format.link_targets(unquote(re.split("[#?]", link)[0]), card_path):
            path = os.path.normpath(target)
            # A run may be limited to its own card, so other cards are for the tools to give.
            if path.casefold() not in cards and (found := _attachment(board.path, path, link)):
                attachments.setdefault(path, found)
                break
    return list(attachments.values())


def _attachment(top: str, path: str, link: str) -> Attachment | None:
    relative = PurePath(os.path.relpath(path, top))
    is_hidden_or_outside = any(part.startswith(".") for part in relative.parts)
    # A board at the top of a repository has the project's own files around it, and not all are for agents.
    is_project_s = os.path.lexists(f"{top}/.git") and relative.parts[:1] != (ASSETS,)
    if is_hidden_or_outside or is_project_s or not relative.parts:
        return None
    try:
        with _open(top, relative) as file:
            status = os.fstat(file.fileno())
    except PermissionError:
        log.warning("a card links to %s, which Lorenz may not read, so its agent does not get it", path)
        return None
    except (OSError, ValueError):  # The link names no plain file.
        return None
    return Attachment(
        id=f"{quote(relative.as_posix())}@{status.st_mtime_ns}-{status.st_size}",
        name=relative.name,
        read=partial(_pieces, top, relative),
        size=status.st_size,
        link=link,
    )


def _pieces(top: str, relative: PurePath) -> Iterator[bytes]:
    try:
        with _open(top, relative) as file:
            yield from iter(partial(file.read, PIECE_BYTES), b"")
    except OSError as error:
        raise TrackerError(f"{top}/{relative} can't be read: {error.strerror}") from None


@contextmanager
def _open(top: str, relative: PurePath) -> Iterator[BinaryIO]:
    """Opens one folder at a time, so that no symbolic link is followed, even one that is put there meanwhile."""
    with ExitStack() as opened:
        opened.callback(os.close, descriptor := os.open(top, os.O_RDONLY | os.O_DIRECTORY))
        for part in relative.parts:
            # Opening a named pipe would wait for a writer.
            descriptor = os.open(part, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=descriptor)
            opened.callback(os.close, descriptor)
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "it is not a regular file")
        yield opened.enter_context(open(descriptor, "rb", closefd=False))
