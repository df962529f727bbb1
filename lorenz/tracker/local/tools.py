"""The `local_*` tools."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from lorenz.model.json_values import Json
from lorenz.sdk import Issue, Move, Tool, ToolCall, ToolError, ToolPack, TrackerClient, TrackerSettings
from lorenz.tracker.issues import issue_json, spelt, workflow_states
from lorenz.tracker.local import formats
from lorenz.tracker.local.board import Board
from lorenz.tracker.local.card import PRIORITIES
from lorenz.tracker.local.client import LocalClient
from lorenz.tracker.local.options import DEFAULTS, board_options
from lorenz.tracker.query import Table
from lorenz.tracker.tools import Arguments, schema, skipped, strings, strings_schema
from lorenz.workflow import provider_keys
from lorenz.workflow.provider_keys import BuiltIn

RAW_FIELDS = ("id", "identifier", "title", "description", "state", "state_type", "created_at", "updated_at")
TABLE = Table(
    fields=(
        *("id", "identifier", "title", "description", "state", "stateType"),
        *("labels", "priority", "blockedBy", "createdAt", "updatedAt"),
    ),
    default_select=("id", "title", "state", "stateType", "labels"),
    select_only=("comments",),
)
CARD_ARGUMENTS: Arguments = {
    "body": "Markdown.",
    "status": "Default: Todo, or the board's own name for that.",
    "blockers": strings_schema("The ids of the issues that must come first."),
    "priority": {"type": "integer", "minimum": 1, "maximum": 4, "description": "1 is the most urgent."},
    "labels": strings_schema(),
}
# A query and a card spell it in their own ways, and to ignore those would start the card too early.
BLOCKER_ARGUMENTS = ("blockers", "blockedBy", "blocked_by")


class LocalPack(ToolPack, BuiltIn):
    schema = provider_keys.LOCAL_PACK

    def configure(self, options: Json, tracker: TrackerSettings, environ: Mapping[str, str]) -> Json:
        inherited = {"format": formats.OWN} | tracker.options if tracker.provider == "local" else {}
        return board_options(options, DEFAULTS | inherited, environ, "tools.local")

    def tools(self, options: Json, tracker: TrackerSettings, client: TrackerClient) -> Sequence[Tool]:
        board = Board.of(options, tracker)
        if isinstance(client, LocalClient) and tracker.options == {
            key: options[key] for key in options.keys() - {"scope"}
        }:
            board = client.board  # Share the client's cache.
        tools = BoardTools(board, tracker, own_issue_only=options.get("scope") == "issue")
        issue_id = f"The issue's id, such as {board.format.id_for(1, ())}."
        states = ", ".join(workflow_states(tracker))
        any_name = "" if board.format.has_fixed_statuses else "Any name. "
        return (
            Tool(
                "local_update_status",
                "Move a board issue to another status.",
                schema({"issueId": issue_id, "status": f"{any_name}The workflow knows: {states}."}),
                tools.update_status,
                move=tools.planned_move,
            ),
            Tool(
                "local_comment",
                "Add a comment to a board issue.",
                schema({"issueId": issue_id, "body": "Markdown."}),
                tools.comment,
            ),
            Tool(
                "local_create_issue",
                "Create a board issue.",
                schema({"title": "One line."}, CARD_ARGUMENTS),
                tools.create,
                new_issue=lambda call: call.text("title").strip(),
            ),
            Tool(
                "local_read_issue",
                "Read a board issue's status, title, description and comments.",
                schema({"issueId": issue_id}),
                tools.read,
                read_only=True,
            ),
            Tool(
                "local_query",
                "Filter, sort and page the board's issues. Labels are lower-cased.",
                schema({}, TABLE.arguments()),
                tools.query,
                read_only=True,
            ),
        )


@dataclass(frozen=True)
class BoardTools:
    board: Board
    tracker: TrackerSettings
    own_issue_only: bool

    def update_status(self, call: ToolCall) -> Json:
        issue_id = self._target(call)
        self.board.update_status(issue_id, spelt(call.text("status"), self.tracker))
        return self._shown(issue_id)

    def planned_move(self, call: ToolCall) -> Move:
        card = self.board.valid_id(self._target(call))
        return Move(self._lorenz_id(card), self.board.state_after(spelt(call.text("status"), self.tracker)))

    def comment(self, call: ToolCall) -> Json:
        self.board.comment(self._target(call), call.text("body"))
        return {"ok": True}

    def create(self, call: ToolCall) -> Json:
        issue = self.board.create(
            call.text("title"),
            call.text("body", ""),
            call.text("status", self.board.format.first_status),
            labels=_labels(call),
            priority=_priority(call),
            blocked_by=self._blockers(call),
        )
        call.made(self._lorenz_id(issue.id), issue.identifier)
        return self._shown(issue.id)

    def read(self, call: ToolCall) -> Json:
        issue, card = self.board.read(self._target(call))
        shown = {"id": issue.id, "status": issue.state, "title": card.title, "description": card.description}
        return {"issue": shown, "comments": card.comments}

    def query(self, call: ToolCall) -> Json:
        query = TABLE.parse(call.arguments)
        listing = self.board.by_ids([call.issue_id]) if self.own_issue_only else self.board.listing()
        # Comments stay out of memory, so they are read for the page alone, by id.
        result = replace(query, select=("id", *query.select)).run(map(_row, listing.issues))
        for row in result["rows"]:
            if "comments" in query.select:
                row["comments"] = self.board.read(row["id"])[1].comments
            if "id" not in query.select:
                del row["id"]
        return result | {"skipped": skipped(listing.unreadable)}

    def _blockers(self, call: ToolCall) -> list[str]:
        """Each must exist, since a card waits for ever for one that does not."""
        names = (name for argument in BLOCKER_ARGUMENTS for name in strings(call, argument))
        ids = list(dict.fromkeys(self.board.valid_id(self.board.blocker_id(name)) for name in names))
        found = self.board.by_ids(ids)
        known = {issue.id for issue in found.issues} | found.unreadable.keys()
        if missing := ", ".join(issue_id for issue_id in ids if issue_id not in known):
            raise ToolError(f"'blockers': the board has no {missing}, so no card was made. Create each blocker first.")
        return ids

    def _lorenz_id(self, card: str) -> str:
        """The pack may serve a second board, whose cards have the same ids as the tracker's. Those go by their path."""
        board = os.path.realpath(self.board.path)
        is_second = self.tracker.provider == "local" and os.path.realpath(self.tracker.options["path"]) != board
        return os.path.join(board, card) if is_second else card

    def _target(self, call: ToolCall) -> str:
        given = call.arguments.get("issueId")
        name = str(given) if type(given) is int else call.text("issueId")  # On some boards an id is a plain number.
        if self.own_issue_only and self.board.canonical(name) != call.issue_id:
            raise ToolError(f"this run may only use its own issue, {call.issue_id} (tools.local.scope is issue)")
        return name

    def _shown(self, issue_id: str) -> Json:
        issue, card = self.board.read(issue_id)
        raw = {name: getattr(issue, name) for name in RAW_FIELDS} | {"labels": card.fields.labels}
        return {"issue": issue_json(issue, raw)}


def _priority(call: ToolCall) -> int | None:
    given = call.arguments.get("priority")
    if given is not None and str(given) not in PRIORITIES:
        raise ToolError("'priority' must be 1 (urgent), 2, 3 or 4")
    return PRIORITIES.get(str(given))


def _labels(call: ToolCall) -> list[str]:
    labels = list(dict.fromkeys(strings(call, "labels")))
    if any(len(label.splitlines()) > 1 for label in labels):
        raise ToolError("each of 'labels' must be one line of text")
    return labels


def _row(issue: Issue) -> Json:
    return issue_json(issue) | {"blockedBy": [blocker.id for blocker in issue.blockers if blocker.id]}
