"""What the packs' tools share: schemas, arguments, results, and `scope: issue`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from lorenz.model.json_values import Json
from lorenz.sdk import Tool, ToolCall, ToolError, TrackerClient

Arguments = Mapping[str, str | Json]  # Name -> a string argument's description, or any other's schema.


def schema(required: Arguments, optional: Arguments | None = None) -> Json:
    properties = {
        name: {"type": "string", "description": given} if isinstance(given, str) else given
        for name, given in {**required, **(optional or {})}.items()
    }
    return {"type": "object", "properties": properties, "required": list(required)}


def strings_schema(description: str | None = None) -> Json:
    return present(type="array", items={"type": "string"}, description=description)


def strings(call: ToolCall, name: str) -> list[str]:
    """An optional list. Agents send numbers as numbers, whatever the schema says."""
    given = call.arguments.get(name) or []
    if not isinstance(given, list) or not all(type(item) in (str, int) for item in given):
        raise ToolError(f"'{name}' must be an array of strings")
    return [text for item in given if (text := str(item).strip())]


def present(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def skipped(unreadable: Mapping[str, str]) -> list[Json]:
    return [{"id": name, "error": error} for name, error in unreadable.items()]


def is_own_issue(name: str, call: ToolCall) -> bool:
    """Whether `name` is plainly the calling run's issue. If not, it may still be another spelling of it."""
    return name.lower() in (call.issue_id.lower(), (call.issue_identifier or call.issue_id).lower())


def in_scope(tools: Sequence[Tool], options: Json, client: TrackerClient) -> Sequence[Tool]:
    """The tools that the pack's scope allows.

    Under `scope: issue`, queries and raw API calls are left out, since they could reach any issue.
    """

    def confined(action: Callable[[ToolCall], Any]) -> Callable[[ToolCall], Any]:
        def on_own_issue(call: ToolCall) -> Any:
            name = str(call.arguments.get("issueId") or call.issue_id).strip()
            if not is_own_issue(name, call):
                own = next((issue.identifier for issue in client.by_ids([call.issue_id]).issues), call.issue_id)
                if name.lower() != own.lower():
                    raise ToolError(f"this run may only use its own issue, {own} (the pack's scope is issue)")
            return action(replace(call, arguments=call.arguments | {"issueId": call.issue_id}))

        return on_own_issue

    if options.get("scope") != "issue":
        return tools
    issueless = [tool for tool in tools if tool.name.endswith(("_create_issue", "_user_info"))]
    naming = (tool for tool in tools if "issueId" in tool.input_schema["properties"])
    return [*(replace(t, call=confined(t.call), move=t.move and confined(t.move)) for t in naming), *issueless]
