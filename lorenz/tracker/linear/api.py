"""Linear's endpoint: its rate limits, its errors and its connections."""

import math
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from lorenz.model.json_values import Json, dig
from lorenz.remote.errors import RateLimited, RemoteError, excerpt, outcome_unknown
from lorenz.remote.http import Reply
from lorenz.remote.limiter import Quota, Refusal, limiter_for
from lorenz.remote.paging import Page, all_pages
from lorenz.remote.renewal import RenewingClient
from lorenz.remote.signature import sign
from lorenz.sdk import TrackerError
from lorenz.tracker.linear import queries
from lorenz.tracker.linear.access import App, Credential, tokens_of

KEY_FIX = "Make a new key in Linear's settings, under Security & access, and put it in LINEAR_API_KEY or api_key."
APP_ACCESS_FIX = "Check the application's access to the team, in Linear's settings, and tracker.scopes."
FIRST_FIELD = re.compile(r"\{\s*(?:\w+\s*:\s*)?(\w+)")
RECHECK_SECONDS = 30  # Linear refills a quota all the time, so it is back long before the reset that it names.


class NotFound(TrackerError):
    """Linear said that the issue does not exist, or is hidden from this key."""


class Api(RenewingClient):
    def __init__(self, endpoint: str, credential: Credential, headers: Mapping[str, str] | None = None) -> None:
        if isinstance(credential, App):
            super().__init__("linear", endpoint, headers or {}, APP_ACCESS_FIX)
            self.tokens, self.limiter = tokens_of(credential, endpoint), limiter_for(endpoint, credential.client_id)
        else:
            super().__init__("linear", endpoint, {"Authorization": credential, **(headers or {})}, KEY_FIX)

    def refuses_token(self, status: int | None, body: str) -> bool:
        return status == 401 or (status == 400 and "AUTHENTICATION_ERROR" in body)

    def refusal(self, reply: Reply) -> Refusal | None:
        # With data, a part of the request took effect, so it can't be sent again.
        is_wholly_limited = "RATELIMITED" in _codes(reply) and not reply.data.get("data")
        if reply.status != 429 and not is_wholly_limited:
            return None
        reset = reply.number("X-RateLimit-Endpoint-Requests-Reset")
        if reset and reply.number("X-RateLimit-Endpoint-Requests-Remaining") == 0:
            return Refusal(reply.retry_after or reply.seconds_until(reset / 1000))
        return Refusal(reply.retry_after, whole_account=True)

    def quotas(self, reply: Reply) -> Iterator[Quota]:
        for name, cost in (("Requests", 1), ("Complexity", reply.number("X-Complexity") or 1)):
            limit, left, reset = (
                reply.number(f"X-RateLimit-{name}-{part}") for part in ("Limit", "Remaining", "Reset")
            )
            if limit and reset and left is not None:
                resets_in = reply.seconds_until(reset / 1000)
                yield Quota(limit, left, resets_in, cost, name, RECHECK_SECONDS, whole_account=True)

    def send(self, body: Json, write: bool, accept: Collection[int] = (), operation: str = "") -> Reply:
        """Some operations have a lower limit of their own, so each is a bucket. By default it is the first field."""
        if not operation and (field := FIRST_FIELD.search(body["query"])):
            operation = field[1]
        try:
            return self.request("POST", json=body, write=write, accept=accept, bucket=operation)
        except RateLimited as error:
            if not (wait := self.limiter.paused_for(operation)):
                raise
            cause = f"linear api rate limit of {operation}, which has one of its own"
            message = f"{cause}; the next such request can go in {math.ceil(wait)} s. Other requests go on."
            raise RateLimited(message, error.status, error.body) from None

    def run(self, query: str, **variables: Any) -> Any:
        """The value of the one field that `query` selects. An answer with any error is a failure as a whole."""
        write = query.startswith("mutation")
        reply = self.send({"query": query, "variables": variables}, write, accept=(400,))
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
                nodes = None  # A null node could be any issue, so `all_pages` must refuse the page.
            return Page(nodes, dig(connection, "pageInfo", "hasNextPage"), dig(connection, "pageInfo", "endCursor"))

        return all_pages("linear", resource, fetch)

    def comment(self, issue_id: str, markdown: str) -> Any:
        return self.run(queries.COMMENT, input={"issueId": issue_id, "body": sign(markdown)}).get("comment")

    def _graphql_error(self, reply: Reply, write: bool) -> TrackerError:
        errors = errors_of(reply)
        what = f"linear_graphql_errors: {excerpt(self.redact('; '.join(map(_wording, errors)))).rstrip('.')}"
        if all(_wording(error).lower().startswith("entity not found") for error in errors):
            return NotFound(f"{what}.")
        if {"AUTHENTICATION_ERROR", "FORBIDDEN"} & set(_codes(reply)):
            return RemoteError(f"{what}. {self.credential_fix}", reply.status)
        if reply.status == 400 or all(dig(error, "extensions", "userError") for error in errors):
            return RemoteError(f"{what}.", reply.status)
        if write:
            return outcome_unknown(what, reply.status)
        return RemoteError(f"{what}. See Linear's status page if this lasts.", reply.status)


def errors_of(reply: Reply) -> list[Any]:
    errors = dig(reply.data, "errors") or []
    return errors if isinstance(errors, list) else [errors]


def _codes(reply: Reply) -> list[str]:
    return [str(dig(error, "extensions", "code")) for error in errors_of(reply)]


def _wording(error: Any) -> str:
    parts = dig(error, "message"), dig(error, "extensions", "userPresentableMessage")
    return ": ".join(dict.fromkeys(str(part) for part in parts if part)) or str(error)
