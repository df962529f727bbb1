"""The part of the state that is written to the ledger before anything acts on it."""

from msgspec import Struct, field

from lorenz.coordinator.records.delivery import Batch
from lorenz.coordinator.records.jobs import Job
from lorenz.coordinator.records.runs import Run
from lorenz.model.issue import Issue, StateType
from lorenz.model.messages import MadeIssue
from lorenz.model.runs import Usage
from lorenz.model.task import Task
from lorenz.model.time import Timer

BATCH = "current"  # The only key of `DurableState.batches`.


class AccountBackoff(Struct, frozen=True, kw_only=True):
    """An agent kind whose account refuses. When the timer is due, one run finds out whether it still does."""

    reason: str
    timer: Timer
    failures: int = field(default=1, name="strikes")  # In a row.
    probe: str | None = None
    refused: tuple[str, ...] = ()  # Issues whose probes failed, oldest first. The cause may be theirs alone.


class FollowUp(Struct, frozen=True, kw_only=True):
    """An issue that an agent has made, or is about to."""

    title: str  # In lower case, and with plain spaces.
    parent: str  # The id of that agent's issue.
    root: MadeIssue  # The person's issue that it all began with.
    depth: int
    at: int
    made: MadeIssue | None = None
    park_reason: str | None = field(default=None, name="held")  # Set until the issue has been parked for it.
    is_part: bool = False  # Its parent waits for it.
    after: tuple[str, ...] = ()  # The ids of the parts that it waits for.
    state: str | None = None  # A part's, as last read.
    state_type: StateType | None = None


class Totals(Struct, frozen=True, kw_only=True):
    """The project's counters and switches, stored as one row."""

    workflow: str = ""  # The digest of the last workflow that loaded.
    runs: int = 0
    jobs: int = 0
    messages: int = 0
    usage: Usage = Usage()  # Of finished runs.
    run_ms: int = 0
    day: int = 0  # In UTC, since the epoch.
    day_usage: Usage = Usage()
    paused: bool = False
    last_crash_at: int = 0


class DurableState(Struct, kw_only=True):
    """The state that outlasts a restart. Each field's name is also its section in the ledger."""

    totals: Totals = Totals()
    tasks: dict[str, Task] = {}  # By issue id: the open ones, and for a moment a finished one.
    runs: dict[str, Run] = {}
    jobs: dict[str, Job] = {}
    comments: dict[str, tuple[Issue, str]] = {}  # To post, by an id that outlasts a restart.
    account_backoffs: dict[str, AccountBackoff] = {}  # By agent kind.
    follow_ups: dict[str, FollowUp] = {}  # By the tool call that filed each.
    commands: dict[str, tuple[int, str]] = {}  # By id: the time and the answer of recent ones, for repeats.
    sources: dict[str, str] = {}  # Digest -> workflow text, for those in use.
    batches: dict[str, Batch] = {}  # At most one, under BATCH.

    @property
    def batch(self) -> Batch | None:
        return self.batches.get(BATCH)
