"""`/ws`. Each socket pulls its next frame when its last has left, so a slow reader only misses states in between."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from itertools import islice
from typing import Any

import msgspec
from tornado.websocket import WebSocketClosedError, WebSocketHandler

from lorenz.ledger.traces.listing import Listing
from lorenz.model.traces import trace_path
from lorenz.web.api.route import Context
from lorenz.web.api.status import current_state
from lorenz.web.views.shapes import Json

PROTOCOL = "lorenz"
STATE_PAUSE_SECONDS = 0.2
HEARTBEAT_SECONDS = 10
TRACE_PAUSE_SECONDS = 0.5
MAX_TICKETS = 1000


class Request(msgspec.Struct, rename="camel"):
    type: str
    issue_id: str


class Feed(WebSocketHandler):
    def initialize(self) -> None:
        self._context: Context = self.settings["context"]
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._subscribed: str | None = None
        self._sending = asyncio.Lock()

    def check_origin(self, origin: str) -> bool:
        return True  # The guard has, before any route.

    def select_subprotocol(self, subprotocols: list[str]) -> str | None:
        return PROTOCOL if PROTOCOL in subprotocols else None

    async def open(self, *_arguments: str, **_named: str) -> None:
        """Tornado reads no frame before this returns, so `init` is always first."""
        if self.get_query_argument("only", "") == "state":
            self._start("state", self._states(heartbeat=True))
            return
        seen = await self._scan()
        with suppress(WebSocketClosedError):
            await self._send("init", tickets=list(seen.values()))
            self._start("state", self._states(heartbeat=False))
            self._start("tickets", self._updates(seen))

    def on_message(self, message: str | bytes) -> None:
        try:
            request = msgspec.json.decode(message, type=Request)
        except (ValueError, RecursionError):
            return
        if request.type == "subscribe":
            self._subscribed = request.issue_id
            self._start("events", self._events(request.issue_id))
        elif request.type == "unsubscribe" and request.issue_id == self._subscribed:
            self._tasks["events"].cancel()

    def on_close(self) -> None:
        for task in self._tasks.values():
            task.cancel()

    async def _states(self, heartbeat: bool) -> None:
        """With `heartbeat`, a page can tell silence from a lost connection, and hears when the Coordinator is down."""
        changed = self._context.peers.watch()
        while True:
            changed.clear()
            state = await current_state(self._context)
            if heartbeat or "error" not in state:
                await self._send("ops_state", state=state)
            await asyncio.sleep(STATE_PAUSE_SECONDS)
            if "error" not in state:
                with suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), HEARTBEAT_SECONDS if heartbeat else None)

    async def _updates(self, seen: dict[tuple[str, object], Json]) -> None:
        while True:
            await asyncio.sleep(TRACE_PAUSE_SECONDS)
            before, seen = seen, await self._scan()
            for issue_id, _ in seen.keys() - before.keys():
                await self._send("update", issueId=issue_id, tickets=list(seen.values()))

    async def _events(self, issue_id: str) -> None:
        listing = Listing(trace_path(self._context.boot.workflow.server.trace_dir, issue_id))
        change = await asyncio.to_thread(listing.advance)
        await self._send("events", issueId=issue_id, events=change.events if change else [])
        while True:
            if not (change and change.more):
                await asyncio.sleep(TRACE_PAUSE_SECONDS)
            change = await asyncio.to_thread(listing.advance)
            if change and (change.events or not change.start):
                await self._send("events_append", issueId=issue_id, events=change.events, fromIndex=change.start)

    async def _scan(self) -> dict[tuple[str, object], Json]:
        return dict(islice((await asyncio.to_thread(self._context.tickets.scan)).items(), MAX_TICKETS))

    async def _send(self, kind: str, **fields: object) -> None:
        await self._sending.acquire()
        try:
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
        if not task.cancelled():
            if not isinstance(error := task.exception(), WebSocketClosedError):
                self._context.report_bug("/ws", error)
            self.on_close()
            self.close(1011)
