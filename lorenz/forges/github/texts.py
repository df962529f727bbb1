"""Prepares the texts that Lorenz sends to GitHub. Pure."""

import re

MAX_TITLE, MAX_TEXT = 256, 65_536  # GitHub's limits, in characters.
KEPT_END = 1000  # Of a text that is too long. Lorenz's marks are there.
GAP = "\n\n[Lorenz left out a part of this text]\n\n"
# A keyword such as `Fixes`, up to the reference that follows it: #1, GH-1, owner/name#1, or an issue's address.
CLOSING_KEYWORD = re.compile(
    r"(?<![a-z])(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?)(?:\s*+:\s*+|\s++)"
    r"(?=(?:[\w.-]++/[\w.-]++)?#\d|GH-\d|https?://(?:[^\s/]++/){3}(?:issues|pull)/\d)",
    re.IGNORECASE,
)


def without_closing(text: str) -> str:
    """A merge closes each issue that the description or the commit message names as in "does not fix #12".

    With a word in between, the reference is only a link.
    """
    return CLOSING_KEYWORD.sub(r"\g<0>issue ", text)


def fitted(text: str) -> str:
    return text if len(text) <= MAX_TEXT else text[: MAX_TEXT - KEPT_END - len(GAP)] + GAP + text[-KEPT_END:]
