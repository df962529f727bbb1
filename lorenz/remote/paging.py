"""Reads all pages of a listing. It returns the whole listing or raises, and never returns a part."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from lorenz.remote.errors import RemoteError, ServiceError
from lorenz.sdk import Issue, Listing, TrackerError

MAX_PAGES = 100
MAX_ITEMS = 5000


class TooLong(ServiceError):
    """The listing has more pages or items than Lorenz reads."""


class Page(NamedTuple):
    items: Sequence[Any]
    has_more: bool
    cursor: Any = None  # As the service sent it. Where there is more, it must be a string.


def all_pages(tracker: str, resource: str, fetch: Callable[[str | None], Page]) -> list[Any]:
    """`fetch` gets None, and then each page's cursor."""

    def faulty(code: str, detail: str) -> ServiceError:
        fix = "The service sent a faulty page; Lorenz asks again at the next poll."
        return ServiceError(f"{tracker}_pagination_{code}: {resource} {detail}. {fix}")

    def too_long(unit: str, count: int, most: int) -> TooLong:
        detail = f"{unit}s={count} max_{unit}s={most}. Narrow the tracker's scope or its active states."
        return TooLong(f"{tracker}_pagination_{unit}_limit_exceeded: {resource} {detail}")

    items: list[Any] = []
    seen: set[str] = set()
    cursor = None
    for _ in range(MAX_PAGES):
        page = fetch(cursor)
        if not isinstance(page.items, list | tuple) or not isinstance(page.has_more, bool):
            raise faulty("malformed_page", "came without its items or its paging fields")
        items += page.items
        if len(items) > MAX_ITEMS:
            raise too_long("item", len(items), MAX_ITEMS)
        if not page.has_more:
            return items
        cursor = page.cursor
        if not isinstance(cursor, str) or not cursor.strip():
            raise faulty("malformed_cursor", f"cursor={cursor!r:.100}")
        if cursor in seen:
            raise faulty("repeated_cursor", f"cursor={cursor!r:.100}")
        seen.add(cursor)
    raise too_long("page", MAX_PAGES + 1, MAX_PAGES)


def chunks(names: Sequence[str], size: int) -> list[Sequence[str]]:
    return [names[start : start + size] for start in range(0, len(names), size)]


def listing_of(records: Iterable[Any], id_of: Callable[[Any], object], read: Callable[[Any], Issue | None]) -> Listing:
    """A record that `read` refuses is named and skipped. One for which it returns None does not count."""
    issues, unreadable = {}, {}
    for position, record in enumerate(records, 1):
        try:
            if issue := read(record):
                issues[issue.id] = issue
        except RemoteError:
            raise  # It is the service that is failing, and not this issue.
        except TrackerError as error:
            unreadable[str((isinstance(record, dict) and id_of(record)) or f"item {position}")] = str(error)
    return Listing(tuple(issues.values()), unreadable)
