"""A run: what it has done so far, how it ended, and how it is shown."""

from typing import Any, Literal

from msgspec import Struct

Outcome = Literal["success", "failed", "stalled", "canceled"]
WorkerFault = Literal["unreachable", "setup", "stall"]
Role = Literal["author", "reviewer"]
REVIEWER = -1  # Stands for the slot of a reviewer's run, which belongs to none of the task's slots.
PROMPT_FAILURE = "the prompt could not be rendered: "  # How such a run's error starts.


class Usage(Struct, frozen=True):
    """The tokens and the money that were spent."""

    input_tokens: int = 0  # Cache reads and writes included.
    output_tokens: int = 0
    total_tokens: int = 0
    cost_usd: float | None = None  # None: nobody reported one.

    def __add__(self, other: "Usage") -> "Usage":
        costs = [usage.cost_usd for usage in (self, other) if usage.cost_usd is not None]
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.total_tokens + other.total_tokens,
            sum(costs) if costs else None,
        )

    def since(self, earlier: "Usage") -> "Usage":
        return Usage(
            self.input_tokens - earlier.input_tokens,
            self.output_tokens - earlier.output_tokens,
            self.total_tokens - earlier.total_tokens,
            None if self.cost_usd is None else self.cost_usd - (earlier.cost_usd or 0),
        )


class Allowance(Struct, frozen=True):
    """How far a run's usage may go before a cap is reached. None: no cap."""

    tokens: int | None = None
    usd: float | None = None
    share_usd: float | None = None  # For an agent that says its cost only at a turn's end, so runs must divide it.

    def is_used_up_by(self, usage: Usage) -> bool:
        has_no_tokens = self.tokens is not None and usage.total_tokens >= self.tokens
        return has_no_tokens or (self.usd is not None and (usage.cost_usd or 0) >= self.usd)


class Progress(Struct, frozen=True, kw_only=True):
    """A run's transcript, summed up. All text is redacted."""

    workspace_path: str | None = None
    session_id: str | None = None
    executor_pid: int | None = None
    model: str | None = None
    turns_started: int = 0
    turn_count: int = 0  # Completed turns.
    tool_call_count: int = 0
    usage: Usage = Usage()
    rate_limits: dict[str, Any] | None = None
    last_event: str | None = None
    last_message: str | None = None  # What the agent is doing, in one line.
    last_event_at: int | None = None


class AccountLimit(Struct, frozen=True):
    """The agent's account refused, so any issue would have failed."""

    kind: Literal["rate_limit", "quota", "login"]
    resets_at: int | None = None


class Approval(Struct, frozen=True, kw_only=True):
    """A permission request that waits for a person. Its text is redacted."""

    id: str  # Never repeats, across runs too.
    kind: str
    title: str
    command: str  # Whole.
    asked_at: int
    rule: str = ""  # Why it waits, such as `approvals.ask: git push`.


class Ending(Struct, frozen=True):
    """How and when a run or another job ended."""

    outcome: Outcome
    at: int
    error: str | None = None
    interrupted: bool = False  # By no fault of the agent's, so the next run loads its conversation.
    limit: AccountLimit | None = None
    worker_fault: WorkerFault | None = None
    needs_person: bool = False  # No retry can help, so its issue parks.


class Event(Struct, frozen=True):
    """A line of the event log."""

    at: int
    type: str
    message: str
    issue_id: str | None = None


class Worker(Struct, frozen=True):
    """A machine that takes runs. Lorenz's code asks the properties below, and does not compare `via` itself.

    Attributes:
        host: For `ssh`, the destination, as in `worker.ssh_hosts`. For `agent`, the worker agent's name. Else empty.
        via: How Lorenz reaches it. `local` is the daemon's own machine.
        host_key: An SSH host's public key, if its driver knows it.
    """

    id: str
    host: str = ""
    via: Literal["local", "ssh", "agent"] = "local"
    host_key: str | None = None

    @property
    def is_worker_agent(self) -> bool:
        """It runs `lorenz worker`, and connects to the daemon."""
        return self.via == "agent"

    @property
    def is_ssh_host(self) -> bool:
        return self.via == "ssh"

    @property
    def has_remote_sessions(self) -> bool:
        """Its jobs are started on the worker itself. Those of any other worker are started on the daemon's machine."""
        return self.is_worker_agent


THIS_MACHINE = Worker("local")


class RunRecord(Struct, frozen=True, kw_only=True):
    """A run as people see it: live in a snapshot, or finished in the ledger."""

    id: str  # `run-<n>`; n never repeats in one ledger.
    issue_id: str
    issue_identifier: str
    issue_title: str
    issue_url: str | None
    state: str
    slot_index: int  # 0 for a reviewer too. `slot` tells them apart.
    ensemble_size: int
    agent_kind: str
    retry_attempt: int  # 0 at first.
    worker_host: str
    started_at: int
    progress: Progress
    ending: Ending | None = None
    usage_partial: bool = False  # A turn was cut short, so it spent more than it reported.
    session_pid: int | None = None
    role: Role = "author"

    @property
    def slot(self) -> int:
        """As tasks and traces number it: REVIEWER for a reviewer."""
        return REVIEWER if self.role == "reviewer" else self.slot_index
