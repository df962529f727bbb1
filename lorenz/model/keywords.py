"""Words such as `Fixes #12`, for which a forge closes an issue."""

import re

_KEYWORD = (
    r"(?<![a-z])(?:clos(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|resolv(?:e[sd]?|ing)|implement(?:s|ed|ing)?|reopen(?:s|ed)?)"
    r"[*_~]*+(?:\s*+:[*_~]*+\s*+|\s++)(?:issues?\s++)?"
)
_MARKUP = r"[*_~<(\[]*+"
# #1, !1, owner/name#1, or an issue's address.
_ON_FORGE = r"(?:[\w./-]{0,200}+[#!]|https?://\S{1,300}?/(?:issues|pulls?|work_items)/)\d++"
# ENG-1, but not the name of a standard.
_ON_TRACKER = r"(?-i:(?!(?:AES|CVE|CWE|HTTP|ISO|PEP|RFC|SHA|TLS|UTF)-)[A-Z][A-Z0-9_]++-\d)"
_CLOSING = re.compile(f"{_KEYWORD}(?={_MARKUP}(?:{_ON_FORGE}|{_ON_TRACKER}))", re.IGNORECASE)
_CLOSING_ON_FORGE = re.compile(f"{_KEYWORD}{_MARKUP}({_ON_FORGE})", re.IGNORECASE)


def closing_nothing(text: str) -> str:
    """A merge closes each issue that is named as in "does not fix #12". With a word in between, that is only a link."""
    return _CLOSING.sub(r"\g<0>item ", text)


def closing_words(message: str, issue_id: str) -> str | None:
    """The first words of a commit's message for which a forge would close an issue other than this one."""
    for found in _CLOSING_ON_FORGE.finditer(message):
        if found[1] != f"#{issue_id}" and not found[1].endswith(f"/issues/{issue_id}"):
            return " ".join(found[0].split())
    return None
