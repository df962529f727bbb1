"""Web's side of its conversations with the other actors. Everything here runs on the event loop."""

import asyncio
import secrets
import time
from contextlib import suppress
from typing import TypeVar, cast
from weakref import WeakSet

from actors.link import Link
from actors.tree import Ping, Pong, Quit, ServiceStatus, Tree
from actors.wire import Letter, Message
from lorenz.model.messages import COORDINATOR, Answerable, Changed, Handoff, TakeSnapshot
from lorenz.model.snapshot import Snapshot

REPEAT_SECONDS = 0.5
SNAPSHOT_SECONDS = 5
FRESH_SNAPSHOT_SECONDS = 0.3
TASKS_AT_FULL_PACE, MAX_SLOWDOWN = 100, 10

Answer = TypeVar("Answer", bound=Message)


class Unanswered(Exception):
    def __init__(self, service: str) -> None:
        super().__init__(f"Lorenz's {service} did not answer in time")


class Peers:
    def __init__(self, link: Link) -> None:
        self.link = link
        self.services: tuple[ServiceStatus, ...] = ()
        self._watchers: WeakSet[asyncio.Event] = WeakSet()
        self.quit = asyncio.Event()
        self._questions: dict[str, asyncio.Future[Message | None]] = {}
        self._handoffs: dict[str, tuple[Handoff, str]] = {}  # By call, each with its ref.
        self._snapshot_asked: asyncio.Task[Snapshot | None] | None = None
        self._last_snapshot: Snapshot | None = None

    def receive(self, letter: Letter) -> None:
        match letter.message:
            case Ping():
                self.link.tell_supervisor(Pong())
            case Quit():
                self.quit.set()
            case Tree(services=services) if services != self.services:
                self.services = services
                self._wake_watchers()
            case Answerable(call=call) if waiting := self._handoffs.get(call):
                self.link.send(COORDINATOR, *waiting)
            case Changed():
                self._wake_watchers()
            case answer if question := self._questions.pop(letter.ref, None):
                question.set_result(answer)

    def watch(self) -> asyncio.Event:
        """An event that is set whenever the Coordinator's state or a service changes, while the caller keeps it."""
        self._watchers.add(changed := asyncio.Event())
        return changed

    def status(self, service: str) -> ServiceStatus | None:
        return next((status for status in self.services if status.name == service), None)

    async def ask(self, service: str, message: Message, expected: type[Answer], seconds: float) -> Answer:
        """Repeat the message until it is answered. Raises Unanswered."""
        ref = secrets.token_hex(8)
        answer = self._questions[ref] = asyncio.get_running_loop().create_future()
        if isinstance(message, Handoff):
            self._handoffs[message.call] = message, ref
        deadline = time.monotonic() + seconds
        try:
            self.link.send(service, message, ref)
            while not answer.done() and (left := deadline - time.monotonic()) > 0:
                await asyncio.wait([answer], timeout=min(left, REPEAT_SECONDS))
                # Copies for a service that is down would only pile up.
                if not answer.done() and left > REPEAT_SECONDS and not self._is_down(service):
                    self.link.send(service, message, ref)
        finally:
            self._questions.pop(ref, None)
            if isinstance(message, Handoff):
                del self._handoffs[message.call]
        if not answer.done() or not isinstance(answer.result(), expected):
            raise Unanswered(service)
        return cast(Answer, answer.result())

    def give_up(self) -> None:
        """End every wait for an answer now."""
        while self._questions:
            self._questions.popitem()[1].set_result(None)

    async def snapshot(self) -> Snapshot | None:
        """None if the Coordinator is silent. Those who ask at the same time share one question."""
        if self._snapshot_asked is None or self._snapshot_asked.done():
            self._snapshot_asked = asyncio.create_task(self._take_snapshot())
        return await asyncio.shield(self._snapshot_asked)

    async def recent_snapshot(self) -> Snapshot | None:
        """A fresh snapshot if one comes quickly, else the last one."""
        if not self._is_down(COORDINATOR):
            with suppress(TimeoutError):
                await asyncio.wait_for(self.snapshot(), FRESH_SNAPSHOT_SECONDS)
        return self._last_snapshot

    def pause_seconds(self, shortest: float) -> float:
        """Between the snapshots of one who follows the state. Each has every task, so it is longer with more tasks."""
        tasks = len(self._last_snapshot.tasks) if self._last_snapshot else 0
        return shortest * min(max(tasks / TASKS_AT_FULL_PACE, 1), MAX_SLOWDOWN)

    async def _take_snapshot(self) -> Snapshot | None:
        try:
            self._last_snapshot = await self.ask(COORDINATOR, TakeSnapshot(), Snapshot, SNAPSHOT_SECONDS)
        except Unanswered:
            return None
        return self._last_snapshot

    def _wake_watchers(self) -> None:
        for watcher in self._watchers:
            watcher.set()

    def _is_down(self, service: str) -> bool:
        return (status := self.status(service)) is not None and status.pid is None
