"""What people, agents and Lorenz have said about an issue. The ledger keeps it for as long as the issue's task."""

import hashlib
import re
from typing import Literal

from msgspec import Struct

FINGERPRINT_LETTERS = 200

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
    "dropped",  # No agent will get that message.
    "copy",  # The tracker has a comment with this fingerprint, which another entry tells already.
]


class Entry(Struct, frozen=True, kw_only=True, omit_defaults=True):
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
    without_link_targets = re.sub(r"https?://\S+", "", comment[: 20 * FINGERPRINT_LETTERS])
    letters = re.sub(r"[\W_]+", "", without_link_targets)[:FINGERPRINT_LETTERS] or comment.strip()
    return hashlib.sha256(letters.encode(errors="replace")).hexdigest()[:16]
