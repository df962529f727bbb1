"""The `linear_*` tools."""

from collections.abc import Sequence
from typing import Any

import orjson

from lorenz.model.time import iso
from lorenz.sdk import Move, Tool, ToolCall, ToolError
from lorenz.tracker.issues import issue_json
from lorenz.tracker.linear import queries, raw
from lorenz.tracker.linear.api import Api, errors_of
from lorenz.tracker.linear.moving import find_issue, move_issue
from lorenz.tracker.linear.reading import read_comments, read_issue
from lorenz.tracker.remote.errors import RateLimited, RemoteError, excerpt
from lorenz.tracker.remote.signature import is_signed, unsigned
from lorenz.tracker.tools import is_own_issue, schema

ISSUE_ID = {"issueId": "The issue's identifier, such as ENG-12, or its id."}


class LinearTools:
    def __init__(self, endpoint: str, api_key: str | None) -> None:
        self._api = Api(endpoint, api_key) if api_key else None

    def tools(self) -> Sequence[Tool]:
        variables = {"type": ["object", "null"], "description": "Put all text here, and none in the query."}
        return (
            Tool(
                "linear_graphql",
                "Run a GraphQL query or mutation against Linear.",
                schema({"query": "One GraphQL operation."}, {"variables": variables}),
                self.graphql,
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
        query, variables = call.arguments.get("query"), call.arguments.get("variables")
        if not isinstance(query, str) or not query.strip():
            raise ToolError("`linear_graphql` requires a non-empty `query` string.")
        if not isinstance(variables, dict | None):
            raise ToolError("`linear_graphql.variables` must be a JSON object when provided.")
        query, variables = raw.with_signed_comments(query, variables or {})
        try:
            reply = self.api.request(
                "POST", json={"query": query, "variables": variables}, write=raw.is_mutation(query)
            )
        except RemoteError as error:
            raise _tool_error(error) from None
        if reply.data is None:
            raise ToolError("linear_invalid_json: the reply was empty")
        body = orjson.loads(self.api.redact(reply.text))
        if errors_of(reply):
            failure = ToolError("Linear GraphQL request returned errors.")
            failure.payload = body
            raise failure
        return body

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
        name, state = call.text("issueId").strip(), call.text("status").strip()
        return Move(
            call.issue_id if is_own_issue(name, call) else find_issue(self.api, queries.TEAM, name)["id"], state
        )


def _tool_error(error: RemoteError) -> ToolError:
    """`reason` has the fix, and says whether a mutation may have taken effect."""
    if error.status is None and not isinstance(error, RateLimited):
        return ToolError("Linear GraphQL request failed before receiving a successful response.", reason=str(error))
    status = error.status or 429
    if status < 300:
        return ToolError(str(error))
    details = {"status": status, "body": excerpt(error.body, 1000), "reason": str(error)}
    return ToolError(f"Linear GraphQL request failed with HTTP {status}.", **details)
