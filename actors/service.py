"""A service as its supervisor sees it, and the rules for replacing it."""

import os
import resource
import signal
import socket
import time
import traceback
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil

from actors import locks, memory
from actors.channel import Channel, as_line
from actors.link import Link, crash_with_any_thread
from actors.starting import deferred, describe_exit, start
from actors.tree import Crash, ServiceStatus
from actors.wire import Message

HEALTHY_AFTER_SECONDS = 10
MAX_BACKOFF_SECONDS = 30
CRASH_LOOP_STREAK = 3
HOPELESS_STREAK = 6
TRACEBACK_CHARACTERS = 6000


def restart_delay(streak: int) -> float:
    """`streak` counts crashes since the service was last healthy, this one included."""
    return 0 if streak <= 1 else min(0.1 * 2.0 ** min(streak - 2, 16), MAX_BACKOFF_SECONDS)


def epoch_ms() -> int:
    return time.time_ns() // 1_000_000


def take_role(path: Path) -> int:
    """Take and return a service's lock. Any process of an earlier supervisor that still holds it is killed."""
    for _ in range(40):
        if (lock := locks.try_lock(path, patience_seconds=0.05)) is not None:
            os.truncate(lock, 0)
            return lock
        for holder in locks.holders(path):
            with suppress(psutil.Error):
                holder.kill()
    raise BlockingIOError(f"another process holds {path}; `fuser` names it")


def vacate_roles(folder: Path, names: Collection[str]) -> None:
    """Kill the services that an earlier supervisor left. Call it before binding their port or opening their store."""
    for name in names:
        os.close(take_role(folder / f"{name}.lock"))


@dataclass(frozen=True)
class Service:
    """A long-lived process, as its supervisor is told to start it."""

    name: str
    main: Callable[..., None]  # It gets a Link, and then the arguments. All of these can be pickled.
    arguments: tuple[object, ...] = ()
    descriptors: tuple[int, ...] = ()  # Those of the supervisor's descriptors that it inherits.


class Child:
    """The processes that fill one service's role, one after another."""

    def __init__(self, service: Service, lock: Path) -> None:
        self.service = service
        self.pid: int | None = None
        self.channel: Channel | None = None
        self.unsent = b""
        self.unanswered_pings = 0
        self.due = 0.0
        self.traceback = ""
        self._lock = lock
        self._cause: str | None = None
        self._starts = 0
        self._streak = 0
        self._started = 0.0
        self._started_at: int | None = None
        self._last_crash: Crash | None = None

    def start(self, title: str, bus: Path, services: Collection[str]) -> None:
        ours, theirs = socket.socketpair()
        with theirs, open(take_role(self._lock), "rb") as lock:
            link = partial(Link, self.service.name, bus, services)
            serve = partial(_serve, deferred(self.service), lock.fileno(), link, theirs.fileno())
            self.pid = start(title, (theirs.fileno(), lock.fileno(), *self.service.descriptors), serve)
        ours.setblocking(False)  # A frozen service must not hold up its supervisor.
        self.channel, self.unsent, self.unanswered_pings, self.traceback, self._cause = Channel(ours), b"", 0, "", None
        self._starts += 1
        self._started, self._started_at = time.monotonic(), epoch_ms()

    def send(self, message: Message) -> None:
        self.unsent += as_line(message)
        self.flush()

    def flush(self) -> None:
        if self.channel and self.unsent:
            with suppress(BlockingIOError, ConnectionError):
                self.unsent = self.unsent[self.channel.socket.send(self.unsent) :]

    def hang_up(self) -> None:
        if self.channel:
            for descriptor in self.channel.descriptors:
                os.close(descriptor)
            self.channel.socket.close()
            self.channel = None

    def kill(self, cause: str) -> None:
        if self.pid:
            self._cause = cause
            os.kill(self.pid, signal.SIGKILL)

    def died(self, wait_status: int) -> None:
        self.failed(self._cause or describe_exit(wait_status))

    def vanished(self) -> None:
        self.hang_up()
        self.pid = self._started_at = None

    @property
    def is_hopeless(self) -> bool:
        return self._streak >= HOPELESS_STREAK

    def failed(self, cause: str) -> None:
        self.vanished()
        self._streak += 1
        self.due = time.monotonic() + restart_delay(self._streak)
        self._last_crash = Crash(epoch_ms(), cause, self.traceback[-TRACEBACK_CHARACTERS:])

    def answered(self) -> None:
        self.unanswered_pings = 0
        if time.monotonic() - self._started >= HEALTHY_AFTER_SECONDS:
            self._streak = 0

    def status(self) -> ServiceStatus:
        restarts, looping = max(self._starts - 1, 0), self._streak >= CRASH_LOOP_STREAK
        return ServiceStatus(self.service.name, self.pid, self._started_at, restarts, self._last_crash, looping)


def _serve(load: Callable[[], Service], lock: int, make_link: Callable[[Channel], Link], channel: int) -> None:
    locks.sign(lock)
    memory.prevent_creep()  # With the `exec` start method, those settings are not inherited.
    # The terminal signals the whole group, but stopping in order is the supervisor's work.
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    with suppress(OSError, ValueError):  # Each job costs a service a descriptor.
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (10_240 if hard == resource.RLIM_INFINITY else hard, hard))
    link = make_link(Channel(socket.socket(fileno=channel)))
    try:
        crash_with_any_thread(link)
        service = load()
        service.main(link, *service.arguments)
    except Exception:
        link.crash(traceback.format_exc())
