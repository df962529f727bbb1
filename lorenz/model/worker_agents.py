"""Worker agents: other machines that run `lorenz worker` and dial the daemon."""

import re

from msgspec import Struct

from actors.wire import Message

TOKEN_VARIABLE = "LORENZ_JOIN_TOKEN"


class WorkerAgentInfo(Struct, frozen=True):
    """The status of one invited worker agent."""

    name: str
    online: bool = False  # It could take a run now, were it not draining or full.
    slots: int = 0
    draining: bool = False
    version: str = ""
    detail: str | None = None  # Why it is not online.
    last_seen_at: int | None = None


class ListAgents(Message, frozen=True):
    """WorkerPool -> Dispatcher, answered by Agents. It also says where the gateway listens."""

    listen: str | None  # None: no driver needs it, so it closes once no remote job is left.


class Agents(Message, frozen=True):
    """Every invited worker. The WorkerPool also gets it at each change."""

    agents: tuple[WorkerAgentInfo, ...] = ()
    error: str | None = None  # Why the gateway is not listening.


class ReadChanges(Message, frozen=True):
    """Web -> Dispatcher -> the worker agent, answered by ChangesRead."""

    host: str
    workspace: str


class ChangesRead(Message, frozen=True):
    """The changes in a live workspace on a worker agent."""

    patch: str | None = None  # None: there is nothing newer than the saved one.
    error: str | None = None


def tcp_address(address: str) -> str:
    """`host:port` or `tcp://host:port`, as the latter. Raises ValueError."""
    found = re.fullmatch(r"(?:tcp://)?(\[[0-9A-Fa-f:.]+\]|[\w.-]+|\*):(\d{1,5})/?", address.strip(), re.ASCII)
    if not found or not 0 < int(found[2]) < 1 << 16:
        raise ValueError(f"{address!r} is not an address. Write host:port, such as 0.0.0.0:4050 or [::1]:4050")
    return f"tcp://{'0.0.0.0' if found[1] == '*' else found[1]}:{int(found[2])}"


def is_wildcard(address: str) -> bool:
    """Whether it can be listened on, but not dialled."""
    return tcp_address(address).startswith(("tcp://0.0.0.0:", "tcp://[::]:"))
