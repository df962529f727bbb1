"""The `github_*`, `gitlab_*` and `gitea_*` tools."""

import re
from collections.abc import Sequence

import orjson

from lorenz.model.json_values import Json
from lorenz.remote.errors import acknowledgement, after_creation
from lorenz.remote.signature import unsigned
from lorenz.sdk import Listing, Move, Tool, ToolCall, ToolError, TrackerClient
from lorenz.tracker.issue_tools import IssueTools
from lorenz.tracker.issues import issue_json, spelt, workflow_states
from lorenz.tracker.repository.client import RepositoryClient
from lorenz.tracker.repository.raw import METHODS, Guard
from lorenz.tracker.repository.records import CommentRecord, Label, NewRecord, User
from lorenz.tracker.tools import schema, strings, strings_schema


class RepositoryTools(IssueTools):
    create_arguments = {"assignee": "A login.", "labels": strings_schema()}
    query_arguments = {}

    def __init__(self, client: TrackerClient) -> None:
        assert isinstance(client, RepositoryClient)
        self._client, self._service, self.pack = client, client.service, client.service.pack
        self._guard = Guard(self.pack, client.rules, client.api_root, client.label, client.label_name)
        self.finds_comment_by_id = client.finds_comment_by_id
        self.issue_help = f"The issue, such as {self._service.identifier(12)} or 12."
        states = ", ".join(workflow_states(client.settings))
        self.status_help = f"Any name. The workflow knows: {states}. A terminal one closes it; any other reopens it."
        self.query_help = (
            f"Filter, sort and page issues: those in issueIds, or else those labelled `{client.label}` that are in "
            "one of `states` (default: the active ones)."
        )
        self.create_help = f"Create an issue. Lorenz runs it only if `labels` has `{client.label}`."

    def tools(self) -> Sequence[Tool]:
        request: Json = {
            "method": {"type": "string", "enum": list(METHODS), "description": "Default: GET."},
            "params": {"type": "object", "description": "The query, such as page."},
            "body": {"type": "object", "description": "Sent as JSON."},
        }
        purpose = (
            f"Call {self._service.name}'s REST API within {self._client.repo}, for pull requests, checks and the like. "
            "It can't merge, approve, push or change an issue's status."
        )
        arguments = schema({"path": f"/{self._client.api_root} or a path below it."}, request)
        api = Tool(f"{self.pack}_api", purpose, arguments, self._api, edits=self._edits, new_issue=self._new_title)
        return (*super().tools(), api)

    def read(self, name: str) -> Json:
        raw = self._client.read(self._number(name))
        return issue_json(self._client.issue(raw), raw)

    def find(self, call: ToolCall) -> Listing:
        if names := strings(call, "issueIds"):
            return self._client.listing(self._client.look_up(names))
        return self._client.by_states(strings(call, "states") or self._client.settings.active_states)

    def move(self, name: str, status: str) -> None:
        self._client.move(str(self._number(name)), status)

    def planned_move(self, name: str, status: str, call: ToolCall) -> Move:
        return Move(str(self._number(name)), spelt(status, self._client.settings))

    def comments(self, name: str) -> list[Json]:
        standing = self._client.standings()
        return [_comment_json(each, standing(each) == "writer") for each in self._client.comments(self._number(name))]

    def write_comment(self, name: str, markdown: str, comment_id: str | None = None) -> Json:
        number = self._number(name) if name else None
        if comment_id is not None and not self._is_comment(comment_id, number):
            fix = f"see {self.pack}_list_comments"
            raise ToolError(f"'commentId' must be the number of one of the issue's comments: {fix}")
        raw = self._client.write_comment(number, markdown, None if comment_id is None else int(comment_id))
        with acknowledgement():  # The text is the agent's own, so its author's standing is not asked for.
            return _comment_json(self._client.to_comment(number, raw), by_writer=True)

    def create(self, title: str, markdown: str, call: ToolCall) -> tuple[str, str]:
        assignee = call.text("assignee", "").strip() or self._client.assignee()
        labels = tuple(map(Label, strings(call, "labels")))
        new = NewRecord(title, markdown, labels, (User(assignee),) if assignee else ())
        raw = self._client.create(new, call.made)
        number = raw[self._client.number_field]
        with after_creation(identifier := self._service.identifier(number)):
            self._client.require_as_asked(new, raw)
        return str(number), identifier

    def _is_comment(self, comment_id: str, number: int | None) -> bool:
        if not re.fullmatch("[1-9][0-9]{0,19}", comment_id):
            return False
        return number is None or int(comment_id) in (comment.id for comment in self._client.comments(number))

    def _edits(self, call: ToolCall) -> list[str]:
        number = self._guard.read(call).edited
        # Pull requests may get their labels and assignees at the issues' addresses.
        is_pull_request = number and number != call.issue_id and self._client.is_pull_request(int(number))
        return [number] if number and not is_pull_request else []

    def _new_title(self, call: ToolCall) -> str | None:
        return self._guard.read(call).new_title

    def _api(self, call: ToolCall) -> Json:
        request = self._guard.read(call)
        reply = self._client.send_raw(request)
        if request.new_title and reply.status < 300:
            self._client.report_new(reply.data, call.made)
        text = self._client.api.redact(reply.text)
        result: Json = {"status": reply.status, "body": orjson.loads(text) if reply.data is not None else text or None}
        if reply.status >= 300:
            location = {"location": reply.headers["Location"]} if "Location" in reply.headers else {}
            fix = {"fix": self._client.api.refusal_fix(reply)} if reply.status in (401, 403) else {}
            raise ToolError(f"{self.pack} api status {reply.status}", **result, **location, **fix)
        return result | ({"hasNextPage": True} if "next" in reply.links else {})

    def _number(self, name: str) -> int:
        if not (number := self._service.number(name)):
            raise ToolError(f"'issueId' must be an issue's number, such as {self._service.identifier(12)} or 12")
        return number


def _comment_json(comment: CommentRecord, by_writer: bool) -> Json:
    return {
        "id": str(comment.id),
        "body": unsigned(comment.body or ""),
        "author": comment.user and comment.user.login,
        "collaborator": by_writer,
        "createdAt": comment.created_at.isoformat().replace("+00:00", "Z"),
        "updatedAt": comment.updated_at.isoformat().replace("+00:00", "Z"),
        "url": comment.html_url,
    }
