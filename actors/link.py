"""One process's connections to the others.

A service listens on a ROUTER socket named after it. A sender dials it with a DEALER, which keeps messages
while the service is down. A job only dials, so it can be answered only while it is connected.
One thread owns all the sockets, since sharing a ZeroMQ socket aborts the process.
"""

import math
import os
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import zmq

from actors import wire
from actors.channel import Channel
from actors.outbox import Outbox
from actors.tree import Crashed
from actors.wire import Letter, Message, Tick

SUPERVISOR = "supervisor"
BATCH = 200  # After this many messages, no more are delivered until the inbox is empty.
BACKLOG = 2000  # Per peer. Past it messages are dropped, and their senders repeat them.
JOB_BACKLOG = 4


class Link:
    """Sends messages by the receiver's name, and delivers those that arrive."""

    def __init__(self, name: str, folder: Path, services: Collection[str], channel: Channel | None = None) -> None:
        self.name = name
        self._folder = folder
        self._services = services
        self._channel = channel
        self._outbox: Outbox[tuple[str, list[bytes]]] = Outbox()
        self._calls: deque[Callable[[], None]] = deque()
        self._tick_seconds = math.inf
        self._closing = False
        self._context = zmq.Context()
        self._poller = zmq.Poller()
        self._router: zmq.Socket[bytes] | None = None
        self._dealers: dict[str, zmq.Socket[bytes]] = {}

    def send(self, to: str, message: Message, ref: str = "") -> None:
        """From any thread. It never waits, and promises no delivery."""
        self._outbox.put((to, wire.encode(message, ref)))

    def reply(self, letter: Letter, message: Message) -> None:
        self.send(letter.sender, message, letter.ref)

    def call_soon(self, call: Callable[[], None]) -> None:
        """From any thread. The call is made on the thread that is in `run`."""
        self._calls.append(call)
        self._outbox.wake()

    def tell_supervisor(self, message: Message, descriptors: Sequence[int] = ()) -> None:
        if self._channel:
            with suppress(ConnectionError):  # `run` notices that the supervisor is gone.
                self._channel.send(message, descriptors)

    def tick_every(self, seconds: float) -> None:
        """From any thread. The first Tick comes at once."""
        is_sooner, self._tick_seconds = seconds < self._tick_seconds, seconds
        if is_sooner:
            self._outbox.wake()

    def close(self) -> None:
        """Make `run` return, once all that was sent has been handed to ZeroMQ."""
        self._closing = True
        self._outbox.wake()

    def crash(self, cause: str) -> NoReturn:
        try:
            if self._channel:
                self.tell_supervisor(Crashed(cause))
            else:
                print(cause, file=sys.stderr, flush=True)
        finally:
            os._exit(1)

    def run(self, deliver: Callable[[Letter], None], caught_up: Callable[[], bool] = lambda: True) -> None:
        """Carry messages until `close`, or until the supervisor is gone."""
        self._open()
        ticked = -sys.float_info.max
        unconfirmed = 0
        while not self._closing:
            until_tick = ticked + self._tick_seconds - time.monotonic()
            ready = dict(self._poller.poll(math.ceil(min(max(until_tick, 0), 60) * 1000)))
            if self._outbox.descriptor in ready:
                self._flush()
            for _ in range(len(self._calls)):
                self._calls.popleft()()
            unconfirmed = 0 if caught_up() else unconfirmed
            if unconfirmed >= BATCH:
                if self._supervisor_gone():
                    return
                time.sleep(0.001)
                continue
            letters = self._receive(ready)
            if letters is None:
                return
            if time.monotonic() >= ticked + self._tick_seconds:
                ticked = time.monotonic()
                letters.append(Letter(self.name, "", Tick()))
            for letter in letters:
                deliver(letter)
            unconfirmed += len(letters)
        self._flush()
        self._context.destroy(linger=50)

    def _supervisor_gone(self) -> bool:
        return self._channel is not None and os.getppid() != self._parent

    def _open(self) -> None:
        self._parent = os.getppid()
        self._poller.register(self._outbox.descriptor, zmq.POLLIN)
        if self._channel:
            self._poller.register(self._channel.socket.fileno(), zmq.POLLIN)
        if self.name in self._services:
            self._router = self._socket(zmq.ROUTER)
            self._router.set(zmq.ROUTER_MANDATORY, True)
            self._router.set(zmq.ROUTER_HANDOVER, True)  # A replaced sender comes back under the same name.
            self._router.bind(f"ipc://{self._folder / self.name}")

    def _socket(self, kind: int) -> "zmq.Socket[bytes]":
        socket: zmq.Socket[bytes] = self._context.socket(kind)
        socket.set(zmq.SNDHWM, BACKLOG if self.name in self._services else JOB_BACKLOG)
        socket.set(zmq.MAXMSGSIZE, wire.MAX_MESSAGE_BYTES)
        socket.set(zmq.BACKLOG, 2048)
        self._poller.register(socket, zmq.POLLIN)
        return socket

    def _dealer(self, service: str) -> "zmq.Socket[bytes]":
        if service not in self._dealers:
            dealer = self._dealers[service] = self._socket(zmq.DEALER)
            dealer.set(zmq.ROUTING_ID, self.name.encode())
            dealer.set(zmq.RECONNECT_IVL, 10)
            dealer.set(zmq.RECONNECT_IVL_MAX, 250)
            dealer.connect(f"ipc://{self._folder / service}")
        return self._dealers[service]

    def _flush(self) -> None:
        for to, frames in self._outbox.take():
            try:
                if to in self._services:
                    self._dealer(to).send_multipart(frames, zmq.NOBLOCK)
                elif self._router:
                    self._router.send_multipart([to.encode(), *frames], zmq.NOBLOCK)
            except zmq.ZMQError as error:
                if error.errno not in (zmq.EAGAIN, zmq.EHOSTUNREACH):
                    raise

    def _receive(self, ready: Collection[object]) -> list[Letter] | None:
        letters: list[Letter | None] = []
        if self._channel and self._channel.socket.fileno() in ready:
            if (messages := self._channel.receive()) is None:
                return None
            letters += [Letter(SUPERVISOR, "", message) for message in messages]
        if self._router and self._router in ready:
            sender, *frames = self._router.recv_multipart()
            letters.append(wire.decode(sender.decode(errors="replace"), frames))
        for service, dealer in self._dealers.items():
            if dealer in ready:
                letters.append(wire.decode(service, dealer.recv_multipart()))
        return [letter for letter in letters if letter]


def crash_with_any_thread(link: Link) -> None:
    threading.excepthook = lambda failure: link.crash("".join(traceback.format_exception(failure.exc_value)))
