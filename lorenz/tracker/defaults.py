"""What a plug-in's tool does to issues, if it does not declare that but is named as docs/plugins.md asks."""

import logging
from dataclasses import replace
from typing import Any

import orjson

from lorenz.model.json_values import first_text
from lorenz.sdk import Move, Tool, ToolCall, ToolError, TrackerClient

log = logging.getLogger(__name__)

NAMES_IN_A_RESULT = ("issue.id", "issue.identifier", "issue.key", "id", "identifier", "key", "issueId")


def with_defaults(tool: Tool, client: TrackerClient) -> Tool:
    if tool.name.endswith("_update_status") and not tool.move:
        return _with_move(tool, client)
    if tool.name.endswith("_create_issue") and not tool.new_issue:
        return _with_new_issue(tool, client)
    return tool


def _with_new_issue(tool: Tool, client: TrackerClient) -> Tool:
    def title(call: ToolCall) -> str:
        # With no title, only a call with the very same arguments is taken for a repeat.
        given = first_text(call.arguments, "title", "summary")
        return given.strip() if given else orjson.dumps(call.arguments, option=orjson.OPT_SORT_KEYS).decode()

    def create(call: ToolCall) -> Any:
        result = tool.call(call)
        if name := first_text(result, *NAMES_IN_A_RESULT):
            call.made(name, name)
            try:
                issues = client.by_ids([name]).issues
            except Exception as error:  # The issue exists, so the agent must not be told that the call failed.
                log.warning("%s was made but could not be read, so it is known only by that name: %s", name, error)
                return result
            if issues:
                call.made(issues[0].id, issues[0].identifier)
        return result

    return replace(tool, call=create, new_issue=title)


def _with_move(tool: Tool, client: TrackerClient) -> Tool:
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
