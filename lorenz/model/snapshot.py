"""A snapshot of the Coordinator's state, as the dashboard, the API and the terminal show it."""

from typing import Any, Literal, get_args

from msgspec import Struct

from actors.wire import Message
from lorenz.model.issue import IssueRef as IssueRef
from lorenz.model.runs import Approval, Event, RunRecord, Usage
from lorenz.model.task_status import TaskStatus
from lorenz.model.workers import RefusalReason, WorkerStatus

Reason = Literal[
    "running",
    "eligible",
    "not_found",
    "malformed",
    "inactive",
    "terminal",
    "unassigned",
    "unrouted",
    "blocked",
    "retry_not_due",
    "parked",
    "asking",
    "attached",
    "delivering",
    "paused",
    "dry_run",
    "stopping",
    "storage_error",
    "workspace_busy",
    "global_concurrency_cap",
    "local_concurrency_cap",
    "worker_host_capacity",
    "worker_unreachable",
    "worker_driver_error",
    "worker_acquire_timeout",
    "worker_spend_cap",
    "worker_tunnel_cap",
    "worker_issue_cap",
    "agent_paused",
    "daily_budget",
]
CAPACITY_LABELS: dict[Reason, str] = {
    "global_concurrency_cap": "global concurrency cap",
    "local_concurrency_cap": "local state concurrency cap",
    **dict.fromkeys(get_args(RefusalReason), "worker host capacity"),
}


class Waiting(Struct, frozen=True):
    """A candidate that has no run, and why. A reason in `CAPACITY_LABELS` makes it `blocked` in the API."""

    issue: IssueRef
    reason: Reason
    detail: str


class Reserving(Struct, frozen=True):
    """A slot that is about to start, and waits for a worker or for a last read of its issue."""

    issue: IssueRef
    slot_index: int
    retry_attempt: int
    affinity_host: str | None
    reserved_at: int


class Retrying(Struct, frozen=True):
    """A slot whose next run waits for a backoff."""

    issue: IssueRef
    slot_index: int
    attempt: int
    due_at: int
    error: str | None
    worker_host: str
    workspace_path: str | None


class Parked(Struct, frozen=True):
    """An issue that is stopped until a person acts."""

    issue: IssueRef
    reason: str
    at: int


class Asking(Struct, frozen=True):
    """A permission request that waits for a person, with its run."""

    issue: IssueRef
    run: str
    approval: Approval


class DispatchPause(Struct, frozen=True):
    """A limit that keeps new runs from starting until a known time."""

    name: str  # An agent kind, or `daily budget`.
    reason: str
    until: int


class PollStatus(Struct, frozen=True):
    """How the polls of the tracker are going."""

    checking: bool
    candidates: int
    eligible: int  # Of the candidates, those that the last poll chose to start.
    last_poll_at: int | None
    next_poll_at: int | None
    last_error: str | None


class Snapshot(Message, frozen=True, kw_only=True):
    """All that the dashboards show of the Coordinator at one moment."""

    at: int
    tracker: str
    agent_kind: str
    max_concurrent_agents: int
    log_file: str
    stopping: bool
    paused: bool
    poll: PollStatus
    reload_error: str | None
    protection: tuple[str, str] = ("", "")  # The kind of sandbox in force, and what to tell people of it.
    storage_error: str | None
    running: tuple[RunRecord, ...]
    reserving: tuple[Reserving, ...]
    retrying: tuple[Retrying, ...]
    waiting: tuple[Waiting, ...]
    usage: Usage  # Of all runs, finished and live.
    seconds_running: float
    rate_limits: dict[str, Any] | None
    recent_events: tuple[Event, ...]  # 20, newest first.
    hydrated_at: int
    transactions_applied: int
    last_operation: str | None
    last_checkpoint_at: int | None
    board_url: str | None = None
    forge: str | None = None  # The provider, if delivery is by pull request.
    forge_error: str | None = None  # Of its last poll.
    has_delivery: bool = False
    review_state: str | None = None
    active_states: tuple[str, ...] = ()
    terminal_states: tuple[str, ...] = ()
    tasks: tuple[TaskStatus, ...] = ()  # The open ones, and the issues that wait for their first run.
    parked: tuple[Parked, ...] = ()
    approvals: tuple[Asking, ...] = ()
    holds: tuple[DispatchPause, ...] = ()
    workers: tuple[WorkerStatus, ...] = ()
