"""The `github_*` tools."""

from collections.abc import Sequence

import orjson

from lorenz.remote.errors import acknowledgement
from lorenz.remote.loose import Json
from lorenz.remote.signature import HIDDEN, sign, unsigned
from lorenz.sdk import Listing, Move, Tool, ToolCall, ToolError, TrackerClient
from lorenz.tracker.github.client import GitHubClient, names_of_new
from lorenz.tracker.github.raw import METHODS, Request, read_request
from lorenz.tracker.github.records import CommentRecord, issue_number, to_comment, to_record
from lorenz.tracker.issue_tools import IssueTools
from lorenz.tracker.issues import issue_json, spelt, workflow_states
from lorenz.tracker.tools import schema, strings, strings_schema


class GitHubTools(IssueTools):
    pack = "github"
    issue_help = "The issue, such as GH-12 or 12."
    create_arguments = {"assignee": "A login.", "labels": strings_schema()}
    query_arguments = {}
    finds_comment_by_id = True

    def __init__(self, github: TrackerClient) -> None:
        assert isinstance(github, GitHubClient)
        self.github = github
        states = ", ".join(workflow_states(github.settings))
        self.status_help = f"Any name. The workflow knows: {states}. A terminal one closes it; any other reopens it."
        self.query_help = (
            f"Filter, sort and page issues: those in issueIds, or else those labelled `{github.label}` that are in "
            "one of `states` (default: the active ones)."
        )
        self.create_help = f"Create an issue. Lorenz runs it only if `labels` has `{github.label}`."

    def tools(self) -> Sequence[Tool]:
        repo = self.github.api.repo
        request: Json = {
            "method": {"type": "string", "enum": list(METHODS), "description": "Default: GET."},
            "params": {"type": "object", "description": "The query, such as per_page and page."},
            "body": {"type": "object", "description": "Sent as JSON."},
        }
        purpose = (
            f"Call GitHub's REST API within {repo}, for pull requests, checks and the like. It can't merge, approve, "
            "push or change an issue's status."
        )
        arguments = schema({"path": f"/repos/{repo} or a path below it."}, request)
        api = Tool("github_api", purpose, arguments, self._api, edits=self._edits, new_issue=self._new_title)
        return (*super().tools(), api)

    def read(self, name: str) -> Json:
        raw = self.github.read(_number(name))
        return issue_json(self.github.issue(to_record(raw)), raw)

    def find(self, call: ToolCall) -> Listing:
        if names := strings(call, "issueIds"):
            return self.github.listing(self.github.look_up(names))
        return self.github.by_states(strings(call, "states") or self.github.settings.active_states)

    def move(self, name: str, status: str) -> None:
        self.github.move(str(_number(name)), status)

    def planned_move(self, name: str, status: str, call: ToolCall) -> Move:
        return Move(str(_number(name)), spelt(status, self.github.settings))

    def comments(self, name: str) -> list[Json]:
        return list(map(_comment_json, self.github.comments(_number(name))))

    def write_comment(self, name: str, markdown: str, comment_id: str | None = None) -> Json:
        if comment_id is None:
            method, path = "POST", f"issues/{_number(name)}/comments"
        elif not comment_id.isdecimal() or (name and comment_id not in (c["id"] for c in self.comments(name))):
            raise ToolError("'commentId' must be the number of one of the issue's comments: see github_list_comments")
        else:
            method, path = "PATCH", f"issues/comments/{int(comment_id)}"
        raw = self.github.api.write(method, path, {"body": sign(markdown, HIDDEN)})
        with acknowledgement():
            return _comment_json(to_comment(raw))

    def create(self, title: str, markdown: str, call: ToolCall) -> tuple[str, str]:
        assignee = call.text("assignee", "").strip() or self.github.assignee()
        return names_of_new(
            self.github.create(title, markdown, strings(call, "labels"), [assignee] if assignee else [])
        )

    def _request(self, call: ToolCall) -> Request:
        return read_request(call, self.github.api.repo, self.github.label)

    def _edits(self, call: ToolCall) -> list[str]:
        number = self._request(call).edited
        # Pull requests get their labels and assignees at the issues' addresses.
        if not number or (number != call.issue_id and self.github.is_pull_request(int(number))):
            return []
        return [number]

    def _new_title(self, call: ToolCall) -> str | None:
        return self._request(call).new_title

    def _api(self, call: ToolCall) -> Json:
        request = self._request(call)
        reply = self.github.api.raw(request.method, request.path, request.query, request.body)
        if request.new_title and reply.status < 300:
            call.made(*names_of_new(reply.data))
        text = self.github.api.redact(reply.text)
        result: Json = {"status": reply.status, "body": orjson.loads(text) if reply.data is not None else text or None}
        if reply.status >= 300:
            location = {"location": reply.headers["Location"]} if "Location" in reply.headers else {}
            raise ToolError(f"github api status {reply.status}", **result, **location)
        return result | ({"hasNextPage": True} if "next" in reply.links else {})


def _number(name: str) -> int:
    if not (number := issue_number(name)):
        raise ToolError("'issueId' must be an issue's number, such as GH-12 or 12")
    return number


def _comment_json(comment: CommentRecord) -> Json:
    return {
        "id": str(comment.id),
        "body": unsigned(comment.body or ""),
        "author": comment.user and comment.user.login,
        "collaborator": comment.by_collaborator,
        "createdAt": comment.created_at.isoformat().replace("+00:00", "Z"),
        "updatedAt": comment.updated_at.isoformat().replace("+00:00", "Z"),
        "url": comment.html_url,
    }
