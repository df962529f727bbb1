"""The `github_*` tools."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lorenz.sdk import OptionError, Tool, ToolCall, ToolError, ToolPack, TrackerClient, TrackerError, TrackerSettings
from lorenz.tracker.github.client import GitHubClient
from lorenz.tracker.github.confinement import confine
from lorenz.tracker.github.records import CommentRecord, issue_number, to_comment, to_record
from lorenz.tracker.issues import issue_json
from lorenz.tracker.remote.rows import ISSUES, STRINGS, issue_rows, strings
from lorenz.tracker.remote.signature import HIDDEN, sign, unsigned
from lorenz.tracker.remote.tools import schema, tool

ISSUE = {"issueId": "The issue, such as GH-12 or 12."}
METHODS = ("GET", "POST", "PATCH", "PUT", "DELETE")
MAX_PATH_LENGTH = 4096


class GitHubPack(ToolPack):
    skills = (Path(__file__).with_name("lorenz-github"),)

    def configure(
        self, options: dict[str, Any], tracker: TrackerSettings, environ: Mapping[str, str]
    ) -> dict[str, Any]:
        if tracker.provider != "github":
            raise OptionError("github", "tools.github needs a github tracker, whose repository and token it uses")
        return options

    def tools(self, options: dict[str, Any], tracker: TrackerSettings, client: TrackerClient) -> Sequence[Tool]:
        assert isinstance(client, GitHubClient)
        tools, repo = GitHubTools(client), client.api.repo
        states = ", ".join((*tracker.active_states, *tracker.terminal_states))
        sources = {"issueIds": STRINGS, "states": STRINGS}
        new_issue = {"body": "Markdown.", "status": "A status to move it to.", "assignee": "A login."}
        request: dict[str, Any] = {
            "method": {"type": "string", "enum": list(METHODS), "description": "Default: GET."},
            "params": {"type": "object", "description": "The query, such as per_page and page."},
            "body": {"type": "object", "description": "Sent as JSON."},
        }
        return (
            tool("github_read_issue", f"Read an issue of {repo}.", schema(ISSUE), tools.read, read_only=True),
            tool(
                "github_query",
                f"Filter, sort and page issues: those in issueIds, or else those labelled `{client.label}` that are in "
                "one of `states` (default: the active ones).",
                schema({}, sources | ISSUES.input_schema()["properties"]),
                tools.query,
                read_only=True,
            ),
            tool(
                "github_update_status",
                "Move an issue to another status. A terminal one closes it, and any other reopens it.",
                schema(ISSUE | {"status": f"Any name. The workflow knows: {states}."}),
                tools.update_status,
            ),
            tool("github_list_comments", "List an issue's comments.", schema(ISSUE), tools.comments, read_only=True),
            tool("github_comment", "Add a comment to an issue.", schema(ISSUE | {"body": "Markdown."}), tools.comment),
            tool(
                "github_update_comment",
                "Replace the text of a comment.",
                schema({"commentId": "The comment's id.", "body": "Its whole new text, in Markdown."}),
                tools.update_comment,
            ),
            tool(
                "github_create_issue",
                f"Create an issue. Lorenz runs it only if `labels` has `{client.label}`.",
                schema({"title": "One line."}, {**new_issue, "labels": STRINGS}),
                tools.create,
            ),
            tool(
                "github_api",
                f"Call GitHub's REST API within {repo}, for pull requests, checks and the like.",
                schema({"path": f"/repos/{repo} or a path below it."}, request),
                tools.api,
            ),
        )


@dataclass(frozen=True)
class GitHubTools:
    github: GitHubClient

    def read(self, call: ToolCall) -> dict[str, Any]:
        return self._shown(self.github.read(_number(call)))

    def query(self, call: ToolCall) -> dict[str, Any]:
        query = ISSUES.parse(call.arguments)
        if names := strings(call, "issueIds"):
            return issue_rows(query, self.github.listing(self.github.look_up(names)))
        return issue_rows(query, self.github.by_states(strings(call, "states") or self.github.settings.active_states))

    def update_status(self, call: ToolCall) -> dict[str, Any]:
        self.github.move(_number(call), call.text("status").strip())
        return self.read(call)

    def comments(self, call: ToolCall) -> dict[str, Any]:
        return {"comments": list(map(_comment_json, self.github.comments(_number(call))))}

    def comment(self, call: ToolCall) -> dict[str, Any]:
        return {"ok": True} | self._write_comment("POST", f"issues/{_number(call)}/comments", call)

    def update_comment(self, call: ToolCall) -> dict[str, Any]:
        if not (comment_id := _name(call, "commentId")).isdecimal():
            raise ToolError("'commentId' must be a comment's number, as github_list_comments gives it")
        return self._write_comment("PATCH", f"issues/comments/{int(comment_id)}", call)

    def create(self, call: ToolCall) -> dict[str, Any]:
        status, assignee = call.text("status", "").strip(), call.text("assignee", "").strip() or self.github.assignee()
        fields = {"title": call.text("title").strip(), "body": call.text("body", ""), "labels": strings(call, "labels")}
        raw = self.github.api.write("POST", "issues", fields | {"assignees": [assignee] if assignee else []})
        number = to_record(raw).number
        try:
            if status:
                self.github.move(number, status)
            return self._shown(self.github.read(number) if status else raw)
        except TrackerError as error:
            raise ToolError(f"GH-{number} was created, so don't create it again. Then: {error}") from None

    def api(self, call: ToolCall) -> dict[str, Any]:
        method, target = call.text("method", "GET").strip().upper(), call.text("path")
        params, body = call.arguments.get("params"), call.arguments.get("body")
        if method not in METHODS:
            raise ToolError(f"'method' must be one of {', '.join(METHODS)}")
        if len(target) > MAX_PATH_LENGTH:
            raise ToolError(f"'path' is longer than {MAX_PATH_LENGTH} characters")
        if not isinstance(params, dict | None) or not isinstance(body, dict | list | None):
            raise ToolError("'params' and 'body' must be objects")
        path, below = confine(self.github.api.repo, method, target)
        route = "/".join(below).lower().split("/")
        if route[0] == "issues" and "comments" in route[1:3] and isinstance(body, dict) and body.get("body"):
            body = body | {"body": sign(str(body["body"]), HIDDEN)}
        query = {key: str(value).lower() if isinstance(value, bool) else value for key, value in (params or {}).items()}
        reply = self.github.api.raw(method, path, query, body)
        result = {"status": reply.status, "body": reply.text or None if reply.data is None else reply.data}
        if reply.status >= 300:
            location = {"location": reply.headers["Location"]} if "Location" in reply.headers else {}
            raise ToolError(f"github api status {reply.status}", **result, **location)
        return result | ({"hasNextPage": True} if "next" in reply.links else {})

    def _write_comment(self, method: str, path: str, call: ToolCall) -> dict[str, Any]:
        raw = self.github.api.write(method, path, {"body": sign(call.text("body"), HIDDEN)})
        return {"comment": _comment_json(to_comment(raw))}

    def _shown(self, raw: Any) -> dict[str, Any]:
        return {"issue": issue_json(self.github.issue(to_record(raw)), raw)}


def _name(call: ToolCall, argument: str) -> str:
    """Agents send numbers as numbers, whatever the schema says."""
    value = call.arguments.get(argument)
    return str(value) if type(value) is int else call.text(argument).strip()


def _number(call: ToolCall) -> int:
    if not (number := issue_number(_name(call, "issueId"))):
        raise ToolError("'issueId' must be an issue's number, such as GH-12 or 12")
    return number


def _comment_json(comment: CommentRecord) -> dict[str, Any]:
    return {
        "id": str(comment.id),
        "body": unsigned(comment.body or ""),
        "author": comment.user and comment.user.login,
        "collaborator": comment.by_collaborator,
        "createdAt": comment.created_at.isoformat().replace("+00:00", "Z"),
        "updatedAt": comment.updated_at.isoformat().replace("+00:00", "Z"),
        "url": comment.html_url,
    }
