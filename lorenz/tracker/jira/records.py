"""Jira's records as issues and comments. Pure. MCP servers flatten and respell them, so several spellings count."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from lorenz.model.issue import StateType
from lorenz.model.json_values import dig, first_text, first_value
from lorenz.remote.signature import unsigned
from lorenz.sdk import Blocker, Issue, Listing, TrackerError
from lorenz.tracker.issues import clean_labels, from_record, state_type_by_name
from lorenz.tracker.jira.authors import account
from lorenz.tracker.jira.from_adf import from_adf
from lorenz.tracker.jira.statuses import Statuses

FIELDS = ("summary", "description", "status", "labels", "issuelinks", "assignee", "priority", "created", "updated")
PRIORITIES = {"highest": 1, "high": 1, "medium": 2, "low": 3, "lowest": 4}
PRIORITIES |= {"blocker": 1, "critical": 1, "major": 2, "minor": 3, "trivial": 4}  # As older sites have them.
PRIORITY_ICON = re.compile(r"/priorities/([a-z]+)")
BLOCKING = re.compile("blo[ckq]|блок|ブロック", re.IGNORECASE)  # A link type's name, in most of Jira's languages.
CATEGORIES: dict[str, StateType] = {
    "new": "unstarted",
    "indeterminate": "started",
    "done": "completed",
    "to do": "unstarted",
    "in progress": "started",  # The categories' names, which some servers give instead.
    "blue-gray": "unstarted",  # Their colours, which are the same in every language.
    "yellow": "started",
    "green": "completed",
}
HINTS: dict[str, StateType] = {
    "cancel": "canceled",
    "done": "completed",
    "closed": "completed",
    "resolved": "completed",
    "backlog": "backlog",
    "triage": "triage",
    "todo": "unstarted",
    "to do": "unstarted",
    "open": "unstarted",
}
MALFORMED = (TrackerError, AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError)


class Dialect(NamedTuple):
    """How one site writes its records."""

    markdown: Callable[[Any], str] = from_adf
    statuses: Statuses = Statuses()
    blocks: str | None = None  # The name of the link type, if the workflow gives it.


PLAIN = Dialect()


def to_issue(record: Any, base_url: str | None, dialect: Dialect = PLAIN) -> Issue:
    try:
        return _issue(record, base_url, dialect) if first_value(record, "fields", "key") else from_record(record)
    except MALFORMED as error:
        raise TrackerError(
            f"Jira issue {first_text(record, 'key', 'identifier', 'id')} can't be read: {error}"
        ) from None


def asked_for(names: Sequence[str], listing: Listing) -> Listing:
    """In the order of `names`. A fault that names none of them may be about any that is missing."""
    by_name = {name.upper(): issue for issue in listing.issues for name in (issue.id, issue.identifier)}
    stray = next((fault for name, fault in listing.unreadable.items() if name not in names), None)
    faults = {name: listing.unreadable.get(name, stray) for name in names if name.upper() not in by_name}
    issues = dict.fromkeys(by_name[name.upper()] for name in names if name.upper() in by_name)
    return Listing(tuple(issues), {name: fault for name, fault in faults.items() if fault})


def missing(names: Sequence[str], listing: Listing) -> list[str]:
    known = {name.upper() for issue in listing.issues for name in (issue.id, issue.identifier)}
    return [name for name in names if name.upper() not in known and name not in listing.unreadable]


def fields_of(record: Any) -> Any:
    return dig(record, "fields") or record


def to_comment(record: Any, markdown: Callable[[Any], str]) -> dict[str, Any]:
    return {
        "id": first_text(record, "id", "commentId", "comment_id"),
        "body": unsigned(comment_text(record, markdown)),
        "author": account(dig(record, "author"))
        or first_text(record, "author.displayName", "author.display_name", "author"),
        "createdAt": first_text(record, "created", "createdAt"),
        "updatedAt": first_text(record, "updated", "updatedAt"),
        "url": first_text(record, "self", "url"),
    }


def comment_text(record: Any, markdown: Callable[[Any], str] = from_adf) -> str:
    """One comment that can't be read must not hide those after it."""
    try:
        return markdown(dig(record, "body"))
    except MALFORMED:
        return "(Lorenz can't read this comment. See it in Jira.)"


def epoch_ms(time: str | None) -> int | None:
    try:
        return round(datetime.fromisoformat(_time(time) or "").timestamp() * 1000)
    except ValueError:
        return None


def _issue(record: dict[str, Any], base_url: str | None, dialect: Dialect) -> Issue:
    fields = fields_of(record)
    key, state = first_text(record, "key"), dialect.statuses.name(fields.get("status"))
    if not key or not state:
        raise TrackerError(f"issue.{'state' if key else 'identifier'} is required")
    created, updated = (_time(first_text(fields, name)) for name in ("created", "updated"))
    return Issue(
        id=first_text(record, "id") or key,
        identifier=key,
        title=first_text(fields, "summary") or key,
        state=state,
        state_type=_state_type(fields, state),
        description=dialect.markdown(fields.get("description")).strip() or None,
        priority=_priority(fields),
        labels=clean_labels(fields.get("labels") or ()),
        blockers=tuple(filter(None, (_blocker(link, dialect) for link in fields.get("issuelinks") or ()))),
        url=f"{base_url}/browse/{key}" if base_url else first_text(record, "url"),
        created_at=created,
        updated_at=updated,
        assignee_id=account(fields.get("assignee")),
        # A new comment moves `updated`.
        issue_event_cursor=str(at) if (at := epoch_ms(updated)) else None,
    )


def _time(time: str | None) -> str | None:
    """Some servers write `2026-03-01 12:00:00 UTC`."""
    return time and re.sub(r"^(\S+) (\S+) (?:UTC|GMT)$", r"\1T\2Z", time)


def _priority(fields: Any) -> int | None:
    """Its name may be translated, while that of its icon is not."""
    name, icon = (
        first_text(fields, "priority.name", "priority"),
        PRIORITY_ICON.search(first_text(fields, "priority.iconUrl") or ""),
    )
    return PRIORITIES.get((name or "").strip().lower()) or (PRIORITIES.get(icon[1]) if icon else None)


def _blocker(link: Any, dialect: Dialect) -> Blocker | None:
    other, kind = first_value(link, "inwardIssue", "inward_issue"), first_text(link, "type.name") or ""
    is_named = kind.lower() == (dialect.blocks or "").lower()
    is_blocking = is_named if dialect.blocks else BLOCKING.search(f"{kind} {dig(link, 'type', 'inward')}")
    if not other or not is_blocking:
        return None
    state = dialect.statuses.name(dig(other, "fields", "status"))
    state_type = _state_type(other["fields"], state) if state else None
    # A finished type unblocks other issues, so it must come from Jira's category and not from a name like "Dev Done".
    if state_type in ("completed", "canceled") and not _category(other["fields"]):
        state_type = None
    return Blocker(first_text(other, "id"), first_text(other, "key"), state, state_type)


def _category(fields: Any) -> StateType | None:
    names = (first_text(fields, f"status.{path}") or "" for path in ("statusCategory.key", "category", "color"))
    return next(filter(None, (CATEGORIES.get(name.lower()) for name in names)), None)


def _state_type(fields: Any, state: str) -> StateType:
    hinted = (kind for hint, kind in HINTS.items() if hint in state.lower())
    return _category(fields) or state_type_by_name(state) or next(hinted, None) or "started"
