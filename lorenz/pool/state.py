"""What the pool knows, hears and does.

Its times are on its own clock, which follows the wall clock forwards and never back.
"""

from typing import Any, Literal

from msgspec import Struct

from actors.wire import Message
from lorenz.model.runs import Worker
from lorenz.model.settings import WorkerSettings
from lorenz.model.worker_agents import Agents
from lorenz.model.workers import Demand, Placement, PlacementRefusal

Verb = Literal["workers", "provision", "probe", "destroy"]


class SpendCaps(Struct, frozen=True):
    """`worker.worker_pool.spend`."""

    max_worker_seconds: int | None = None
    daily_worker_seconds: int | None = None


class PoolSettings(Struct, frozen=True):
    """`worker.worker_pool`, typed. A loaded workflow gives every key."""

    min: int = 0
    warm: int = 0
    ttl_ms: int = 3_600_000
    idle_reap_ms: int = 300_000
    acquire_timeout_ms: int = 30_000
    reap_interval_ms: int = 15_000
    stale_heartbeat_ms: int = 600_000
    drain_deadline_ms: int = 30_000
    max_workers_per_issue: int | None = None
    max_concurrent_tunnels: int | None = None
    spend: SpendCaps = SpendCaps()


class Source(Struct, frozen=True):
    """The driver and the options that a machine came from. They are kept, to destroy it after a reload."""

    driver: str = ""  # Empty: a claim names the machine, and no driver has yet.
    options: dict[str, Any] = {}
    disposable: bool = False


LOCAL = Source("local")


class Machine(Struct, frozen=True, kw_only=True):
    """A worker as the pool tracks it, from before it is provisioned until it is gone."""

    id: str
    source: Source
    worker: Worker | None = None  # None until it is provisioned.
    phase: Literal["starting", "ready", "aside", "destroying"] = "starting"
    born_at: int
    since: int  # When the phase began, or its last lease ended.
    due: int = 0  # The earliest time for its next probe, or the next try at destroying it.
    probed_at: int = 0
    used: bool = False
    failures: int = 0
    trouble: str | None = None
    retiring: str | None = None  # Why it takes no new runs, and goes when it is free.


class Meter(Struct, frozen=True):
    """The worker time that has been used."""

    day: int = 0
    today_ms: int = 0
    total_ms: int = 0  # Since the last orderly stop.


class Saved(Struct, frozen=True, kw_only=True):
    """What outlasts the process. Leases are not in it, as they follow from the claims."""

    clock: int = 0
    wall: int | None = None
    last_number: int = 0
    meter: Meter = Meter()
    machines: tuple[Machine, ...] = ()  # The disposable ones.


class Call(Struct, frozen=True, kw_only=True):
    """An effect: ask a driver."""

    id: int
    verb: Verb
    source: Source
    deadline: int
    timeout_ms: int
    ssh_timeout_ms: int
    machine: str = ""
    worker: Worker | None = None
    labels: tuple[str, ...] = ()
    # A listing is old by the time that it arrives, so it can speak only of machines as they were when it was asked for.
    known: frozenset[str] = frozenset()
    expected: frozenset[str] = frozenset()


class DriverAnswered(Message, frozen=True):
    """From a driver's thread to the inbox: the result of a Call."""

    call: int
    workers: tuple[Worker, ...] = ()
    error: str | None = None
    permanent: bool = False


class Send(Struct, frozen=True):
    """An effect: send a message to another service."""

    to: str
    message: Message


Effect = Saved | Call | Send  # `Saved` comes first, and must be on disk before the others act.


class State(Struct, kw_only=True):
    """Everything that the pool's decisions depend on."""

    clock: int = 0
    wall: int | None = None
    wake_at: int | None = None  # When a Tick is next worth sending.
    meter: Meter = Meter()
    machines: dict[str, Machine] = {}
    last_number: int = 0
    inherited_number: int = 0  # The last that an earlier process gave out.
    saved: Saved = Saved()

    settings: WorkerSettings = WorkerSettings()
    pool_settings: PoolSettings = PoolSettings()
    source: Source = Source()
    demand: Demand | None = None
    answer: Placement | None = None
    waiting_since: dict[str, int] = {}  # By slot key.
    failures_seen: frozenset[str] = frozenset()
    # An earlier process may have answered the first Demand, with grants that only the next one will show.
    knows_leases: bool = False
    closing_since: int | None = None
    next_notice: int = 0

    calls: dict[int, Call] = {}
    last_call: int = 0
    listed: bool = False
    list_error: str | None = None
    next_list: int = 0
    start_failure: PlacementRefusal | None = None  # While it stands, nothing is provisioned.
    start_failures: int = 0
    next_start: int = 0
    top_up_blocked: bool = False

    worker_agents: Agents | None = None
    listen: str | None = ""  # What the Dispatcher was last told. Empty: nothing yet.
    next_agent_list: int = 0


def restore(saved: Saved) -> State:
    return State(
        clock=saved.clock,
        wall=saved.wall,
        meter=saved.meter,
        machines={machine.id: machine for machine in saved.machines},
        last_number=saved.last_number,
        inherited_number=saved.last_number,
        saved=saved,
    )
