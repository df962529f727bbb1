"""`POST /mcp`: a stateless MCP server through which a run's agent calls its tracker's tools, and Lorenz's own."""

import hashlib
import secrets
import time
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import msgspec
import orjson

from actors.wire import Message
from lorenz import __version__
from lorenz.model import attachments
from lorenz.model.attachments import AttachmentChunk, AttachmentsListed, ListAttachments, ReadAttachment
from lorenz.model.issue import is_cancellation
from lorenz.model.json_values import Json
from lorenz.model.messages import (
    COORDINATOR,
    TRACKER,
    Authorize,
    CallDescribed,
    CallEnded,
    CallTool,
    DescribeCall,
    FileIssue,
    Filing,
    Grant,
    Handoff,
    HandoffAnswer,
    ListTools,
    ToolList,
    ToolResult,
    ToolSpec,
)
from lorenz.model.settings import TrackerSettings
from lorenz.web import lorenz_tools
from lorenz.web.api.route import Route
from lorenz.web.guard import bearer_token
from lorenz.web.handler import Refusal
from lorenz.web.peers import Answer, Unanswered
from lorenz.workflow.packs import LORENZ_PACK
from lorenz.workflow.redaction import Redactor
from lorenz.workflow.user_files import in_files

VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
MAX_BATCH = 100
PATIENCE_SECONDS = 55  # Agents give up after 60.
UNAUTHORIZED = (401, "unauthorized", "Missing or invalid MCP bearer token")


class RpcError(Exception):
    def __init__(self, code: int, message: str, status: int = 200) -> None:
        super().__init__(message)
        self.code = code
        self.status = status

    def response(self, request_id: object) -> tuple[int, Json]:
        return self.status, {"jsonrpc": "2.0", "id": request_id, "error": {"code": self.code, "message": str(self)}}


class Mcp(Route):
    def write_error(self, status_code: int, **kwargs: Any) -> None:
        if status_code == 401:
            self.set_header("WWW-Authenticate", "Bearer")
        super().write_error(status_code, **kwargs)

    async def post(self) -> None:
        if not (token := bearer_token(self.request.headers)):
            raise Refusal(*UNAUTHORIZED)
        self._token = token
        self._token_hash = hashlib.sha256(token).hexdigest()
        self._deadline = time.monotonic() + PATIENCE_SECONDS
        parsed = _parse(self.body())
        is_batch = isinstance(parsed, list) and 0 < len(parsed) <= MAX_BATCH  # Only revision 2025-03-26 has them.
        outcomes = [await self._respond(request) for request in (parsed if is_batch else [parsed])]
        if not (responses := [response for _, response in outcomes if response]):
            self.set_status(202)
            self.clear_header("Content-Type")
        elif is_batch:
            self.reply(responses)
        else:
            self.reply(responses[0], outcomes[0][0])

    async def _respond(self, request: Any) -> tuple[int, Json | None]:
        """The HTTP status, and the response unless it is a notification."""
        request = request if isinstance(request, dict) else None
        request_id = request.get("id") if request and type(request.get("id")) in (int, float, str) else None
        try:
            result = await self._answer(request, request_id is not None)
        except Unanswered as silence:
            return RpcError(-32603, f"{silence}. Try again.", 503).response(request_id)
        except RpcError as error:
            return error.response(request_id)
        return 200, None if result is None else {"jsonrpc": "2.0", "id": request_id, "result": result}

    async def _answer(self, request: Json | None, has_id: bool) -> Json | None:
        """None for a notification."""
        match request:
            case dict() if request.get("method") != "initialize" and not self._serves_version_of(request):
                await self._authorize()
                raise RpcError(-32600, f"Unsupported protocol version. Lorenz serves {', '.join(VERSIONS)}.", 400)
            case {"method": attachments.LIST_METHOD}:
                return await self._attachments(ListAttachments, AttachmentsListed)
            case {"method": attachments.READ_METHOD, "params": {"key": str(key), "offset": int(at)}} if at >= 0:
                return await self._attachments(partial(ReadAttachment, key=key, offset=at), AttachmentChunk)
            case {"method": "tools/call", "params": {"name": str(name)} as params} if has_id and name.strip():
                arguments = params.get("arguments")
                return _tool_reply(await self._call(name.strip(), arguments if isinstance(arguments, dict) else {}))
        grant, tracker = await self._authorize()
        if request is None:
            raise RpcError(-32700, "Parse error", 400)
        method, params = request.get("method"), request.get("params")
        if not isinstance(method, str) or ("id" in request and not has_id):
            raise RpcError(-32600, "Invalid Request", 400)
        if not has_id:
            return None
        if method == "tools/call" or not isinstance(params, dict | None):
            raise RpcError(-32602, "Invalid params")
        if method == "initialize":
            return _greeting((params or {}).get("protocolVersion"))
        if method == "tools/list":
            return {"tools": [_describe(tool) for tool in (await self._tools(grant, tracker)).tools]}
        if method == "ping":
            return {}
        raise RpcError(-32601, f"Method not found: {method}")

    def _serves_version_of(self, request: Json) -> bool:
        """Later revisions state it in each request too, and a worker agent relays no header."""
        match request:
            case {"params": {"_meta": {"io.modelcontextprotocol/protocolVersion": version}}}:
                return version in VERSIONS
        return self.request.headers.get("MCP-Protocol-Version", VERSIONS[0]) in VERSIONS

    async def _attachments(
        self,
        question: Callable[[str, TrackerSettings, str], Message],
        expected: type[AttachmentsListed | AttachmentChunk],
    ) -> Json:
        grant, tracker = await self._authorize(is_agent=False)
        answer = await self._ask(TRACKER, question(secrets.token_hex(8), tracker, grant.issue_id), expected)
        if answer.error:
            raise RpcError(-32603, Redactor(grant.secrets).text(answer.error))
        return cast(Json, msgspec.to_builtins(answer))

    async def _call(self, name: str, arguments: Json) -> ToolResult:
        """Have the Coordinator record a tool call, check its scope, and run it. A hand-off goes to the Coordinator."""
        call = secrets.token_hex(8)
        try:
            grant, tracker = await self._authorize(call)
        except Unanswered as silence:
            return _not_run(silence)
        run, wrote, made = grant.run or "", False, None
        try:
            listed = await self._tools(grant, tracker)
            if (tool := next((tool for tool in listed.tools if tool.name == name), None)) is None:
                return ToolResult.failure(
                    f'Unsupported tool: "{name}".', supportedTools=[tool.name for tool in listed.tools]
                )
            if not tool.read_only:
                known = (*grant.secrets, *in_files(self.boot.workflow.workspace), self._token.decode(errors="replace"))
                arguments = Redactor(known).code_in(arguments)
            if tool.pack == LORENZ_PACK:
                state = str(self.boot.paths.state)
                own = lorenz_tools.Call(call, grant, tracker, listed.incarnation, self._ask, self.peers.link, state)
                return _redacted(await own.make(name, arguments), grant)
            described = CallDescribed()
            if tool.changes_issues:
                question = DescribeCall(call, tracker, grant.issue_id, name, arguments)
                described = await self._ask(TRACKER, question, CallDescribed)
            result = described.refusal or _out_of_scope(described, tool, grant, tracker)
            if not result and described.new_title is not None:
                result = (await self._ask(COORDINATOR, FileIssue(run, call, described.new_title), Filing)).result
            if not result:
                wrote = not tool.read_only
                if described.moved == grant.issue_id:
                    handoff = Handoff(run, call, name, arguments, described.state)
                    result = (await self._ask(COORDINATOR, handoff, HandoffAnswer)).result
                message = CallTool(call, listed.incarnation, tracker, grant.issue_id, name, arguments)
                result = result or await self._ask(TRACKER, message, ToolResult)
                made = result.made
        except Unanswered as silence:
            if wrote:
                return ToolResult.failure(
                    f"outcome unknown: {silence}. Check whether {name} took effect before you repeat it."
                )
            return _not_run(silence)
        finally:
            self.peers.link.send(COORDINATOR, CallEnded(run, call, wrote, made))
        return _redacted(result, grant)

    async def _authorize(self, call: str | None = None, *, is_agent: bool = True) -> tuple[Grant, TrackerSettings]:
        grant = await self._ask(COORDINATOR, Authorize(self._token_hash, call, is_agent), Grant)
        if grant.run is None or grant.tracker is None:
            raise Refusal(*UNAUTHORIZED)
        return grant, grant.tracker

    async def _tools(self, grant: Grant, tracker: TrackerSettings) -> ToolList:
        listed = await self._ask(TRACKER, ListTools(tracker), ToolList)
        allowed = (tool for tool in listed.tools if tool.read_only or grant.role == "author")
        return ToolList(listed.incarnation, (*allowed, *lorenz_tools.tools_for(grant)))

    async def _ask(self, service: str, message: Message, expected: type[Answer]) -> Answer:
        return await self.peers.ask(service, message, expected, self._deadline - time.monotonic())


def _redacted(result: ToolResult, grant: Grant) -> ToolResult:
    return ToolResult(Redactor(grant.secrets).value(result.payload), True) if result.is_error else result


def _out_of_scope(call: CallDescribed, tool: ToolSpec, grant: Grant, tracker: TrackerSettings) -> ToolResult | None:
    """The refusal of a call that would move or edit somebody else's issue, or end a park."""
    if call.moved != grant.issue_id and call.moved in grant.parked:
        return ToolResult.failure("Nothing was changed: that issue is parked, and only a person may move it.")
    finishes = bool(call.moved) and tracker.is_terminal(call.state) and not is_cancellation(call.state)
    if grant.delivers and finishes and call.moved != grant.issue_id:
        return ToolResult.failure("Nothing was changed: only a landing or a person finishes another issue.")
    changed = {*call.edited, call.moved} - {None}
    if changed <= {grant.issue_id, *grant.made} or tracker.packs.get(tool.pack, {}).get("scope") == "all":
        return None
    return ToolResult.failure(
        "Nothing was changed: a run may move or edit only its own issue, and those that it made. Say in a comment "
        f"what should happen to the other issue. A person can lift this limit with tools.{tool.pack}.scope: all."
    )


def _parse(body: bytearray) -> Any:
    try:
        request = orjson.loads(body)
        orjson.dumps(request)  # It refuses nesting that is too deep to pass on.
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        return None
    return request


def _greeting(wanted: object) -> Json:
    return {
        "protocolVersion": wanted if wanted in VERSIONS else VERSIONS[-1],
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "lorenz", "title": "Lorenz", "version": __version__},
    }


def _describe(tool: ToolSpec) -> Json:
    return {
        "name": tool.name,
        "description": tool.description,
        "inputSchema": tool.input_schema,
        "annotations": {"readOnlyHint": tool.read_only},
        "_meta": {"anthropic/alwaysLoad": True},  # Or Claude hides it behind a search tool.
    }


def _tool_reply(result: ToolResult) -> Json:
    text = msgspec.json.format(msgspec.json.encode(result.payload), indent=2).decode()
    return {"content": [{"type": "text", "text": text}], "isError": result.is_error}


def _not_run(silence: Unanswered) -> ToolResult:
    return ToolResult.failure(f"{silence}. Nothing was changed; try again.")
