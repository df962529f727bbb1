"""The `jira_*` tools."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lorenz.model.issue import state_key
from lorenz.sdk import Tool, ToolCall, ToolError, ToolPack, TrackerClient, TrackerError, TrackerSettings
from lorenz.tracker.issues import issue_json
from lorenz.tracker.jira.client import JiraClient
from lorenz.tracker.jira.jql import named_assignee
from lorenz.tracker.jira.records import to_comment
from lorenz.tracker.remote.rows import ISSUES, STRINGS, issue_rows, strings
from lorenz.tracker.remote.tools import schema, tool

ISSUE = {"issueId": "The issue's key, such as ENG-12, or its id."}


class JiraPack(ToolPack):
    skills = (Path(__file__).with_name("lorenz-jira"),)

    def tools(self, options: dict[str, Any], tracker: TrackerSettings, client: TrackerClient) -> Sequence[Tool]:
        tools = JiraTools(client)
        sources = {
            "issueIds": STRINGS | {"description": "Keys or ids."},
            "query": "JQL, not limited to the workflow's scope.",
            "states": STRINGS | {"description": "Statuses, within the workflow's scope."},
        }
        new_issue = {"body": "Markdown.", "status": "A status to move it to.", "assignee": "An account id."}
        return (
            tool("jira_read_issue", "Read a Jira issue. Its description is Markdown.", schema(ISSUE), tools.read, True),
            tool(
                "jira_query",
                "Filter, sort and page Jira issues. They come from the first given of issueIds, query and states, "
                "or else are those that Lorenz may run.",
                schema({}, sources | ISSUES.input_schema()["properties"]),
                tools.query,
                read_only=True,
            ),
            tool(
                "jira_update_status",
                "Move a Jira issue to another status.",
                schema(ISSUE | {"status": "The name of the status, or of a transition."}),
                tools.update_status,
            ),
            tool("jira_list_comments", "List an issue's comments, as Markdown.", schema(ISSUE), tools.comments, True),
            tool(
                "jira_comment", "Add a comment to a Jira issue.", schema(ISSUE | {"body": "Markdown."}), tools.comment
            ),
            tool(
                "jira_update_comment",
                "Replace the text of a comment.",
                schema(ISSUE | {"commentId": "The comment's id.", "body": "Its whole new text, in Markdown."}),
                tools.update_comment,
            ),
            tool(
                "jira_create_issue",
                "Create an issue in the workflow's first project. It does not run until someone labels it `agent`.",
                schema({"title": "One line."}, new_issue),
                tools.create,
            ),
        )


@dataclass(frozen=True)
class JiraTools:
    client: TrackerClient

    @property
    def jira(self) -> JiraClient:
        if not isinstance(self.client, JiraClient):
            raise ToolError(f"jira tools need a jira or jira-mcp tracker, and this is {self.client.settings.provider}")
        return self.client

    def read(self, call: ToolCall) -> dict[str, Any]:
        return self._shown(call.text("issueId").strip())

    def query(self, call: ToolCall) -> dict[str, Any]:
        query = ISSUES.parse(call.arguments)
        if names := strings(call, "issueIds"):
            return issue_rows(query, self.jira.look_up(names))
        if jql := call.text("query", "") or call.text("jql", ""):
            return issue_rows(query, self.jira.listing(self.jira.search(jql)))
        states = strings(call, "states")
        return issue_rows(query, self.jira.by_states(states) if states else self.jira.candidates())

    def update_status(self, call: ToolCall) -> dict[str, Any]:
        self.jira.move(call.text("issueId").strip(), call.text("status").strip())
        return self.read(call)

    def comments(self, call: ToolCall) -> dict[str, Any]:
        return {"comments": list(map(to_comment, self.jira.comments(call.text("issueId").strip())))}

    def comment(self, call: ToolCall) -> dict[str, Any]:
        comment = to_comment(self.jira.write_comment(call.text("issueId").strip(), call.text("body")))
        return {"ok": True} | ({"comment": comment} if comment["id"] else {})

    def update_comment(self, call: ToolCall) -> dict[str, Any]:
        name, comment_id = call.text("issueId").strip(), call.text("commentId").strip()
        return {"comment": to_comment(self.jira.write_comment(name, call.text("body"), comment_id))}

    def create(self, call: ToolCall) -> dict[str, Any]:
        settings, title, status = self.jira.settings, call.text("title").strip(), call.text("status", "").strip()
        if not settings.options["project_keys"]:
            raise ToolError("tracker.project_keys is required to create Jira issues")
        assignee = named_assignee(call.text("assignee", "") or settings.assignee)
        key = self.jira.create(settings.options["project_keys"][0], title, call.text("body", ""), status, assignee)
        try:
            shown = self._shown(key)
            if status and state_key(shown["issue"]["state"]) != state_key(status):
                self.jira.move(key, status)
                shown = self._shown(key)
        except (ToolError, TrackerError) as error:
            details = error.details if isinstance(error, ToolError) else {}
            raise ToolError(f"{key} was created, so don't create it again. Then: {error}", **details) from None
        return shown

    def _shown(self, name: str) -> dict[str, Any]:
        record = self.jira.read(name)
        return {"issue": issue_json(self.jira.issue(record), record)}
