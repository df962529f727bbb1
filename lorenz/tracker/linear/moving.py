"""Finds an issue by any name that Linear takes, and moves it. The client and the tools share it."""

from typing import Any

from lorenz.model.issue import state_key
from lorenz.model.json_values import Json
from lorenz.sdk import ToolError
from lorenz.tracker.linear import queries
from lorenz.tracker.linear.api import Api, NotFound


def find_issue(api: Api, query: str, name: str) -> Any:
    try:
        node = api.run(query, id=name)
    except NotFound:
        raise ToolError(f"Linear issue {name} not found") from None
    if node.get("trashed"):
        raise ToolError(f"Linear issue {name} was deleted")
    return node


def find_state(api: Api, team_id: str, status: str) -> Any:
    states = api.nodes("workflowStates", queries.STATES, teams=[team_id])
    state = next((state for state in states if state_key(state["name"]) == state_key(status)), None)
    if not state:
        names = ", ".join(state["name"] for state in states)
        raise ToolError(f'the issue\'s team has no state "{status}". Use one of: {names}.')
    return state


def move_issue(api: Api, name: str, status: str) -> Json:
    """Returns the issue's `id`, `identifier` and new `state`."""
    issue = find_issue(api, queries.TEAM, name)
    state = find_state(api, issue["team"]["id"], status)
    moved: Json = api.run(queries.MOVE, id=issue["id"], state=state["id"]).get("issue") or {}
    return moved | {"state": state["name"]}
