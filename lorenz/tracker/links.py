"""Finds the addresses of a tracker's stored files in a text. Pure."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from lorenz.sdk import Attachment

FILE_NAME = r"""[^\s/\\?#<>()\[\]"'`]+(?<![.,;:!])"""  # The end of an address, without the sentence's punctuation.
GUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
MAX_LABEL_LENGTH = 300
_LABEL = re.compile(r"""\[([^\[\]\n]+)\]\(<?$|\balt="([^"\n]+)"[^<>]*\bsrc="$""")


class Link(NamedTuple):
    address: re.Match[str]
    label: str  # The text of the link or image. Blank for a bare address.


def links_to(storage: str, text: str | None) -> Iterator[Link]:
    """`storage` is the pattern of the addresses. Editors put them in Markdown, in HTML and in tags of their own."""
    # An address inside another one, as in a query or a path, is the other host's.
    for address in re.finditer(rf"(?<![\w/.=%-])(?:{storage})", text or ""):
        start = address.start()
        label = _LABEL.search(address.string[max(0, start - MAX_LABEL_LENGTH) : start])
        yield Link(address, re.sub(r"\\(\W|_)", r"\1", label[1] or label[2]).strip() if label else "")


def distinct(files: Iterable[Attachment]) -> list[Attachment]:
    """Each file once. A reply that quotes a screenshot links to the same file."""
    by_id: dict[str, Attachment] = {}
    for file in files:
        by_id.setdefault(file.id, file)
    return list(by_id.values())


def is_html(name: str) -> bool:
    return name.lower().endswith((".html", ".htm"))
