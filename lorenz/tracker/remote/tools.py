"""Tools whose requests go ahead of polls, and their input schemas."""

from collections.abc import Callable, Mapping
from typing import Any

from lorenz.sdk import Tool, ToolCall
from lorenz.tracker.remote.limiter import tool_call

Arguments = Mapping[str, str | dict[str, Any]]  # Name -> a string argument's description, or any other's schema.


def schema(required: Arguments, optional: Arguments | None = None) -> dict[str, Any]:
    properties = {
        name: {"type": "string", "description": given} if isinstance(given, str) else given
        for name, given in {**required, **(optional or {})}.items()
    }
    return {"type": "object", "properties": properties, "required": list(required)}


def tool(
    name: str, description: str, input_schema: dict[str, Any], call: Callable[[ToolCall], Any], read_only: bool = False
) -> Tool:
    return Tool(name, description, input_schema, tool_call()(call), read_only)
