"""Keeps Gitea from obeying the texts that Lorenz sends. It knows the default keywords only. Pure."""

import re

MAX_TITLE = 255
_DRAFT_MARK = re.compile(r"^(wip:|\[wip])", re.IGNORECASE)
# A keyword such as `Fixes`, up to the reference that follows it: #1, !1, owner/name#1, or an issue's address.
_KEYWORD = re.compile(
    r"(?<![a-z])(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?|reopen(?:s|ed)?)[*_~]*+:?[*_~]*+\s++"
    r"(?=[*_~<(\[]*+(?:(?:[\w.-]++/[\w.-]++)?[#!]\d|https?://(?:[^\s/]++/){3,}(?:issues|pulls)/\d))",
    re.IGNORECASE,
)


def inert(text: str) -> str:
    """A merge closes each issue that its message, the description or a comment names as in "does not fix #12".

    With a word in between, the reference is only a link.
    """
    return _KEYWORD.sub(r"\g<0>issue ", text)


def title_of(text: str) -> str:
    """One line, which does not make its pull request a draft."""
    return _DRAFT_MARK.sub(r'"\1"', inert(" ".join(text.split())))[:MAX_TITLE]
