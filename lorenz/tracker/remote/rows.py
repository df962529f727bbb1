"""Issues as the rows of a `*_query` tool."""

from typing import Any

from lorenz.sdk import Listing, ToolCall, ToolError
from lorenz.tracker.issues import issue_json
from lorenz.tracker.query import Query, Table

ISSUES = Table(
    fields=(
        "id",
        "identifier",
        "title",
        "description",
        "state",
        "stateType",
        "labels",
        "url",
        "createdAt",
        "updatedAt",
    ),
    default_select=("id", "identifier", "title", "state", "stateType", "labels", "url"),
)
STRINGS = {"type": "array", "items": {"type": "string"}}


def issue_rows(query: Query, listing: Listing) -> dict[str, Any]:
    result = query.run({field: shown[field] for field in ISSUES.fields} for shown in map(issue_json, listing.issues))
    skipped = [{"id": name, "error": error} for name, error in listing.unreadable.items()]
    return result | ({"skipped": skipped} if skipped else {})


def strings(call: ToolCall, name: str) -> list[str]:
    """An optional list of strings."""
    given = call.arguments.get(name) or []
    if not isinstance(given, list) or not all(isinstance(item, str) for item in given):
        raise ToolError(f"'{name}' must be an array of strings")
    return [item.strip() for item in given if item.strip()]
