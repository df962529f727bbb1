"""What a supervisor and its services tell each other."""

from typing import Literal

from msgspec import Struct

from actors.wire import Message

# stop: end the jobs, then exit. drain: wait for the jobs, then exit.
# leave: exit now and leave the jobs running. restart: the same, then start again.
Intent = Literal["run", "stop", "drain", "leave", "restart"]


class Crash(Struct, frozen=True):
    at: int  # Epoch milliseconds, as every time on the wire.
    cause: str
    traceback: str = ""


class ServiceStatus(Struct, frozen=True):
    name: str
    pid: int | None
    started_at: int | None
    restarts: int
    last_crash: Crash | None
    crash_looping: bool


class Tree(Message, frozen=True):
    """The supervisor's intent, and its services' status. Every service gets it at its start and at each change."""

    intent: Intent
    services: tuple[ServiceStatus, ...]  # The supervisor itself comes first.


class Ping(Message, frozen=True):
    """Travels through a service's inbox, so the answer proves that the inbox moves."""


class Pong(Message, frozen=True):
    pass


class Quit(Message, frozen=True):
    """Tells a service to finish the messages that it has, and to exit."""


class Crashed(Message, frozen=True):
    traceback: str


class Intend(Message, frozen=True):
    """A service asks the supervisor to change its intent, as for `stop` or `restart`."""

    intent: Intent


class Finished(Message, frozen=True):
    """The tree has nothing left to do, and should exit with this status."""

    status: int = 0


class StartJob(Message, frozen=True):
    """Comes with two descriptors: the job's lock, and a stream that carries its assignment."""

    name: str
    folder: str
