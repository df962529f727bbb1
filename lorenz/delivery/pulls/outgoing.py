"""Making an agent's text fit to go to a forge."""

import re

from lorenz.workflow.redaction import Redactor

MAX_TEXT = 30_000  # Characters, which every forge takes.
# A keyword such as `Fixes`, up to a reference: #1, !1, ENG-1, owner/name#1, or an issue's address.
_CLOSING = re.compile(
    r"(?<![a-z])(?:clos(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|resolv(?:e[sd]?|ing)|implement(?:s|ed|ing)?|reopen(?:s|ed)?)"
    r"[*_~]*+(?:\s*+:[*_~]*+\s*+|\s++)(?:issues?\s++)?(?=[*_~<(\[]*+"
    r"(?:[\w./-]{0,200}+[#!]\d|(?-i:[A-Z][A-Z0-9_]++-\d)|https?://\S{1,300}?/(?:issues|pulls?|work_items)/\d))",
    re.IGNORECASE,
)


def outgoing(guard: Redactor, text: str) -> str:
    """A merge closes each issue that is named as in "does not fix #12". With a word in between, that is only a link."""
    text = guard.code(text)
    return _CLOSING.sub(r"\g<0>item ", text if len(text) <= MAX_TEXT else f"{text[:MAX_TEXT]}…")
