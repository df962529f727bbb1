"""Tells what Lorenz and its agents wrote from what people wrote, even under one account.

The mark is in the text itself, so it outlives any restart. It counts only as the last line, so that a person who
quotes a signed comment and answers it is still heard.
"""

import re

from lorenz.sdk import Comment

VISIBLE = "\N{EM DASH} via Lorenz"  # Plain text, which survives a service's conversion to its own format and back.
HIDDEN = "<!-- via Lorenz -->"  # For a service that stores Markdown as it is and hides HTML comments.
OWN_NAMES = ("operator", "lorenz", "agent")  # The authors that Lorenz itself records.
_LINE = re.compile(rf"(?:\A|\r?\n(?:\r?\n)?)(?:{VISIBLE}|{HIDDEN})[ \t]*(?=\r?$)", re.M)
_CODE_BLOCK = re.compile(
    r"^ {0,3}(?P<fence>`{3,}+(?![^\n]*`)|~{3,}+).*?(?:(?P<closed>^ {0,3}(?P=fence)[`~]*+[ \t\r]*$)|\Z)", re.M | re.S
)


def sign(markdown: str, mark: str = VISIBLE) -> str:
    """Signing again, as after an edit, moves the mark to the end."""
    text = unsigned(markdown)
    # Inside a code block that was left open, the mark would come back from the service with a fence after it.
    closing = "".join(f"\n{block['fence']}" for block in _CODE_BLOCK.finditer(text) if not block["closed"])
    return f"{text}{closing}\n\n{mark}"


def unsigned(markdown: str) -> str:
    return _LINE.sub("", markdown).rstrip()


def is_signed(text: str) -> bool:
    return text.rstrip().rpartition("\n")[2].strip() in (VISIBLE, HIDDEN)


def user_name(name: str) -> str:
    """A tracker's user's name as an author, kept apart from Lorenz's own names, which anyone may take."""
    return f"@{name}" if name.strip().lower() in OWN_NAMES else name


def as_listed(at: int, author: str, text: str, by_outsider: bool) -> Comment:
    """For `all_comments`. Lorenz and its agents sign alike, and anyone can type that line."""
    is_ours = is_signed(text) and not by_outsider
    return Comment(at, "agent" if is_ours else user_name(author), unsigned(text))
