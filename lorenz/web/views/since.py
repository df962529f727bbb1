"""The start of a period, as `--since` and `since=` take it."""

import re
from datetime import datetime, tzinfo

UNIT_MS = {"m": 60_000, "h": 3_600_000, "d": 86_400_000, "w": 604_800_000}
LAST_MS = 253_402_300_799_999  # The end of the year 9999.


class InvalidSince(ValueError):
    """Its message follows the name of the option."""


def parse_since(text: str, now: int, zone: tzinfo | None) -> int:
    """A time that names no zone is in `zone`, or with None in this machine's. Raises InvalidSince."""
    if length := re.fullmatch(r"([0-9]{1,9})([mhdw])", text.strip()):
        return max(0, now - int(length[1]) * UNIT_MS[length[2]])
    try:
        moment = datetime.fromisoformat(text.strip())
        at = round(moment.replace(tzinfo=moment.tzinfo or zone).timestamp() * 1000)
    except (ValueError, OverflowError, OSError):
        raise InvalidSince(
            "must be a length such as 90m, 12h, 2d or 1w, a date such as 2026-12-30, "
            f"or a time such as 2026-12-30T18:00, not {text[:40]!r}"
        ) from None
    return min(max(0, at), LAST_MS)
