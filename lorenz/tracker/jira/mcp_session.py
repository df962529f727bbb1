"""A client of one MCP server, over the Streamable HTTP transport. It lists tools and calls them."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import Any

import orjson

from lorenz import __version__
from lorenz.model.json_values import dig, first_text
from lorenz.remote.errors import RemoteError, excerpt, outcome_unknown
from lorenz.remote.http import HttpClient, Reply
from lorenz.remote.paging import Page, all_pages
from lorenz.sdk import TrackerError
from lorenz.tracker.jira.api import basic

# The next revision lets a server close a stream before its answer, for the client to resume. This one does not.
REVISION = "2025-06-18"
KNOWN_REVISIONS = ("2024-11-05", "2025-03-26", REVISION, "2025-11-25")
CREDENTIAL_FIX = "Check tracker.mcp.token and tracker.mcp.headers. A person's API token also needs tracker.mcp.email."


class McpError(TrackerError):
    """The server answered with an error."""


@dataclass(frozen=True)
class Session:
    headers: dict[str, str]
    tools: dict[str, dict[str, Any]] | None  # Input schemas by name. None: the server does not list its tools.


class McpConnection:
    """Safe from several threads. Making one does not block."""

    def __init__(self, url: str, email: str | None, token: str | None, headers: Mapping[str, str]) -> None:
        sent = {"Accept": "application/json, text/event-stream"}
        if token:
            sent["Authorization"] = basic(email, token) if email else f"Bearer {token}"
        sent |= {name.title(): value for name, value in headers.items()}
        self._http = HttpClient("jira-mcp", url, sent, CREDENTIAL_FIX)
        self._ids = count(1)
        self._session: Session | None = None

    def session(self) -> Session:
        """The open session, or a new one.

        It takes no lock, as a stuck poll must not hold up a tool call. At worst a spare session is opened.
        """
        session = self._session = self._session or self._open()
        return session

    def forget(self) -> None:
        self._session = None

    def call(self, tool: str, arguments: dict[str, Any], write: bool) -> Any:
        """The tool's output: its text, as JSON if it is that."""
        result = self._result(tool, arguments, write)
        words = "\n".join(filter(None, (first_text(part, "text") for part in dig(result, "content") or ())))
        return self._checked(tool, result, words)

    def parts(self, tool: str, arguments: dict[str, Any]) -> list[Any]:
        """The parts of a read's output, for a tool that gives more than text."""
        result = self._result(tool, arguments, write=False)
        parts = dig(result, "content") or [{}]
        self._checked(tool, result, first_text(parts[0], "text") or "")
        return parts

    def _result(self, tool: str, arguments: dict[str, Any], write: bool) -> Any:
        params, session = {"name": tool, "arguments": arguments}, self.session()
        try:
            result, _ = self._request("tools/call", params, session.headers, write)
        except TrackerError as error:
            # A server that has lost the session did nothing. 404 is the rule; some say 400.
            is_lost = _is_refusal(error) and "Mcp-Session-Id" in session.headers
            if is_lost or not session.headers:  # The handshake may have been refused by a passing fault.
                self.forget()
            if not is_lost:
                raise
            result, _ = self._request("tools/call", params, self.session().headers, write)
        return result

    def _checked(self, tool: str, result: Any, words: str) -> Any:
        output = words or dig(result, "structuredContent") or result
        with suppress(orjson.JSONDecodeError):
            output = orjson.loads(words)
        is_flagged = dig(result, "isError") or dig(output, "error") or dig(output, "success") is False
        reads_as_error = isinstance(output, str) and re.match(r"\s*(error|failed|failure)\b", output, re.IGNORECASE)
        if is_flagged or reads_as_error:
            raise McpError(f"jira-mcp error: {tool}: {excerpt(self._http.redact(words or str(output)))}")
        return output

    def _open(self) -> Session:
        headers: dict[str, str] = {}

        def fetch(cursor: str | None) -> Page:
            result, _ = self._request("tools/list", {"cursor": cursor} if cursor else {}, headers)
            return Page(dig(result, "tools") or [], bool(dig(result, "nextCursor")), dig(result, "nextCursor"))

        try:
            headers = self._initialize()
            tools = all_pages("jira", "tools", fetch)
        except TrackerError as error:
            if headers or not (isinstance(error, McpError) or _is_refusal(error)):
                raise
            tools = []  # Some gateways know `tools/call` alone.
        return Session(headers, {tool["name"]: tool.get("inputSchema") or {} for tool in tools} or None)

    def _initialize(self) -> dict[str, str]:
        """Initializes a session, and returns the headers of all later requests."""
        hello = {
            "protocolVersion": REVISION,
            "capabilities": {},
            "clientInfo": {"name": "lorenz", "version": __version__},
        }
        result, reply = self._request("initialize", hello, {})
        if not (revision := first_text(result, "protocolVersion")):
            raise McpError("jira-mcp error: the server named no protocol version")
        if revision not in KNOWN_REVISIONS:
            raise TrackerError(f"jira-mcp error: the server speaks MCP {revision}, and Lorenz {REVISION}")
        session_id = reply.headers.get("Mcp-Session-Id")
        headers = {"MCP-Protocol-Version": revision} | ({"Mcp-Session-Id": session_id} if session_id else {})
        notification = {"jsonrpc": "2.0", "method": "notifications/initialized"}
        self._http.request("POST", json=notification, headers=headers, write=False, expect_json=False)
        return headers

    def _request(
        self, method: str, params: dict[str, Any], headers: dict[str, str], write: bool = False
    ) -> tuple[Any, Reply]:
        message = {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}
        reply = self._http.request(
            "POST", json=message, headers=headers, write=write, expect_json=False, subject="jira-mcp"
        )
        for answer in _messages(reply, message["id"]):
            if fault := answer.get("error"):
                raise McpError(
                    f"jira-mcp error: {excerpt(self._http.redact(first_text(fault, 'message') or str(fault)))}"
                )
            if "result" in answer:
                return answer["result"], reply
        what = f"jira-mcp error: the reply to {method} holds no answer"
        if write:
            raise outcome_unknown(what)
        raise RemoteError(f"{what}. Check tracker.mcp.url, and whether a proxy or a sign-in page answers in its place.")


def _is_refusal(error: TrackerError) -> bool:
    return isinstance(error, RemoteError) and error.status in (400, 404)


def _messages(reply: Reply, request_id: object) -> Iterator[dict[str, Any]]:
    """A stream may also carry logs, progress and requests of the server's own."""
    if isinstance(reply.data, dict):
        yield reply.data
        return
    for event in re.sub(r"\r\n?", "\n", reply.text.removeprefix("\ufeff")).split("\n\n"):
        with suppress(orjson.JSONDecodeError):
            message = orjson.loads("\n".join(line[5:] for line in event.split("\n") if line.startswith("data:")))
            if dig(message, "id") == request_id:
                yield message
