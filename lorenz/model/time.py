"""Times travel as epoch milliseconds and are shown as ISO 8601 UTC."""

import time
from datetime import datetime, timedelta

from msgspec import Struct

EPOCH, MILLISECOND = datetime(1970, 1, 1), timedelta(milliseconds=1)

HOUR_MS = 3_600_000
DAY_MS = 24 * HOUR_MS


class Timer(Struct, frozen=True):
    """On the wall clock, so that it outlasts a restart. A clock jump can make it fire early, but never stall it."""

    since: int = 0
    wait: int = 0

    @property
    def due_at(self) -> int:
        return self.since + self.wait

    def is_due(self, now: int) -> bool:
        return not self.since <= now < self.due_at


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def iso(at: int) -> str:
    return f"{(EPOCH + MILLISECOND * at).isoformat(timespec='milliseconds')}Z"


def iso_or_none(at: int | None) -> str | None:
    return None if at is None else iso(at)
