"""Workers, and what the Coordinator and the WorkerPool tell each other about them."""

from typing import Literal

from msgspec import Struct, field

from actors.wire import Message
from lorenz.model.messages import DISPATCHER, session_name
from lorenz.model.runs import Worker, WorkerFault
from lorenz.model.settings import WorkerSettings

RefusalReason = Literal[
    "worker_host_capacity",
    "worker_unreachable",
    "worker_driver_error",
    "worker_acquire_timeout",
    "worker_spend_cap",
    "worker_tunnel_cap",
    "worker_issue_cap",
]


class PlacementRefusal(Struct, frozen=True):
    """Why a slot gets no worker, and what a person can do about it."""

    reason: RefusalReason
    detail: str
    fix: str | None = None


class Lease(Struct, frozen=True):
    """A slot's use of a worker."""

    worker: Worker
    issue_id: str


class LeaseRequest(Struct, frozen=True):
    """A slot that needs a worker. It prefers `affinity_host`, which has its workspace."""

    slot_key: str
    issue_id: str
    labels: tuple[str, ...] = ()
    affinity_host: str | None = None


class WorkerFailure(Struct, frozen=True):
    """A run failed by its worker's fault, so the Pool should probe or replace that worker."""

    worker: Worker
    fault: WorkerFault
    detail: str


class WorkerStatus(Struct, frozen=True):
    """A worker as people see it."""

    worker: Worker
    state: str  # Such as starting, idle, busy, draining or set aside.
    runs: int
    capacity: int
    detail: str | None = None
    keeps_workspaces: bool = False  # A lasting remote machine that is reachable now, so it is swept once a start.


class Demand(Message, frozen=True, kw_only=True):
    """-> Placement, at once. All the leases that are held or wanted. Any other lease is thereby released."""

    id: str
    settings: WorkerSettings
    held: dict[str, Lease]  # By slot key.
    wanted: tuple[LeaseRequest, ...]  # In order.
    in_use_by_jobs: tuple[Worker, ...] = ()  # A wrap-up or a removal needs these to stay, but holds no lease on them.
    revisited: tuple[Worker, ...] = ()  # A retry wants its workspace on these, so they are not idle.
    # By run. Each is repeated until a Placement has answered it.
    worker_failures: dict[str, WorkerFailure] = field(default_factory=dict, name="poisoned")
    closing: bool = False  # The daemon is about to exit, with no run left.


class Placement(Message, frozen=True, kw_only=True):
    """The answer to a Demand. A slot that is neither granted nor refused goes on waiting."""

    id: str
    granted: dict[str, Worker] = {}
    refused: dict[str, PlacementRefusal] = {}
    full: PlacementRefusal | None = None  # Why nothing more should be asked for.
    workers: tuple[WorkerStatus, ...] = ()
    closed: bool = False  # It answers `closing`, and nothing is left to release.


class PoolChanged(Message, frozen=True):
    """WorkerPool -> Coordinator: a Demand would now get another answer."""


def orders_address(run_id: str, worker: Worker) -> str:
    """Where to send a run's Orders. A Session on another machine gets them through the Dispatcher."""
    return DISPATCHER if worker.has_remote_sessions else session_name(run_id)
