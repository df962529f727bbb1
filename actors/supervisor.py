"""The root of the process tree: it keeps services alive, and starts the keepers of jobs.

It has one thread, no ZeroMQ context and no state worth keeping, so it is also the fork server: with the `fork`
start method, whatever was imported before it started is shared by every process that it makes.
"""

import os
import selectors
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from actors import memory
from actors.jobs import Job
from actors.keeper import JobMain, keep
from actors.link import SUPERVISOR
from actors.service import Child, Service, epoch_ms
from actors.signals import block_stop_signals
from actors.starting import SIGNALS, deferred, set_title, start
from actors.tree import Crashed, Finished, Intend, Intent, Ping, Pong, Quit, ServiceStatus, StartJob, Tree
from actors.wire import Message

PING_SECONDS = 2.5
FROZEN_AFTER_PINGS = 6  # A count of pings, so that services do not look frozen after a laptop has slept.
QUIT_SECONDS = 5
INTERRUPTED = 130
# A second signal this soon counts as the first: `timeout`, wrappers and a closing terminal all signal twice.
ECHO_SECONDS = 0.2
NEXT_INTENTS: dict[Intent, tuple[Intent, ...]] = {
    "run": ("stop", "drain", "leave", "restart"),
    "drain": ("stop", "leave", "restart"),
    "stop": ("leave",),
}


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What a supervisor runs, and whom it tells of what happens."""

    title: str  # Each process is titled `<title> <name>`.
    services: Sequence[Service]  # Started in this order, and stopped in reverse.
    job_main: JobMain  # It can be pickled.
    bus: Path  # For sockets.
    roles: Path  # For the services' locks.
    stop_seconds: float  # How long `stop` may take.
    gives_up: bool = False  # A crash loop ends it, for use where nobody is there to mend the cause.
    on_crash: Callable[[ServiceStatus], None]
    on_beat: Callable[[], None]
    on_intent: Callable[[Intent], None]


@dataclass(frozen=True)
class Exit:
    """Why a supervisor's loop has ended."""

    intent: Intent
    status: int = 0
    orderly: bool = True  # False: jobs may still be running, though they were meant to end.


class Supervisor:
    """Starts the services in order, replaces one that dies or hangs, and stops them in reverse."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._children = [Child(service, plan.roles / f"{service.name}.lock") for service in plan.services]
        self._status = ServiceStatus(SUPERVISOR, os.getpid(), epoch_ms(), 0, None, False)
        self._intent: Intent = "run"
        self._exit: Exit | None = None
        self._told: Tree | None = None
        self._next_ping = 0.0
        self._pings_while_stopping = 0
        self._signals: list[int] = []
        self._signalled = 0.0
        self._wake, self._wake_writer = os.pipe()

    def run(self) -> Exit:
        set_title(f"{self._plan.title} {SUPERVISOR}")
        self._catch_signals()
        memory.prevent_creep()
        memory.prepare_to_fork()
        try:
            while self._exit is None:
                self._start_what_is_due()
                self._tell_tree()
                self._listen()
                self._obey_signals()
                self._collect_dead()
                self._ping()
        finally:
            block_stop_signals()
            self._quit_services()
        return self._exit

    def _catch_signals(self) -> None:
        os.set_blocking(self._wake_writer, False)
        signal.set_wakeup_fd(self._wake_writer, warn_on_full_buffer=False)
        for number in SIGNALS:
            if number == signal.SIGCHLD:
                signal.signal(number, lambda *_: None)
            elif number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # Respect nohup.
                signal.signal(number, lambda number, _: self._signals.append(number))
        signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)

    def _start_what_is_due(self) -> None:
        names = [service.name for service in self._plan.services]
        for child in self._children:
            if child.pid is None and time.monotonic() >= child.due:
                try:
                    child.start(f"{self._plan.title} {child.service.name}", self._plan.bus, names)
                except OSError as error:
                    child.failed(f"could not be started: {error}")
                    self._plan.on_crash(child.status())

    def _tell_tree(self) -> None:
        tree = Tree(self._intent, (self._status, *(child.status() for child in self._children)))
        if tree != self._told:
            self._told = tree
            for child in self._children:
                child.send(tree)

    def _listen(self) -> None:
        until = min([self._next_ping, *(child.due for child in self._children if child.pid is None)])
        with selectors.SelectSelector() as selector:
            selector.register(self._wake, selectors.EVENT_READ)
            for child in self._children:
                if child.channel:
                    events = selectors.EVENT_READ | (selectors.EVENT_WRITE if child.unsent else 0)
                    selector.register(child.channel.socket, events, child)
            ready = selector.select(until - time.monotonic())
        for key, _ in ready:
            if key.data is None:
                os.read(self._wake, 4096)
            else:
                key.data.flush()
                self._read(key.data)

    def _read(self, child: Child) -> None:
        with suppress(BlockingIOError):
            while child.channel:
                messages = child.channel.receive()
                if messages is None:
                    child.hang_up()
                for message in messages or ():
                    self._receive(child, message)

    def _receive(self, child: Child, message: Message) -> None:
        match message:
            case Pong():
                child.answered()
            case Crashed():
                child.traceback = message.traceback
            case Intend():
                self._intend(message.intent)
            case Finished():
                self._exit = self._exit or Exit(self._intent, message.status)
            case StartJob() if child.channel:
                received = child.channel.descriptors
                self._start_job(message.name, Job(Path(message.folder)), received.popleft(), received.popleft())

    def _start_job(self, name: str, job: Job, lock: int, assignment: int) -> None:
        title, main = self._plan.title, deferred(self._plan.job_main)
        try:
            start(
                f"{title} keeper of {name}",
                (lock, assignment),
                partial(keep, f"{title} {name}", name, job, lock, assignment, main),
            )
        except OSError as error:
            job.record_exit(f"could not be started: {error}")
        os.close(lock)
        os.close(assignment)

    def _collect_dead(self) -> None:
        with suppress(ChildProcessError):
            while (dead := os.waitpid(-1, os.WNOHANG))[0]:
                for child in self._children:
                    if child.pid == dead[0]:
                        self._read(child)  # It may have sent a traceback.
                        self._on_child_exit(child, dead[1])

    def _on_child_exit(self, child: Child, wait_status: int) -> None:
        if self._intent == "stop" and os.waitstatus_to_exitcode(wait_status) == -signal.SIGTERM:
            child.vanished()  # The whole group was signalled, which is no crash.
            return
        child.died(wait_status)
        self._plan.on_crash(child.status())
        if child.is_hopeless and (self._intent == "stop" or self._plan.gives_up):
            self._exit = Exit("stop", 1, orderly=False)

    def _obey_signals(self) -> None:
        while self._signals:
            number = self._signals.pop()
            if self._intent == "restart":
                signal.raise_signal(number)  # Blocked by now, so it waits for the next supervisor.
            elif self._intent != "stop":
                self._signalled = time.monotonic()
                self._intend("stop")
            elif number != signal.SIGHUP and time.monotonic() - self._signalled > ECHO_SECONDS:
                self._exit = Exit("stop", INTERRUPTED, orderly=False)

    def _intend(self, intent: Intent) -> None:
        if intent in NEXT_INTENTS.get(self._intent, ()):
            self._intent = intent
            self._plan.on_intent(intent)
            if intent == "restart":
                block_stop_signals()
            if intent in ("leave", "restart"):
                self._exit = Exit(intent)

    def _ping(self) -> None:
        if time.monotonic() < self._next_ping:
            return
        self._next_ping = time.monotonic() + PING_SECONDS
        self._plan.on_beat()
        self._mend_bus()
        for child in self._children:
            if child.unanswered_pings >= FROZEN_AFTER_PINGS:
                child.kill(
                    f"was replaced because its inbox went unanswered for {FROZEN_AFTER_PINGS * PING_SECONDS:g} s"
                )
            elif child.pid:
                child.unanswered_pings += 1
                child.send(Ping())
        if self._intent == "stop":
            self._pings_while_stopping += 1
            if self._pings_while_stopping * PING_SECONDS > self._plan.stop_seconds:
                self._exit = Exit("stop", 1, orderly=False)

    def _mend_bus(self) -> None:
        if not self._plan.bus.is_dir():
            with suppress(OSError):  # The new services then crash, and say why.
                for folder in (self._plan.bus.parent, self._plan.bus):
                    folder.mkdir(0o700, exist_ok=True)
            for child in self._children:
                child.kill(f"was replaced because its socket's folder, {self._plan.bus}, was removed")

    def _quit_services(self) -> None:
        for child in reversed(self._children):
            if child.pid:
                child.send(Quit())
                deadline = time.monotonic() + (QUIT_SECONDS if self._exit and self._exit.orderly else 0)
                while not os.waitpid(child.pid, os.WNOHANG)[0]:
                    if time.monotonic() >= deadline:
                        child.kill("")
                    time.sleep(0.002)
            child.hang_up()
