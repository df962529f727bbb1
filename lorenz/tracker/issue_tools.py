"""The seven tools that Jira, GitHub, GitLab and Gitea all have. A provider says only how each job is done."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from lorenz.model.issue import state_key
from lorenz.model.json_values import Json
from lorenz.remote.errors import after_creation
from lorenz.sdk import Listing, Move, Tool, ToolCall
from lorenz.tracker.issues import issue_json
from lorenz.tracker.query import Table
from lorenz.tracker.tools import Arguments, present, schema, skipped, strings_schema

SELECTED = ("id", "identifier", "title", "state", "stateType", "labels", "url")
ISSUES = Table(fields=(*SELECTED, "description", "createdAt", "updatedAt"), default_select=SELECTED)


class IssueTools(ABC):
    """A `name` is an issue's id or identifier, as an agent typed it."""

    pack: str
    issue_help: str
    status_help: str
    query_help: str
    create_help: str
    query_arguments: Arguments
    create_arguments: Arguments
    status_arguments: Arguments = {}  # For `move_as_called`.
    finds_comment_by_id = False  # Then `update_comment` needs no issue, and its `name` may be "".

    @abstractmethod
    def read(self, name: str) -> Json: ...

    @abstractmethod
    def find(self, call: ToolCall) -> Listing: ...

    @abstractmethod
    def move(self, name: str, status: str) -> None: ...

    @abstractmethod
    def planned_move(self, name: str, status: str, call: ToolCall) -> Move:
        """What `move` would do."""

    @abstractmethod
    def comments(self, name: str) -> list[Json]: ...

    @abstractmethod
    def write_comment(self, name: str, markdown: str, comment_id: str | None = None) -> Json: ...

    @abstractmethod
    def create(self, title: str, markdown: str, call: ToolCall) -> tuple[str, str]:
        """The new issue's id and identifier."""

    def move_as_called(self, name: str, status: str, call: ToolCall) -> None:
        self.move(name, status)

    def tools(self) -> Sequence[Tool]:
        issue, pack = {"issueId": self.issue_help}, self.pack
        sources = {"issueIds": strings_schema(), "states": strings_schema(), **self.query_arguments}
        edit = {"commentId": "The comment's id.", "body": "Its whole new text, in Markdown."}
        new_issue = {"body": "Markdown.", "status": "A status to move it to.", **self.create_arguments}
        return (
            Tool(f"{pack}_read_issue", "Read an issue. Its description is Markdown.", schema(issue), self._read, True),
            Tool(f"{pack}_query", self.query_help, schema({}, {**sources, **ISSUES.arguments()}), self._query, True),
            Tool(
                f"{pack}_update_status",
                "Move an issue to another status.",
                schema(issue | {"status": self.status_help}, self.status_arguments),
                self._update_status,
                move=lambda call: self.planned_move(_name(call, "issueId"), call.text("status").strip(), call),
            ),
            Tool(f"{pack}_list_comments", "List an issue's comments.", schema(issue), self._list_comments, True),
            Tool(f"{pack}_comment", "Add a comment to an issue.", schema(issue | {"body": "Markdown."}), self._comment),
            Tool(
                f"{pack}_update_comment",
                "Replace the text of a comment.",
                schema(edit, issue) if self.finds_comment_by_id else schema(issue | edit),
                self._update_comment,
            ),
            Tool(
                f"{pack}_create_issue",
                self.create_help,
                schema({"title": "One line."}, new_issue),
                self._create,
                new_issue=lambda call: call.text("title").strip(),
            ),
        )

    def _read(self, call: ToolCall) -> Json:
        return {"issue": self.read(_name(call, "issueId"))}

    def _query(self, call: ToolCall) -> Json:
        query, listing = ISSUES.parse(call.arguments), self.find(call)
        return query.run(map(issue_json, listing.issues)) | present(skipped=skipped(listing.unreadable) or None)

    def _update_status(self, call: ToolCall) -> Json:
        self.move_as_called(_name(call, "issueId"), call.text("status").strip(), call)
        return self._read(call)

    def _list_comments(self, call: ToolCall) -> Json:
        return {"comments": self.comments(_name(call, "issueId"))}

    def _comment(self, call: ToolCall) -> Json:
        comment = self.write_comment(_name(call, "issueId"), call.text("body"))
        return {"ok": True} | ({"comment": comment} if comment["id"] else {})

    def _update_comment(self, call: ToolCall) -> Json:
        name = _name(call, "issueId", "" if self.finds_comment_by_id else None)
        comment_id = _name(call, "commentId")
        return {"comment": self.write_comment(name, call.text("body"), comment_id)}

    def _create(self, call: ToolCall) -> Json:
        status = call.text("status", "").strip()
        issue_id, name = self.create(call.text("title").strip(), call.text("body", ""), call)
        call.made(issue_id, name)
        with after_creation(name):
            issue = self.read(name)
            call.made(issue["id"], name)  # Some MCP servers answer a creation with the key alone.
            if status and state_key(issue["state"]) != state_key(status):
                self.move(name, status)
                issue = self.read(name)
        return {"issue": issue}


def _name(call: ToolCall, argument: str, default: str | None = None) -> str:
    """Agents send numbers as numbers, whatever the schema says."""
    value = call.arguments.get(argument)
    return str(value) if type(value) is int else call.text(argument, default).strip()
