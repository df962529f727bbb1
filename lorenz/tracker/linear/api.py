"""Linear's endpoint: its rate limits, its errors and its connections."""

from collections.abc import Iterator
from typing import Any

from lorenz.remote.errors import RemoteError, excerpt, outcome_unknown
from lorenz.remote.http import HttpClient, Reply
from lorenz.remote.limiter import Quota, Refusal
from lorenz.remote.loose import dig
from lorenz.remote.paging import Page, all_pages
from lorenz.remote.signature import sign
from lorenz.sdk import TrackerError
from lorenz.tracker.linear import queries

KEY_FIX = "Make a new key in Linear's settings, under Security & access, and put it in LINEAR_API_KEY or api_key."
RECHECK_SECONDS = 30  # Linear refills a quota all the time, so it is back long before the reset that it names.


class NotFound(TrackerError):
    """Linear said that the issue does not exist, or is hidden from this key."""


class Api(HttpClient):
    def __init__(self, endpoint: str, api_key: str) -> None:
        super().__init__("linear", endpoint, {"Authorization": api_key}, KEY_FIX)

    def refusal(self, reply: Reply) -> Refusal | None:
        # With data, a part of the request took effect, so it can't be sent again.
        if "RATELIMITED" in _codes(reply) and not reply.data.get("data"):
            return Refusal(reply.retry_after)
        return super().refusal(reply)

    def quotas(self, reply: Reply) -> Iterator[Quota]:
        for name, cost in (("Requests", 1), ("Complexity", reply.number("X-Complexity") or 1)):
            limit, left, reset = (
                reply.number(f"X-RateLimit-{name}-{part}") for part in ("Limit", "Remaining", "Reset")
            )
            if limit and reset and left is not None:
                yield Quota(limit, left, reply.seconds_until(reset / 1000), cost, name, RECHECK_SECONDS)

    def run(self, query: str, **variables: Any) -> Any:
        """The value of the one field that `query` selects. An answer with any error is a failure as a whole."""
        write = query.startswith("mutation")
        reply = self.request("POST", json={"query": query, "variables": variables}, write=write, accept=(400,))
        if errors_of(reply):
            raise self._graphql_error(reply, write)
        data = dig(reply.data, "data")
        value = next(iter(data.values()), None) if isinstance(data, dict) else None
        if not isinstance(value, dict):
            what = f"linear api status {reply.status}, but no data came"
            if write:
                raise outcome_unknown(what, reply.status)
            raise RemoteError(f"{what}. Check that the endpoint is Linear's GraphQL API.", reply.status)
        if write and value.get("success") is not True:
            raise RemoteError("Linear did not make the change, and gave no reason", reply.status)
        return value

    def nodes(self, resource: str, query: str, first_page: Any = None, **variables: Any) -> list[Any]:
        """Every node of a connection. For one inside an issue, `resource` is `issue.<field>`."""

        def fetch(cursor: str | None) -> Page:
            connection = first_page
            if cursor or first_page is None:
                value = self.run(query, after=cursor, **variables)
                connection = value.get(resource.partition(".")[2]) if "." in resource else value
            nodes = dig(connection, "nodes")
            if isinstance(nodes, list) and not all(isinstance(node, dict) for node in nodes):
                nodes = None  # A hole could be any issue, so the page guard must refuse the page.
            return Page(nodes, dig(connection, "pageInfo.hasNextPage"), dig(connection, "pageInfo.endCursor"))

        return all_pages("linear", resource, fetch)

    def comment(self, issue_id: str, markdown: str) -> Any:
        return self.run(queries.COMMENT, input={"issueId": issue_id, "body": sign(markdown)}).get("comment")

    def _graphql_error(self, reply: Reply, write: bool) -> TrackerError:
        errors = errors_of(reply)
        what = f"linear_graphql_errors: {excerpt(self.redact('; '.join(map(_wording, errors)))).rstrip('.')}"
        if all(_wording(error).lower().startswith("entity not found") for error in errors):
            return NotFound(f"{what}.")
        if {"AUTHENTICATION_ERROR", "FORBIDDEN"} & set(_codes(reply)):
            return RemoteError(f"{what}. {KEY_FIX}", reply.status)
        if reply.status == 400 or all(dig(error, "extensions.userError") for error in errors):
            return RemoteError(f"{what}.", reply.status)
        if write:
            return outcome_unknown(what, reply.status)
        return RemoteError(f"{what}. See Linear's status page if this lasts.", reply.status)


def errors_of(reply: Reply) -> list[Any]:
    errors = dig(reply.data, "errors") or []
    return errors if isinstance(errors, list) else [errors]


def _codes(reply: Reply) -> list[str]:
    return [str(dig(error, "extensions.code")) for error in errors_of(reply)]


def _wording(error: Any) -> str:
    parts = dig(error, "message"), dig(error, "extensions.userPresentableMessage")
    return ": ".join(dict.fromkeys(str(part) for part in parts if part)) or str(error)
