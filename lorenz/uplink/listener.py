"""The worker's loopback port: `/mcp` for this machine's agents, and `/home` for its jobs.

It knows nothing of tools or of git: each request goes to the daemon.
"""

import asyncio
import secrets
import socket
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field

import msgspec
from tornado.httpserver import HTTPServer
from tornado.web import Application, RequestHandler

from actors.wire import Message
from lorenz.model import home_exchange
from lorenz.model.uplink import RelayAnswer, RelayCall
from lorenz.uplink.home_relay import CallWritten

MAX_BODY_BYTES = 5 << 20  # Over the daemon's limit, so that its refusal explains.
PATIENCE_MS = 57_000  # The daemon answers within 55 s, and agents give up after 60.
HOME_PATH = rf"{home_exchange.ROUTE}/([A-Za-z0-9][A-Za-z0-9_.:-]*)/(home-[0-9a-f]+)/([0-9]{{1,18}})"
HOME_WAIT_SECONDS = 1
UNKNOWN = "outcome unknown: the link to Lorenz was cut. Check whether the call took effect before you repeat it."
NOT_RUN = "Lorenz could not be reached. Nothing was changed; try again."


@dataclass
class PendingCall:
    """An agent's request to `/mcp` that waits for the daemon's answer."""

    call: RelayCall
    answer: Future[RelayAnswer] = field(default_factory=Future)
    asked_at: int = 0
    sent_at: int | None = None


class _Request(msgspec.Struct):
    """The fields of a JSON-RPC request that an error reply needs."""

    id: str | int | float | None = None
    method: str = ""


class Called(Message, frozen=True):
    """From the listener's thread to the inbox: an agent has made a request."""

    waiting: PendingCall


class Mcp(RequestHandler):
    """Serves `/mcp` by relaying each request to the daemon."""

    async def post(self) -> None:
        scheme, _, token = self.request.headers.get("Authorization", "").partition(" ")
        token = token.strip() if scheme.lower() == "bearer" else ""
        waiting = PendingCall(RelayCall(secrets.token_hex(8), token, self.request.body))
        self.settings["post"](Called(waiting))
        answer = await asyncio.wrap_future(waiting.answer)
        status, body = answer.status, answer.body
        if not status:
            status, body = _failure(self.request.body, NOT_RUN if waiting.sent_at is None else UNKNOWN)
        self.set_status(status)
        self.set_header("Content-Type", "application/json; charset=utf-8")
        self.set_header("Connection", "close")  # A new connection waits for the next Uplink; a kept one dies.
        if not body:
            self.clear_header("Content-Type")
        self.write(body)


class Home(RequestHandler):
    """Serves `/home`, where a job says that it has written a call for the home repository."""

    async def post(self, job: str, exchange: str, number: str) -> None:
        written = CallWritten(job, exchange, int(number), Future())
        self.settings["post"](written)
        done, _ = await asyncio.wait([asyncio.wrap_future(written.outcome)], timeout=HOME_WAIT_SECONDS)
        self.set_status(404 if done and not written.outcome.result() else 204)
        self.set_header("Connection", "close")  # So that the many short connections wait out their end on this port.


def serve(descriptor: int, post: Callable[[Message], None]) -> None:
    listener = socket.socket(fileno=descriptor)
    listener.setblocking(False)

    async def forever() -> None:
        application = Application([("/mcp", Mcp), (HOME_PATH, Home)], post=post, log_function=lambda _handler: None)
        HTTPServer(application, max_body_size=MAX_BODY_BYTES, body_timeout=60).add_socket(listener)
        await asyncio.Event().wait()

    asyncio.run(forever())


def _failure(request_body: bytes, message: str) -> tuple[int, bytes]:
    try:
        request = msgspec.json.decode(request_body, type=_Request)
    except (ValueError, RecursionError):
        request = _Request()
    reply = {"jsonrpc": "2.0", "id": request.id}
    if request.method != "tools/call":
        return 503, msgspec.json.encode(reply | {"error": {"code": -32603, "message": NOT_RUN}})
    content = [{"type": "text", "text": msgspec.json.encode({"error": {"message": message}}).decode()}]
    return 200, msgspec.json.encode(reply | {"result": {"content": content, "isError": True}})  # The model reads it.
