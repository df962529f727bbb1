"""`tools.<pack>.scope: issue`, which keeps a run to its own issue."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from lorenz.sdk import Tool, ToolCall, ToolError, TrackerClient
from lorenz.tracker.remote.limiter import tool_call
from lorenz.tracker.remote.options import Options


def read_scope(options: Options, pack: str, is_own_tracker: bool = True) -> dict[str, Any]:
    scope = (options.text("scope") or "all").lower()
    if scope not in ("all", "issue"):
        options.fail("scope", f"tools.{pack}.scope must be all or issue")
    elif scope == "issue" and not is_own_tracker:
        options.fail("scope", f"tools.{pack}.scope: issue needs a {pack} tracker, or no run has an issue there")
    return {"scope": scope} if scope == "issue" else {}


def in_scope(tools: Sequence[Tool], options: dict[str, Any], client: TrackerClient) -> Sequence[Tool]:
    """A query or a raw API call could reach any issue, so those tools are left out."""

    def confined(tool: Tool) -> Tool:
        @tool_call()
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
