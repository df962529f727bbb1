"""All that the Coordinator knows. `Books` is on disk before anything acts on it; the rest it can ask for again."""

from typing import Any

from msgspec import Struct, field

from actors.tree import Intent
from actors.wire import Message
from lorenz.model.daemon import Options
from lorenz.model.issue import Issue
from lorenz.model.messages import IssueMessage, Report, Stop, ToolResult
from lorenz.model.runs import Event, Progress, Usage, Worker
from lorenz.model.settings import HookName, Workflow
from lorenz.model.workers import PlacementRefusal, Poison, WorkerStatus

FIRST_BACKOFF_MS = 10_000


class Timer(Struct, frozen=True):
    """On the wall clock, so that it outlasts a restart. A clock jump can make it fire early, but never stall it."""

    since: int = 0
    wait: int = 0

    @property
    def due_at(self) -> int:
        return self.since + self.wait

    def is_due(self, now: int) -> bool:
        return not self.since <= now < self.due_at


def backoff_ms(attempt: int, limit_ms: int) -> int:
    return min(FIRST_BACKOFF_MS << min(attempt - 1, 30), limit_ms)


def seat(issue_id: str, slot: int) -> str:
    """One ensemble slot of one issue. It never has two agents."""
    return f"{slot}:{issue_id}"


class Site(Struct, frozen=True):
    """Where a run worked."""

    worker: Worker
    root: str
    folder: str | None  # The issue's, to remove when it is finished. None: runs share the root.
    workspace: str  # The slot's.


class Check(Struct, frozen=True, kw_only=True):
    """A status change that waits for `hooks.verify`."""

    number: int
    call: str
    tool: str
    arguments: dict[str, Any]
    patience: Timer  # The caller's.
    passed: bool = False
    result: ToolResult | None = None
    caller_left: bool = False
    settled: bool = False
    replaced: tuple[str, ...] = ()  # Earlier calls that may still be asking.


class Run(Struct, frozen=True, kw_only=True):
    """A claim. It stands until the Dispatcher has seen every process of the run gone."""

    id: str
    issue: Issue
    slot: int
    size: int
    attempt: int
    agent_kind: str
    workflow: str  # The digest of the one that it started with.
    site: Site
    started_at: int
    conversation: str | None = None
    token_hash: str = ""  # Set by its first report.
    progress: Progress = Progress()  # As of the last change in usage.
    events_seen: int = 0
    inbox: tuple[IssueMessage, ...] = ()
    calls: dict[str, Timer] = {}  # Tool calls in flight.
    wrote: bool = False  # A tool call wrote, and the issue has not been read since.
    stop: Stop | None = None
    answers: dict[str, bool] = {}
    announced: tuple[str, ...] = ()  # Approvals that people have been told of.
    check: Check | None = None
    earlier_sites: tuple[Site, ...] = ()  # On other machines, to be cleaned up with this one.


class Retry(Struct, frozen=True, kw_only=True):
    """Every run leaves one, and a fresh read of the issue decides what becomes of it and of the workspace."""

    issue: Issue
    slot: int
    attempt: int
    timer: Timer
    site: Site
    error: str | None = None
    conversation: str | None = None
    stopped: bool = False  # Its run was told to stop, so it is not expected to run again.
    succeeded: bool = False
    earlier_sites: tuple[Site, ...] = ()


class Chore(Struct, frozen=True):
    hook: HookName
    issue: Issue
    site: Site
    stdin: str = ""


class Park(Struct, frozen=True):
    issue: Issue
    reason: str
    at: int
    missed: Timer | None = None  # Since the tracker last listed it.


class Tab(Struct, frozen=True, kw_only=True):
    """What an issue has used of its allowance."""

    at: int = 0
    size: int = 1  # The limits on runs are for each slot.
    idle_runs: int = 0
    failures: int = 0
    last_error: str | None = None
    runs_by_state: dict[str, int] = {}
    usage: Usage = Usage()


class Hold(Struct, frozen=True, kw_only=True):
    """An agent kind whose account refuses. When the timer is due, one run finds out whether it still does."""

    reason: str
    timer: Timer
    strikes: int = 1
    probe: str | None = None
    refused: tuple[str, ...] = ()  # Issues whose probes failed, oldest first. The cause may be theirs alone.


class Cursor(Struct, frozen=True):
    read: str  # What the tracker gave to go on from.
    seen: str  # The issue's own cursor at that read.


class Totals(Struct, frozen=True, kw_only=True):
    workflow: str = ""  # The digest of the last good one.
    runs: int = 0
    chores: int = 0
    said: int = 0
    usage: Usage = Usage()  # Of finished runs.
    run_ms: int = 0
    day: int = 0  # In UTC, since the epoch.
    day_usage: Usage = Usage()
    paused: bool = False
    last_crash_at: int = 0


class Books(Struct, kw_only=True):
    totals: Totals = Totals()
    runs: dict[str, Run] = {}
    retries: dict[str, Retry] = {}  # By seat.
    chores: dict[str, Chore] = {}
    parked: dict[str, Park] = {}  # By issue id.
    mail: dict[str, tuple[IssueMessage, ...]] = {}  # By issue id: for its next run.
    notes: dict[str, tuple[Issue, str]] = {}  # Comments to post, by an id that outlasts a restart.
    tabs: dict[str, Tab] = {}  # By issue id.
    cursors: dict[str, Cursor] = {}  # By issue id.
    holds: dict[str, Hold] = {}  # By agent kind.
    commands: dict[str, tuple[int, str]] = {}  # Recent ones -> when, and their answers.
    sources: dict[str, str] = {}  # Digest -> workflow text, for those in use.


class Reservation(Struct, frozen=True, kw_only=True):
    """A seat that counts toward the caps while it waits for a worker, and then for a last read of its issue."""

    issue: Issue
    slot: int
    at: int
    worker: Worker | None = None


class Contact(Struct, frozen=True, kw_only=True):
    report: Report
    confirmed: int = 0  # The issue was read, and still wanted, after so many turns.
    cleared: int = 0
    failed_reads: int = 0
    missed: bool = False  # The last read did not find the issue.
    read_again: Timer | None = None


class Question(Struct, frozen=True):
    """Asked again and again until it is answered."""

    to: str
    message: Message
    asked_at: int
    repeat: Timer
    repeats: int = 0


class Polling(Struct, frozen=True, kw_only=True):
    next: Timer = Timer()
    count: int = 0
    last_at: int | None = None
    error: str | None = None
    eligible: int = 0
    progress: Timer = Timer()
    # These two are replaced, never changed in place, so that a step need not copy them.
    candidates: dict[str, Issue] = {}  # In dispatch order.
    unreadable: dict[str, str] = {}


class State(Struct, kw_only=True):
    options: Options
    incarnation: str
    workflow: Workflow
    books: Books = field(default_factory=Books)
    older_workflows: dict[str, Workflow] = {}  # Those that live runs keep, by digest.
    loading: bool = False
    reload_error: str | None = None
    storage_error: str | None = None
    intent: Intent = "run"
    finished: bool = False

    questions: dict[str, Question] = {}  # By topic; one at a time of each, so answers come in order.
    questions_asked: int = 0
    polling: Polling = Polling()
    to_confirm: frozenset[str] = frozenset()  # Issues for which a decision waits on a read that starts from now.
    to_refresh: frozenset[str] = frozenset()  # Issues that are merely due a read.
    to_hear: dict[str, str] = {}  # Issues that may have new comments -> their cursors.
    swept: frozenset[str] = frozenset()  # Hosts.
    next_sweep: Timer = Timer()
    sweeping: Worker | None = None

    reservations: dict[str, Reservation] = {}  # By seat.
    demand_changed: bool = True
    pool_full: PlacementRefusal | None = None
    no_place: dict[str, PlacementRefusal] = {}  # By issue id, until the next poll asks again.
    poisoned: dict[str, Poison] = {}
    workers: tuple[WorkerStatus, ...] = ()
    pool_closed: bool = False
    closing: bool = False

    live_jobs: frozenset[str] | None = None  # None: the Dispatcher has not been heard yet.
    next_census: Timer = Timer()
    launches: dict[str, Timer] = {}
    contacts: dict[str, Contact] = {}
    announced_due: frozenset[str] = frozenset()

    recent_events: tuple[Event, ...] = ()
    rate_limits: dict[str, Any] | None = None

    def workflow_of(self, run: Run) -> Workflow:
        return self.older_workflows.get(run.workflow, self.workflow)

    def runs_of(self, issue_id: str) -> list[Run]:
        return [run for run in self.books.runs.values() if run.issue.id == issue_id]

    def issues_in_hand(self) -> dict[str, Issue]:
        """Those whose changes matter to something that the Coordinator holds."""
        books = self.books
        held: tuple[Park | Retry | Reservation | Run, ...]
        held = (*books.parked.values(), *books.retries.values(), *self.reservations.values(), *books.runs.values())
        return {each.issue.id: each.issue for each in held}

    def is_idle_until(self, then: int) -> bool:
        books = self.books
        return not (books.runs or books.retries or books.chores or self.questions or self.polling.next.is_due(then))

    def has_chore(self, issue_id: str) -> bool:
        return issue_id in self.tidying()

    def tidying(self) -> set[str]:
        """The issues whose workspaces a chore has in hand."""
        return {chore.issue.id for chore in self.books.chores.values() if chore.hook != "notify"}

    def strangers(self) -> frozenset[str]:
        """Live jobs that the ledger doesn't know. They are told to stop, and nothing starts until they have."""
        return (self.live_jobs or frozenset()).difference(self.books.runs, self.books.chores)
