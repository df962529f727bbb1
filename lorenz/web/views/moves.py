"""The reply to a person who has added or moved an issue. The routes and `lorenz move` share it."""

from msgspec.structs import replace

from lorenz.model.issue import Issue, state_key
from lorenz.model.json_values import Json
from lorenz.model.settings import TrackerSettings

SHOWN = ("id", "identifier", "title", "state")


def added_view(issue: Json) -> Json:
    message = f"Added {issue['identifier']} to {issue['state']}."
    return {"ok": True, "message": message, "issue": {field: issue[field] for field in SHOWN}}


def moved_view(before: Issue, after: Issue | None, asked: str, tracker: TrackerSettings) -> Json:
    """`after` is a read made after the move, which has the tracker's own name for the state."""
    # Some trackers' reads lag behind their writes.
    is_stale = after is not None and after.state == before.state and state_key(after.state) != state_key(asked)
    issue = after if after and not is_stale else replace(before, state=asked.strip())
    message = f"Moved {issue.identifier} to {issue.state}."
    if not tracker.is_active(issue.state) and not tracker.is_terminal(issue.state):
        # On a board and on GitHub any name is a state, so this is where a typing mistake shows.
        known = ", ".join((*tracker.active_states, *tracker.terminal_states))
        message += f" It waits there, since that is none of the workflow's states: {known}."
    return {"ok": True, "message": message, "issue": {field: getattr(issue, field) for field in SHOWN}}
