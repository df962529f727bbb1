"""What blocks each issue. Gitea's list of issues does not say, so each is asked once, and again after a change."""

import time
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

from lorenz.remote.gitea import Api
from lorenz.remote.http import Reply
from lorenz.remote.recent import Recent
from lorenz.tracker.repository.records import Record

REMEMBERED_ISSUES = 10_000
CLOSED_SECONDS = 300  # How long a closed blocker that no listing shows is taken to stay closed.
# A new dependency changes the issue's `updated_at`, unless it comes within the same second as the last change.
SETTLING = timedelta(seconds=2)


class _Known(NamedTuple):
    updated_at: str  # Of the blocked issue.
    read_at: float
    blockers: tuple[Record, ...]


class Dependencies:
    def __init__(self, api: Api, to_record: Callable[[Any], Record], confirm_repository: Callable[[], None]) -> None:
        self._api, self._to_record, self._confirm_repository = api, to_record, confirm_repository
        self._known = Recent[_Known](REMEMBERED_ISSUES)

    def of(self, record: Record, listed: Mapping[Any, Any]) -> tuple[Record, ...]:
        """`listed` has the issues that came with this one, by their id. It tells the states of those that block it."""
        known = self._known.get(str(record.number))
        if not (known and known.updated_at == record.updated_at and _is_current(known, listed)):
            return self._read(record)
        blockers = tuple(self._to_record(listed[each.id]) if each.id in listed else each for each in known.blockers)
        self._known.keep(str(record.number), known._replace(blockers=blockers))
        return blockers

    def _read(self, record: Record) -> tuple[Record, ...]:
        path = f"issues/{record.number}/dependencies"
        first = self._api.get(path, accept=(404,), limit=1)
        if first.status == 404:  # The repository may have dependencies turned off.
            self._confirm_repository()
        has_none = first.status == 404 or first.data == []
        blockers = () if has_none else tuple(map(self._to_record, self._api.get_all(path)))
        version = record.updated_at if _is_settled(record, first) else ""
        self._known.keep(str(record.number), _Known(version, time.monotonic(), blockers))
        return blockers


def _is_current(known: _Known, listed: Mapping[Any, Any]) -> bool:
    """Closing or reopening a blocker does not change the issue that it blocks."""
    is_recent = time.monotonic() - known.read_at < CLOSED_SECONDS
    return all(each.id in listed or (is_recent and not each.is_open) for each in known.blockers)


def _is_settled(record: Record, reply: Reply) -> bool:
    """Whether the second of the issue's last change is over, by the server's clock."""
    try:
        now = parsedate_to_datetime(reply.headers.get("Date", ""))
        return now >= datetime.fromisoformat(record.updated_at) + SETTLING
    except (TypeError, ValueError):
        return False
