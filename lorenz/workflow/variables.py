"""What a template can see."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from msgspec.structs import asdict

from lorenz.model.issue import Issue
from lorenz.workflow.errors import Problem, nearest


class Reference(NamedTuple):
    path: list[Any]
    typed: str
    line: int


def issue_variables(issue: Issue) -> dict[str, Any]:
    fields = asdict(issue)
    del fields["issue_event_cursor"]
    blocked_by = [asdict(blocker) for blocker in fields.pop("blockers")]
    return {"issue": fields | {"labels": list(issue.labels), "blocked_by": blocked_by}}


def prompt_variables(issue: Issue, attempt: int | None, slot: int, ensemble_size: int) -> dict[str, Any]:
    ensemble = {"enabled": ensemble_size > 1, "slot_index": slot, "size": ensemble_size}
    return issue_variables(issue) | {"attempt": attempt or None, "ensemble": ensemble}


def join_surrogates(text: str) -> str:
    """Joins an emoji that a template spells as two escapes. Half of one could not be sent."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def check_reference(reference: Reference, sample: Mapping[str, Any]) -> Problem | None:
    """Follows a path through variables in which every field has a value."""
    value: Any = sample
    for depth, name in enumerate(reference.path):
        if isinstance(value, list) and (isinstance(name, int) or name in ("first", "last")):
            value = value[0]
        elif not isinstance(name, str) or (depth and name == "size"):
            return None
        elif isinstance(value, Mapping) and name in value:
            value = value[name]
        else:
            known = list(value) if isinstance(value, Mapping) else []
            fields = [f"issue.{field}" for field in sample["issue"]] if not depth else []
            near = nearest(name, known) or nearest(f"issue.{name}", fields)
            near = f"{reference.typed.rpartition(name)[0]}{near}" if near else None
            fix = f"Use one of: {', '.join(known)}." if known else f"Remove .{name}: that value has no fields."
            return Problem(
                f"undefined variable: {reference.typed}", reference.line, f"Did you mean {near}?" if near else fix
            )
    return None
