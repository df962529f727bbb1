"""The move of a plug-in's tool that declares none, but is named as docs/plugins.md asks."""

from dataclasses import replace

from lorenz.sdk import Move, Tool, ToolCall, ToolError, TrackerClient


def with_default_move(tool: Tool, client: TrackerClient) -> Tool:
    if tool.move or not tool.name.endswith("_update_status"):
        return tool
    # A tool whose schema lists its arguments without `issueId` moves the run's own issue, whatever it is sent.
    listed = tool.input_schema.get("properties")
    takes_issue = not listed or "issueId" in listed

    def move(call: ToolCall) -> Move:
        name = str(call.arguments.get("issueId") or "").strip() if takes_issue else ""
        state = call.text("status").strip()
        return Move(_issue_id(name, call, client), state)

    return replace(tool, move=move)


def _issue_id(name: str, call: ToolCall, client: TrackerClient) -> str:
    if name in ("", call.issue_id, call.issue_identifier):
        return call.issue_id
    if found := client.by_ids([name]).issues:
        return found[0].id
    # The tool may accept spellings that `by_ids` does not, such as `#7` or `eng-7` for ENG-7.
    plain = name.lstrip("#").casefold()
    for own in client.by_ids([call.issue_id]).issues:
        identifier = own.identifier.lstrip("#").casefold()
        if plain in (own.id.casefold(), identifier) or identifier.endswith(f"-{plain}") or name == own.url:
            return own.id
    raise ToolError(f'the tracker lists no issue "{name}", so nothing was moved. Give its id or its identifier.')
