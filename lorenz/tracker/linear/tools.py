"""The `linear_*` tools."""

import re
from collections.abc import Sequence
from typing import Any

import orjson

from lorenz.model.time import iso
from lorenz.remote.errors import RateLimited, RemoteError, excerpt
from lorenz.remote.signature import is_signed, unsigned
from lorenz.sdk import Move, Tool, ToolCall, ToolError, TrackerSettings
from lorenz.tracker.issues import issue_json
from lorenz.tracker.linear import mutations, queries, raw
from lorenz.tracker.linear.access import credential_of
from lorenz.tracker.linear.api import Api, NotFound, errors_of
from lorenz.tracker.linear.moving import find_issue, move_issue
from lorenz.tracker.linear.reading import read_comments, read_issue
from lorenz.tracker.tools import is_own_issue, schema

ISSUE_ID = {"issueId": "The issue's identifier, such as ENG-12, or its id."}
UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class LinearTools:
    def __init__(self, endpoint: str, api_key: str | None, tracker: TrackerSettings, scope: str | None) -> None:
        """`api_key` is the pack's own."""
        # Another tracker's credential must never be sent to Linear.
        borrowed = credential_of(tracker) if tracker.provider == "linear" else None
        credential = api_key or borrowed
        self._api = Api(endpoint, credential) if credential else None
        self._tracker, self._scope = tracker, scope
        # In another tracker or workspace, the run's identifier may be that of somebody else's issue.
        self._is_runs_workspace = tracker.provider == "linear" and credential == borrowed

    def tools(self) -> Sequence[Tool]:
        variables = {"type": ["object", "null"], "description": "Put all text here, and none in the query."}
        return (
            Tool(
                "linear_graphql",
                "Run a GraphQL query or mutation against Linear.",
                schema({"query": "One GraphQL operation."}, {"variables": variables}),
                self.graphql,
                move=self.graphql_move,
                edits=self.graphql_edits,
                new_issue=lambda call: self._plan(call).new_title,
            ),
            Tool(
                "linear_read_issue",
                "Read a Linear issue with its labels, blockers and comments.",
                schema(ISSUE_ID),
                self.read,
                read_only=True,
            ),
            Tool(
                "linear_comment",
                "Add a comment to a Linear issue.",
                schema(ISSUE_ID | {"body": "Markdown."}),
                self.comment,
            ),
            Tool(
                "linear_update_status",
                "Move a Linear issue to another state.",
                schema(ISSUE_ID | {"status": "The name of one of its team's states, such as In Progress."}),
                self.update_status,
                move=self.planned_move,
            ),
        )

    @property
    def api(self) -> Api:
        if not self._api:
            raise ToolError("Lorenz is missing Linear auth. Set tools.linear.api_key in the workflow.")
        return self._api

    def graphql(self, call: ToolCall) -> Any:
        operation = raw.read_operation(call)
        plan = mutations.plan(operation.mutations, self._scope)
        names = ", ".join(sorted({mutation.name for mutation in operation.mutations}))
        try:
            reply = self.api.send(raw.to_send(operation), write=bool(names), operation=names)
        except RemoteError as error:
            raise _tool_error(error) from None
        if reply.data is None:
            raise ToolError("linear_invalid_json: the reply was empty")
        body = orjson.loads(self.api.redact(reply.text))
        if plan.new_title and (issue := raw.take_new_issue(body, operation.mutations[0])):
            call.made(issue["id"], issue["identifier"])
        if errors_of(reply):
            failure = ToolError("Linear GraphQL request returned errors.")
            failure.payload = body
            raise failure
        return body

    def graphql_edits(self, call: ToolCall) -> list[str]:
        return [self._issue_id(edit.issue, call) for edit in self._plan(call).edits]

    def graphql_move(self, call: ToolCall) -> Move | None:
        """The move that the call would make of the run's own issue.

        For any other issue it is enough that `graphql_edits` names it.
        """
        plan, move = self._plan(call), None
        for edit in plan.edits:
            if not (edit.state_id or edit.removes) or self._issue_id(edit.issue, call) != call.issue_id:
                continue
            if edit.removes:
                raise ToolError(
                    "Nothing was changed: a run can't archive or delete its own issue, or give it to another team. "
                    "Use linear_update_status to hand it on or to cancel it."
                )
            move = Move(call.issue_id, self._state_name(edit.state_id))
            # Lorenz makes a hand-off's call later, and may repeat it or leave it out.
            if not self._tracker.is_active(move.state) and not plan.is_one_change:
                raise ToolError(
                    f"Nothing was changed: the move of your own issue to {move.state} needs a call of its own. "
                    "Make the other changes first."
                )
        return move

    def read(self, call: ToolCall) -> dict[str, Any]:
        node = find_issue(self.api, queries.ISSUE, call.text("issueId").strip())
        comments = [
            {
                "id": c.id,
                "author": c.author,
                "createdAt": iso(c.at),
                "body": unsigned(c.body),
                "byLorenz": is_signed(c.body),
            }
            for c in read_comments(self.api, node["id"])
        ]
        return {"issue": issue_json(read_issue(self.api, node, None)), "comments": comments}

    def comment(self, call: ToolCall) -> dict[str, Any]:
        return {"ok": True, "comment": self.api.comment(call.text("issueId").strip(), call.text("body"))}

    def update_status(self, call: ToolCall) -> dict[str, Any]:
        return {"issue": move_issue(self.api, call.text("issueId").strip(), call.text("status"))}

    def planned_move(self, call: ToolCall) -> Move:
        return Move(self._issue_id(call.text("issueId").strip(), call), call.text("status").strip())

    def _plan(self, call: ToolCall) -> mutations.Plan:
        return mutations.plan(raw.read_operation(call).mutations, self._scope)

    def _issue_id(self, name: str, call: ToolCall) -> str:
        if self._is_runs_workspace and is_own_issue(name, call):
            return call.issue_id
        if UUID.fullmatch(name):
            return name
        try:
            return str(self.api.run(queries.TEAM, id=name)["id"])
        except NotFound:
            raise ToolError(f"Linear issue {name} not found") from None

    def _state_name(self, state_id: str) -> str:
        try:
            return str(self.api.run(queries.STATE, id=state_id)["name"])
        except NotFound:
            raise ToolError(f"Linear has no state with the id {state_id}. linear_update_status takes a name.") from None


def _tool_error(error: RemoteError) -> ToolError:
    """`reason` has the fix, and says whether a mutation may have taken effect."""
    if error.status is None and not isinstance(error, RateLimited):
        return ToolError("Linear GraphQL request failed before receiving a successful response.", reason=str(error))
    status = error.status or 429
    if status < 300:
        return ToolError(str(error))
    details = {"status": status, "body": excerpt(error.body, 1000), "reason": str(error)}
    return ToolError(f"Linear GraphQL request failed with HTTP {status}.", **details)
