"""`/ws`. Each socket pulls its next frame when its last has left, so a slow reader only misses states in between.

Without the control token a socket gets the state as the open routes give it, and no timeline.
"""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import msgspec
from tornado.websocket import WebSocketClosedError, WebSocketHandler

from lorenz.ledger.events import find_issue_id
from lorenz.ledger.schema import LedgerError
from lorenz.ledger.traces.folders import ProjectTraces
from lorenz.web.api.lookup import MAX_NAME_LENGTH
from lorenz.web.api.route import Context
from lorenz.web.api.status import current_state
from lorenz.web.guard import holds_token
from lorenz.web.handler import UNAUTHORIZED
from lorenz.web.views.timeline import timeline_view
from lorenz.web.views.withholding import without_private_text

PROTOCOL = "lorenz"
STATE_PAUSE_SECONDS = 0.2
HEARTBEAT_SECONDS = 10
TRACE_PAUSE_SECONDS = 0.5
TOKEN_ROTATED = 1008, "The control token was rotated"  # "Policy violation".


class Subscribe(msgspec.Struct, tag="subscribe", forbid_unknown_fields=True):
    """Asks for an issue's timeline. The other fields are the timeline route's queries."""

    issue: Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_NAME_LENGTH)]
    after: Annotated[int, msgspec.Meta(ge=0)] | None = None
    run: str | None = None
    markdown: bool = False


class Unsubscribe(msgspec.Struct, tag="unsubscribe"):
    """Ends the socket's subscription."""


class Feed(WebSocketHandler):
    def initialize(self) -> None:
        self._context: Context = self.settings["context"]
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._sending = asyncio.Lock()
        # The guard has just checked the token on a network address. A rotation since must not leave the socket open.
        self._came_with_token = self.settings["guard"].needs_token("local") or self._has_token()

    def check_origin(self, origin: str) -> bool:
        return True  # The guard has, before any route.

    def select_subprotocol(self, subprotocols: list[str]) -> str | None:
        return PROTOCOL if PROTOCOL in subprotocols else None

    def open(self, *_arguments: str, **_named: str) -> None:
        self._start("state", self._states())

    async def on_message(self, message: str | bytes) -> None:
        """Tornado reads no further frame until this returns, so refusals cannot pile up."""
        try:
            request = msgspec.json.decode(message, type=Subscribe | Unsubscribe)
        except (ValueError, RecursionError) as error:
            advice = 'Send {"type": "subscribe", "issue": "<id or identifier>"} or {"type": "unsubscribe"}.'
            with suppress(WebSocketClosedError):
                await self._refuse("invalid_frame", f"{error}. {advice}")
            return
        if isinstance(request, Subscribe) and not self._came_with_token:
            with suppress(WebSocketClosedError):
                await self._refuse(UNAUTHORIZED["code"], UNAUTHORIZED["message"])
        elif isinstance(request, Subscribe):
            self._start("timeline", self._timeline(request))
        elif "timeline" in self._tasks:
            self._tasks["timeline"].cancel()

    def on_close(self) -> None:
        for task in self._tasks.values():
            task.cancel()

    async def _states(self) -> None:
        """With the heartbeat, a page can tell silence from a lost connection."""
        changed = self._context.peers.watch()
        while True:
            changed.clear()
            state = await current_state(self._context)
            await self._send("ops_state", state=state if self._came_with_token else without_private_text(state))
            await asyncio.sleep(self._context.peers.pause_seconds(STATE_PAUSE_SECONDS))
            if "error" not in state:
                with suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), HEARTBEAT_SECONDS)

    async def _timeline(self, request: Subscribe) -> None:
        try:
            await self._follow(request)
        except LedgerError as error:
            await self._refuse("ledger_unavailable", str(error))
        except OSError as error:
            await self._refuse("trace_unavailable", f"The trace of {request.issue} can't be read: {error}")

    async def _follow(self, request: Subscribe) -> None:
        """Answers at once, and then whenever the trace has changed."""
        issue_id: str | None = None
        after, mark, answered = request.after, None, False
        while True:
            # An issue that has not run yet is looked for again, as its id may differ from the name that was given.
            issue_id = issue_id or await asyncio.to_thread(self._recorded_id, request.issue)
            path = self._trace(issue_id or request.issue)
            page = await asyncio.to_thread(
                timeline_view, path, after=after, run=request.run, markdown=request.markdown, mark=mark
            )
            if page["items"] or page["reset"] or not answered:
                await self._send("timeline", issue_id=issue_id or request.issue, **page)
            after, mark, answered = page["end"], page["mark"], True
            if not page["more"]:
                await asyncio.sleep(TRACE_PAUSE_SECONDS)

    def _recorded_id(self, name: str) -> str | None:
        return name if self._trace(name).exists() else find_issue_id(self._context.boot.ledger, name)

    def _trace(self, issue_id: str) -> Path:
        return ProjectTraces.of(self._context.boot).find(issue_id).trace

    def _has_token(self) -> bool:
        return holds_token(self.request.headers, self._context.token.current())

    async def _refuse(self, code: str, message: str) -> None:
        await self._send("error", error={"code": code, "message": message})

    async def _send(self, kind: str, **fields: object) -> None:
        await self._sending.acquire()
        try:
            if self._came_with_token and not self._has_token():
                self.close(*TOKEN_ROTATED)
                raise WebSocketClosedError
            written = asyncio.ensure_future(self.write_message(msgspec.json.encode({"type": kind, **fields})))
        except BaseException:
            self._sending.release()
            raise
        # Held until the frame has left, even if its sender is cancelled, or new subscriptions would pile frames up.
        written.add_done_callback(self._sent)
        await asyncio.shield(written)

    def _sent(self, written: "asyncio.Future[None]") -> None:
        self._sending.release()
        if not written.cancelled():
            written.exception()  # A closed socket; `on_close` deals with it.

    def _start(self, name: str, work: Coroutine[Any, Any, None]) -> None:
        if name in self._tasks:
            self._tasks[name].cancel()
        self._tasks[name] = asyncio.create_task(work)
        self._tasks[name].add_done_callback(self._ended)

    def _ended(self, task: "asyncio.Task[None]") -> None:
        if not task.cancelled() and (error := task.exception()):
            if not isinstance(error, WebSocketClosedError):
                self._context.report_bug("/ws", error)
            self.on_close()
            self.close(1011)
