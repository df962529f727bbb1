"""What a route of the daemon can reach: the other services and the ledger. Their faults become refusals."""

import asyncio
import hashlib
import secrets
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

import msgspec

from actors.wire import Message
from lorenz.ledger.control_token import ControlToken
from lorenz.ledger.schema import LedgerError
from lorenz.model.daemon import Boot
from lorenz.model.messages import COORDINATOR, Notice
from lorenz.model.routing import MAX_ENSEMBLE
from lorenz.model.runs import RunRecord
from lorenz.model.snapshot import Snapshot
from lorenz.web.guard import holds_token
from lorenz.web.handler import UNAUTHORIZED, Handler, Refusal
from lorenz.web.peers import SNAPSHOT_SECONDS, Answer, Peers, Unanswered
from lorenz.web.views.withholding import without_private_text
from lorenz.workflow.redaction import Redactor

TRACKER_SECONDS = 10

T = TypeVar("T")
SlotNumber = Annotated[int, msgspec.Meta(ge=0, lt=MAX_ENSEMBLE)]


@dataclass(frozen=True)
class Context:
    boot: Boot
    peers: Peers
    token: ControlToken

    def redactor(self, *more_secrets: str) -> Redactor:
        return Redactor((*self.boot.workflow.secrets, *self.token.to_mask(), *more_secrets))

    def report_bug(self, place: str, error: BaseException | None) -> None:
        text = f"{place}: {''.join(traceback.format_exception(error))}"
        self.peers.link.send(COORDINATOR, Notice("http_error", self.redactor().text(text)))

    async def snapshot(self) -> Snapshot:
        if snapshot := await self.peers.snapshot():
            return snapshot
        if (coordinator := self.peers.status(COORDINATOR)) and coordinator.crash_looping:
            message = "Snapshot unavailable: the coordinator keeps crashing; see /health"
            raise Refusal(503, "snapshot_unavailable", message)
        raise Refusal(503, "snapshot_timeout", "Snapshot timed out; see `lorenz ps`")


class Route(Handler):
    def initialize(self) -> None:
        self.context: Context = self.settings["context"]
        self.boot: Boot = self.context.boot
        self.peers: Peers = self.context.peers
        self.redactor: Redactor = self.context.redactor()

    def redact(self, text: str) -> str:
        return self.redactor.text(text)

    def report_bug(self, error: BaseException | None) -> None:
        self.context.report_bug(f"{self.request.method} {self.request.path[:200]}", error)

    def has_token(self) -> bool:
        return holds_token(self.request.headers, self.context.token.current())

    async def ask(self, message: Message, expected: type[Answer], service: str = COORDINATOR) -> Answer:
        seconds = SNAPSHOT_SECONDS if service == COORDINATOR else TRACKER_SECONDS
        try:
            return await self.peers.ask(service, message, expected, seconds)
        except Unanswered as silence:
            caution = ". It may yet act on this" if self.request.method == "POST" else ""
            raise Refusal(503, "orchestrator_unavailable", f"{silence}{caution}; see `lorenz ps`") from None

    async def live_runs(self) -> Sequence[RunRecord]:
        """As last seen, if the Coordinator is slow to answer."""
        snapshot = await self.peers.recent_snapshot()
        return snapshot.running if snapshot else ()

    async def from_ledger(self, read: Callable[..., T], *arguments: Any) -> T:
        try:
            return await asyncio.to_thread(read, self.boot.ledger, *arguments)
        except LedgerError as error:
            raise Refusal(503, "ledger_unavailable", str(error)) from None


class OpenRoute(Route):
    """It also answers on this machine without the control token, and then withholds what agents and people wrote."""

    def reply(self, body: object, status: int = 200) -> None:
        super().reply(body if self.has_token() else without_private_text(body), status)


class Body(msgspec.Struct, forbid_unknown_fields=True):
    """Of a POST. A misspelt field is refused, or its default would be acted on."""


class Action(Route):
    """A route that changes something. It defines `act`, which only the holder of the control token reaches."""

    async def post(self, *arguments: str) -> None:
        if not self.has_token():
            raise Refusal(**UNAUTHORIZED)
        await self.act(*arguments)

    async def act(self, *arguments: Any, **named: Any) -> None:
        raise NotImplementedError

    def request_id(self) -> str:
        """It is the same for a request that is sent again with its `Idempotency-Key`, which is then obeyed once."""
        if not (key := self.request.headers.get("Idempotency-Key")):
            return secrets.token_hex(8)
        return hashlib.sha256(f"{key}\0{self.request.path}\0".encode() + self.body()).hexdigest()[:16]

    def body_as(self, shape: type[T], advice: str = "") -> T:
        try:
            return msgspec.json.decode(self.body().strip() or b"{}", type=shape)
        except ValueError as error:
            message = f"The body is not the JSON that this route takes: {error}. {advice}".strip()
            raise Refusal(400, "invalid_body", message) from None
