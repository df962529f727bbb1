"""Issues from loosely spelt records, and issues as tools show them. Shared by the providers."""

from collections.abc import Iterable
from typing import Any, TypeVar, get_args

import msgspec
from msgspec.structs import replace

from lorenz.model.issue import Blocker, Issue, Listing, StateType, state_key
from lorenz.model.json_values import Json, first_text, first_value
from lorenz.sdk import TrackerError, TrackerSettings
from lorenz.workflow.reader import camel_case

STATE_TYPES: dict[str, StateType] = {name: name for name in get_args(StateType)}
OPTIONAL_TEXTS = ("description", "url", "branch_name", "created_at", "updated_at", "issue_event_cursor")
TYPES_BY_NAME: dict[str, StateType] = {
    "todo": "unstarted",
    "in progress": "started",
    "done": "completed",
    "cancelled": "canceled",
    "canceled": "canceled",
    "backlog": "backlog",
    "triage": "triage",
}

Typed = TypeVar("Typed", Issue, Blocker)


def state_type_by_name(state: str) -> StateType | None:
    return TYPES_BY_NAME.get(state_key(state))


def without_guessed_ends(listing: Listing, settings: TrackerSettings) -> Listing:
    """Corrects the state types that were guessed from names.

    Unless Done is terminal, work may wait there, and must go on blocking.
    """

    def corrected(item: Typed) -> Typed:
        is_guess = item.state_type == "completed" and not settings.is_terminal(item.state or "")
        return replace(item, state_type="started") if is_guess else item

    if settings.is_terminal("Done"):
        return listing
    issues = (replace(corrected(issue), blockers=tuple(map(corrected, issue.blockers))) for issue in listing.issues)
    return replace(listing, issues=tuple(issues))


def workflow_states(settings: TrackerSettings) -> tuple[str, ...]:
    review = (settings.review_state,) if settings.review_state else ()
    return (*settings.active_states, *review, *settings.terminal_states)


def spelt(state: str, settings: TrackerSettings) -> str:
    """A state as the workflow spells it, if the workflow has it."""
    return next((name for name in workflow_states(settings) if state_key(name) == state_key(state)), state.strip())


def is_inherited(label: str) -> bool:
    """Whether an issue's parts get this label. Any label may route them, but an ensemble's would multiply the cost."""
    return not label.strip().lower().startswith("ensemble:")


def clean_labels(labels: Iterable[str]) -> tuple[str, ...]:
    return tuple(label.strip().lower() for label in labels if label.strip())


def issue_json(issue: Issue, raw: Any = None) -> Json:
    """`raw` is the tracker's own record."""
    shown = _camel_cased(issue)
    del shown["archived"]  # Agents' prompts and scripts know the shape without it.
    return shown | {"labels": list(issue.labels), "blockers": list(map(_camel_cased, issue.blockers)), "raw": raw}


def from_record(record: Json, assignee: str | None = None) -> Issue:
    """Read an issue in any accepted spelling. `assignee` is the workflow's filter."""
    given: Json = {name: first_text(record, name) for name in ("id", "identifier", "title")}
    given |= {"state": _state(record), "state_type": _state_type(record)}
    for name, value in given.items():
        if value is None:
            raise TrackerError(f"issue.{camel_case(name)} is required")
    given |= {name: first_text(record, name, camel_case(name)) for name in OPTIONAL_TEXTS}
    priority, assignee_id = record.get("priority"), first_text(record, "assignee.id", "assignee_id", "assigneeId")
    labels = (label if isinstance(label, str) else first_text(label, "name") or "" for label in _list(record, "labels"))
    is_ours = not assignee or (assignee_id or "").lower() == assignee.lower()
    return Issue(
        **given,
        priority=int(priority) if priority in (1, 2, 3, 4) and priority is not True else None,
        labels=clean_labels(labels),
        blockers=_blockers(record),
        assignee_id=assignee_id,
        assigned_to_worker=is_ours and record.get("assignedToWorker") is not False,
    )


def _blockers(record: Json) -> tuple[Blocker, ...]:
    relations = (
        found for found in _list(record, "relations") if state_key(first_text(found, "type") or "") == "blocks"
    )
    return tuple(
        Blocker(first_text(blocker, "id"), first_text(blocker, "identifier"), _state(blocker), _state_type(blocker))
        for blocker in _list(record, "blockers") or (first_value(found, "relatedIssue", "issue") for found in relations)
        if isinstance(blocker, dict)
    )


def _state(record: Json) -> str | None:
    return first_text(record, "state.name", "state", "state_name", "stateName")


def _state_type(record: Json) -> StateType | None:
    return STATE_TYPES.get(state_key(first_text(record, "state.type", "state_type", "stateType") or ""))


def _list(record: Json, key: str) -> list[Any]:
    value = record.get(key)
    return value if isinstance(value, list) else []


def _camel_cased(struct: msgspec.Struct) -> Json:
    return {camel_case(name): value for name, value in msgspec.structs.asdict(struct).items()}
