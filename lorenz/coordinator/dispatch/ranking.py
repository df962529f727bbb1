"""Which issue goes first."""

import math
import unicodedata
from datetime import UTC, datetime

from lorenz.model.issue import Issue

NO_PRIORITY = 5
# Unicode's default collation puts these, in this order, ahead of digits and letters.
_PUNCTUATION = {ord(mark): rank for rank, mark in enumerate(" _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$")}


def dispatch_order(issue: Issue) -> tuple[int, float, str, str]:
    letters = "".join(
        part for part in unicodedata.normalize("NFKD", issue.identifier) if not unicodedata.combining(part)
    )
    return (
        issue.priority or NO_PRIORITY,
        _seconds(issue.created_at),
        letters.casefold().translate(_PUNCTUATION),
        issue.identifier.swapcase(),
    )


def _seconds(timestamp: str | None) -> float:
    try:
        time = datetime.fromisoformat(timestamp or "")
    except ValueError:
        return math.inf
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
