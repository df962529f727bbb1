"""The fields that Jira requires for a transition or a new issue. Pure.

A `screen` is Jira's description of the fields that it takes there, by their ids.
"""

from typing import Any

from lorenz.model.issue import state_key
from lorenz.model.json_values import Json, dig, first_text
from lorenz.sdk import ToolError
from lorenz.tracker.jira.jql import LABEL
from lorenz.tracker.jira.statuses import is_named

MAX_CHOICES = 30
# Jira's own resolutions. Their ids are the same in every language.
FINISHED = ("Done", "Fixed", "10000", "1")
DROPPED = ("Won't Do", "Won't Fix", "Declined", "Cancelled", "Canceled")
DROPPING_WORDS = ("cancel", "declin", "reject", "won't")  # In the name of a status.


def for_transition(screen: Json | None, status: str, by_status: Json) -> Json:
    """`by_status` is `tracker.transition_fields`. Jira refuses a field that is not on the screen, if that is known."""
    configured = {state_key(name): values for name, values in by_status.items()}.get(state_key(status), {})
    needs_resolution = dig(screen, "resolution", "required")
    chosen = defaults(screen or {}, ["resolution"] if needs_resolution else [], status)
    return chosen | {key: value for key, value in configured.items() if screen is None or key in screen}


def defaults(screen: Json, keys: list[str], status: str = "") -> Json:
    """The default of each of these fields that has one."""
    values = {key: dig(screen.get(key), "defaultValue") for key in keys}
    if "resolution" in keys and (resolution := _resolution(screen.get("resolution"), status)):
        values["resolution"] = {"id": resolution["id"]}
    return with_values(values)


def with_values(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value not in (None, "", [])}


def refusal(what: str, reason: str, screen: Json | None, option: str) -> ToolError:
    fix = f"If a field is missing, set it under tracker.{option}, or pass it in the tool's `fields`."
    listed = "; ".join(_described(key, field) for key, field in (screen or {}).items())
    return ToolError(f"Jira refused to {what}: {reason.rstrip('.')}. {fix}" + (f" Fields: {listed}." if listed else ""))


def from_agent(given: Any) -> Json:
    """The fields that an agent gave. It may not use them to have an issue run, or to reach another project."""
    if not isinstance(given, dict | None):
        raise ToolError('\'fields\' must be an object, such as {"resolution": {"name": "Done"}}')
    for key, value in (given or {}).items():
        if key.strip().lower() == "project":
            raise ToolError("'fields' may not set the project")
        if key.strip().lower() == "labels" and not _are_harmless_labels(value):
            raise ToolError(f"'fields.labels' must be a list of single words, without `{LABEL}`: a person adds that")
    return given or {}


def _are_harmless_labels(labels: Any) -> bool:
    return isinstance(labels, list) and all(
        isinstance(label, str) and "," not in label and state_key(label) != LABEL for label in labels
    )


def _resolution(field: Any, status: str) -> Any:
    """One that is named as the status is, or else what Jira's own form would offer."""
    allowed = dig(field, "allowedValues") or []
    is_dropped = any(word in status.lower() for word in DROPPING_WORDS)
    names = (status, *(DROPPED if is_dropped else ()), first_text(field, "defaultValue.id"), *FINISHED)
    found = (value for name in names if name for value in allowed if is_named(value, name) or value["id"] == name)
    return next(found, allowed[0] if len(allowed) == 1 else None)


def _described(key: str, field: Any) -> str:
    choices = [first_text(value, "name", "value", "id") or "" for value in dig(field, "allowedValues") or ()]
    shown = ", ".join(choices[:MAX_CHOICES]) + (", and more" if len(choices) > MAX_CHOICES else "")
    facts = (first_text(field, "name"), first_text(field, "schema.type"), dig(field, "required") and "required")
    return f"{key} ({', '.join(filter(None, (*facts, shown and f'from: {shown}')))})"
