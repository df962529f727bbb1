"""What people, agents and Lorenz have said about an issue. The ledger keeps it for as long as the issue's task."""

import hashlib
import html
import re
from typing import Literal
from urllib.parse import unquote

from msgspec import Struct

FINGERPRINT_LETTERS = 200
FINGERPRINT_SOURCE = 20_000  # Characters in which to find them.
_ENTITY = re.compile(r"&#?\w{1,32};")  # `html.unescape` raises on a number of thousands of digits.
_REWRITTEN = re.compile(  # What trackers respell.
    r"""(?:https?://|mailto:) (?:[^\s<>|()\[\]] | \([^\s<>|()\[\]]*\)?)*  # A link's target.
    | ^[ \t>*+-]* \d+[.)] (?!\S)  # The number of a list's item.
    | :[a-z0-9_+-]{1,60}:  # An emoji, which Slack gives by its name.
    """,
    re.MULTILINE | re.VERBOSE,
)

EntryKind = Literal[
    "message",  # For the agent.
    "rework",  # A message that sent the work back.
    "question",
    "submission",
    "verdict",
    "approval",
    "landing",
    "note",  # Anything else that Lorenz tells people.
    # The last two only qualify other entries.
    "heard",  # That slot's agent has got every message for it, up to that one.
    "copy",  # The tracker has a comment with this fingerprint, which another entry tells already.
]


class Entry(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One item in an issue's conversation, as the dashboard shows it."""

    issue_id: str
    generation: int  # As the task's.
    at: int
    kind: EntryKind
    author: str
    text: str = ""  # Markdown.
    slot: int | None = None  # None: it concerns every slot.
    message: int | None = None  # `IssueMessage.number`.
    commit: str | None = None
    foundation: str | None = None  # Of a submission's commit.
    outcome: str | None = None  # A verdict, or `verified` for a submission that passed `hooks.verify`.


def fingerprint(comment: str) -> str:
    """Of its first letters and digits, which outlast a tracker's conversion to its own markup and back."""
    text = comment[:FINGERPRINT_SOURCE].replace("\\", "")
    text = unquote(_ENTITY.sub(lambda found: html.unescape(found[0]), text)).lower()
    letters = _letters(_REWRITTEN.sub("", text)) or _letters(text) or text.strip()
    return hashlib.sha256(letters[:FINGERPRINT_LETTERS].encode(errors="replace")).hexdigest()[:16]


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text)
