"""Issues from loosely spelt records, and issues as tools show them. Shared by the providers."""

from collections.abc import Iterable, Mapping
from typing import Any, get_args

import msgspec

from lorenz.model.issue import Blocker, Issue, StateType, state_key
from lorenz.sdk import TrackerError

STATE_TYPES: dict[str, StateType] = {name: name for name in get_args(StateType)}
TYPES_BY_NAME: dict[str, StateType] = {
    "todo": "unstarted",
    "in progress": "started",
    "done": "completed",
    "cancelled": "canceled",
    "canceled": "canceled",
    "backlog": "backlog",
    "triage": "triage",
}


def state_type_by_name(state: str) -> StateType | None:
    return TYPES_BY_NAME.get(state_key(state))


def clean_labels(labels: Iterable[str]) -> tuple[str, ...]:
    return tuple(label.strip().lower() for label in labels if label.strip())


def issue_json(issue: Issue, raw: Any = None) -> dict[str, Any]:
    """`raw` is the tracker's own record."""
    shown = _camel_cased(issue)
    return shown | {"labels": list(issue.labels), "blockers": list(map(_camel_cased, issue.blockers)), "raw": raw}


def from_record(record: Mapping[str, Any], assignee: str | None = None) -> Issue:
    """Read an issue in any accepted spelling. `assignee` is the workflow's filter."""
    given: dict[str, Any] = {name: _text(record, name) for name in ("id", "identifier", "title")}
    given |= {"state": _state(record), "stateType": _state_type(record)}
    for name, value in given.items():
        if value is None:
            raise TrackerError(f"issue.{name} is required")
    priority = record.get("priority")
    assignee_id = _text(record.get("assignee"), "id") or _text(record, "assignee_id")
    labels = (label if isinstance(label, str) else _text(label, "name") or "" for label in _list(record, "labels"))
    is_ours = not assignee or (assignee_id or "").lower() == assignee.lower()
    return Issue(
        id=given["id"],
        identifier=given["identifier"],
        title=given["title"],
        state=given["state"],
        state_type=given["stateType"],
        description=_text(record, "description"),
        priority=int(priority) if priority in (1, 2, 3, 4) and priority is not True else None,
        labels=clean_labels(labels),
        blockers=_blockers(record),
        url=_text(record, "url"),
        branch_name=_text(record, "branch_name"),
        created_at=_text(record, "created_at"),
        updated_at=_text(record, "updated_at"),
        assignee_id=assignee_id,
        assigned_to_worker=is_ours and record.get("assignedToWorker") is not False,
        issue_event_cursor=_text(record, "issue_event_cursor"),
    )


def _blockers(record: Mapping[str, Any]) -> tuple[Blocker, ...]:
    related = [
        relation.get("relatedIssue") or relation.get("issue")
        for relation in _list(record, "relations")
        if state_key(_text(relation, "type") or "") == "blocks"
    ]
    return tuple(
        Blocker(_text(blocker, "id"), _text(blocker, "identifier"), _state(blocker), _state_type(blocker))
        for blocker in _list(record, "blockers") or related
        if isinstance(blocker, dict)
    )


def _state(record: Mapping[str, Any]) -> str | None:
    return _text(record.get("state"), "name") or _text(record, "state") or _text(record, "state_name")


def _state_type(record: Mapping[str, Any]) -> StateType | None:
    return STATE_TYPES.get(state_key(_text(record.get("state"), "type") or _text(record, "state_type") or ""))


def _text(record: Any, key: str) -> str | None:
    """A non-blank string under `key` or its camelCase."""
    values = (record.get(key), record.get(_camel(key))) if isinstance(record, Mapping) else ()
    return next((value for value in values if isinstance(value, str) and value.strip()), None)


def _list(record: Mapping[str, Any], key: str) -> list[Any]:
    value = record.get(key)
    return value if isinstance(value, list) else []


def _camel_cased(struct: msgspec.Struct) -> dict[str, Any]:
    return {_camel(name): value for name, value in msgspec.structs.asdict(struct).items()}


def _camel(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(map(str.capitalize, rest))
