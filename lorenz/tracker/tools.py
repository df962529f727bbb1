"""What the packs' tools share: schemas, arguments, results, and `scope: issue`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from lorenz.sdk import Tool, ToolCall, ToolError, TrackerClient
from lorenz.tracker.loose import Json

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


def in_scope(tools: Sequence[Tool], options: Json, client: TrackerClient) -> Sequence[Tool]:
    """A query or a raw API call could reach any issue, so those tools are left out."""

    def confined(tool: Tool) -> Tool:
        def call(call: ToolCall) -> Any:
            name = str(call.arguments.get("issueId") or call.issue_id).strip()
            if name != call.issue_id:
                own = next((issue.identifier for issue in client.by_ids([call.issue_id]).issues), call.issue_id)
                if name.lower() != own.lower():
                    raise ToolError(f"this run may only use its own issue, {own} (the pack's scope is issue)")
            return tool.call(replace(call, arguments=call.arguments | {"issueId": call.issue_id}))

        return replace(tool, call=call)

    if options.get("scope") != "issue":
        return tools
    creating = [tool for tool in tools if tool.name.endswith("_create_issue")]
    return [*(confined(tool) for tool in tools if "issueId" in tool.input_schema["properties"]), *creating]
