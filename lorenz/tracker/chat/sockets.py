"""WebSockets, on an event loop that lives for one call of `watch`."""

import asyncio
import threading
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

import msgspec
from tornado.httpclient import HTTPClientError
from tornado.websocket import WebSocketClientConnection, WebSocketClosedError, WebSocketError, websocket_connect

from lorenz.sdk import TrackerError

T = TypeVar("T")
HELLO_SECONDS = 30.0
MAX_FRAME_BYTES = 10 << 20
UNFINISHED = 4000  # Unlike 1000, it leaves a Discord session open to be resumed.


class Closed(TrackerError):
    def __init__(self, name: str, code: int | None) -> None:
        super().__init__(f"{name} closed ({f'code {code}' if code else 'connection lost'}); it will be reopened")
        self.code = code


class Socket:
    def __init__(self, name: str, connection: WebSocketClientConnection) -> None:
        self._name, self._connection = name, connection

    def send(self, frame: object) -> None:
        with suppress(WebSocketClosedError):  # The next `receive` says so.
            self._connection.write_message(msgspec.json.encode(frame).decode()).add_done_callback(_ignore)

    async def receive(self, kind: type[T], seconds: float | None = None) -> T:
        try:
            text = await asyncio.wait_for(self._connection.read_message(), seconds)
            if text is None:
                raise Closed(self._name, self._connection.close_code)
            return msgspec.json.decode(text, type=kind)
        except TimeoutError:
            raise TrackerError(f"{self._name} said nothing for {seconds:g} s; it will be reopened") from None
        except msgspec.DecodeError as error:
            raise TrackerError(f"{self._name} sent a faulty frame ({error}); it will be reopened") from None


@asynccontextmanager
async def connected(name: str, url: str, ping_seconds: float | None = None) -> AsyncIterator[Socket]:
    """No error shows the URL, which may hold a ticket."""
    if not url.startswith(("ws://", "wss://")):
        raise TrackerError(f"{name} could not be opened: the service gave no WebSocket address")
    try:
        connection = await websocket_connect(url, ping_interval=ping_seconds, max_message_size=MAX_FRAME_BYTES)
    except (OSError, HTTPClientError, WebSocketError) as error:
        raise TrackerError(f"{name} could not be opened: {error}. Check that WebSockets may go out.") from None
    try:
        yield Socket(name, connection)
    finally:
        protocol = connection.protocol
        connection.close(UNFINISHED)
        if protocol and protocol.stream:
            protocol.stream.close()  # The loop may end before the peer answers.


def run_until(stop: threading.Event, work: Coroutine[Any, Any, None]) -> None:
    async def supervise() -> None:
        task = asyncio.create_task(work)
        while not task.done() and not stop.is_set():
            await asyncio.wait([task], timeout=0.25)
        if task.done():
            task.result()

    asyncio.run(supervise())  # It cancels what is left.


def _ignore(sent: "asyncio.Future[None]") -> None:
    if not sent.cancelled():
        sent.exception()
