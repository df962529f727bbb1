"""All that the Coordinator knows. `DurableState` is on disk before anything acts on it; the rest it can ask for."""

from typing import Any, Literal

from msgspec import Struct, field

from actors.tree import Intent
from actors.wire import Message
from lorenz.coordinator.effects import Send
from lorenz.model.daemon import Options
from lorenz.model.delivery import Merge
from lorenz.model.issue import Issue, StateType
from lorenz.model.messages import IssueMessage, MadeIssue, Report, Stop, ToolResult
from lorenz.model.pull import Pull
from lorenz.model.routing import ensemble_size
from lorenz.model.runs import REVIEWER, Event, Progress, Role, Usage, Worker
from lorenz.model.settings import Workflow
from lorenz.model.task import Task
from lorenz.model.time import Timer
from lorenz.model.workers import PlacementRefusal, Poison, WorkerStatus
from lorenz.model.workspaces import Change, OwnedFolder, Owner, WorkspaceLocation

FIRST_BACKOFF_MS = 10_000
READ_AGAIN_MS = 2000
POLL, LOOKUP, FORGE = "poll", "lookup", "forge"  # Topics of questions.
BATCH = "current"

Reading = Issue | str | None  # An issue as the tracker gave it, or why it could not, or None if it is gone.


def backoff_ms(attempt: int, limit_ms: int) -> int:
    return min(FIRST_BACKOFF_MS << min(attempt - 1, 30), limit_ms)


def slot_key(issue_id: str, slot: int) -> str:
    """Names one slot of one issue. It never has two agents."""
    return f"{slot}:{issue_id}"


class Project(Struct, frozen=True):
    id: str
    state_folder: str
    ledger: str


class HandoffProgress(Struct, frozen=True, kw_only=True):
    """An agent's call that moves its issue on, from the call until the agent knows its outcome."""

    number: int
    call: str
    tool: str
    arguments: dict[str, Any]
    state: str  # Where the issue is to go.
    summary: str = ""
    is_posted: bool = False  # The summary is.
    is_own_move: bool = False  # Lorenz moves the issue, and does not make the agent's call.
    patience: Timer  # The caller's.
    stage: Literal["checking", "passed", "answered", "settled"] = "checking"
    result: ToolResult | None = None
    heard: int = 0  # The number of the last message in `result`.
    caller_left: bool = False
    replaced: tuple[str, ...] = ()  # Earlier calls that may still be asking.


class Run(Struct, frozen=True, kw_only=True):
    """A claim on a slot. It stands until the Dispatcher has seen every process of the run gone."""

    id: str
    issue: Issue
    slot: int
    size: int
    attempt: int
    agent_kind: str
    workflow: str  # The digest of the one that it started with.
    location: WorkspaceLocation
    started_at: int
    started_in: str = ""  # The issue's state then.
    token_hash: str = ""  # Set by its first report.
    progress: Progress = Progress()  # As of the last change in usage.
    events_seen: int = 0
    heard: int = 0  # The number of the last message that reached its agent.
    reached_tools: bool = False  # Its agent has connected to `/mcp`.
    calls: dict[str, Timer] = {}  # Tool calls in flight.
    wrote: bool = False  # A tool call wrote, and the issue has not been read since.
    stop: Stop | None = None
    answers: dict[str, bool] = {}
    announced: tuple[str, ...] = ()  # Approvals that people have been told of.
    handoff: HandoffProgress | None = None
    submitted: str | None = None  # The commit of its last hand-off that passed.
    moved_to: str = ""  # The state that its last hand-off gave the issue.
    failed_check: str | None = None  # The end of what `hooks.verify` last printed, unless it has passed since.
    stack: tuple[Change, ...] = ()  # The open blockers' work, on which it began.
    shown: tuple[Change, ...] = ()  # What a reviewer reads.
    has_concluded: bool = False  # Its agent has asked a question, split its issue, or given its verdict.

    @property
    def role(self) -> Role:
        return "reviewer" if self.slot == REVIEWER else "author"

    @property
    def number(self) -> int:
        return int(self.id.removeprefix("run-"))

    @property
    def is_handing_off(self) -> bool:
        return self.handoff is not None and self.handoff.stage != "settled"


class WorkspaceJob(Struct, frozen=True, kw_only=True, tag=True):
    issue: Issue
    owner: Owner
    location: WorkspaceLocation
    tries: int = 0  # Those that were cut off.
    retry: Timer | None = None  # While it waits for its host to come back.


class WrapUp(WorkspaceJob, frozen=True, kw_only=True):
    """What a run left undone at its end."""

    earlier: WorkspaceLocation | None = None
    slot: int
    size: int
    run_number: int
    after_run: bool
    submitted: str | None = None


class Removal(WorkspaceJob, frozen=True, kw_only=True):
    """Of an issue's folder on one host."""


class Notification(Struct, frozen=True, kw_only=True, tag=True):
    issue: Issue
    owner: Owner
    event: str  # JSON.


class MergeCheck(Struct, frozen=True, kw_only=True, tag=True):
    """`hooks.verify` on a batch, or on the base alone. It is traced under one of the batch's issues."""

    issue: Issue
    owner: Owner
    location: WorkspaceLocation
    slot: int
    commit: str


Job = WrapUp | Removal | Notification | MergeCheck


class Member(Struct, frozen=True):
    """A submission in a batch."""

    slot: int
    commit: str
    merged: str  # The commit that puts it on the base.


class Batch(Struct, frozen=True, kw_only=True):
    """Approved submissions, merged onto the base. Until it is being published it can be dropped at no cost."""

    members: dict[str, Member]  # By issue id, in order.
    merge: Merge
    hooks: str  # Their digest.
    stage: Literal["checking", "checking base", "passed", "publishing"] = "checking"
    failure: str = ""  # Of its only member, while the base is checked.
    tries: int = 0  # Checks that came to no result.
    is_pull: bool = False  # Its only member is a pull request, which the forge merges in the merge's place.


class RedBase(Struct, frozen=True):
    """A base that fails its check by itself."""

    commit: str
    recheck: Timer


class Queue(Struct, frozen=True, kw_only=True):
    """What the merge queue has found out. To forget it costs only checks."""

    suspects: tuple[str, ...] = ()  # The issues of a batch that failed.
    sound_base: str | None = None  # It has passed since the last whole batch began.
    passed: tuple[str, ...] = ()  # Trees, each with the digest of the hooks.
    red_base: RedBase | None = None
    tried: frozenset[str | None] = frozenset()  # The commits of the last whole batch. They wait for `retry`.
    strikes: int = 0
    last_host: str | None = None  # Of a check, which has its caches there.
    confirmed: frozenset[str] = frozenset()  # The issues that were read after their batch had passed.
    retry: Timer = Timer()
    end_again: Timer = Timer()  # For a check that is no longer wanted.
    move_again: Timer = Timer()  # For landed issues that the tracker would not move.


class ForgeWatch(Struct, frozen=True, kw_only=True):
    """The polls of the forge."""

    next: Timer = Timer()
    count: int = 0
    began_at: int = 0  # The latest.
    read_from: int = 0  # When the latest good one began.
    has_mirror: bool = False
    error: str | None = None
    failures: int = 0  # In a row.


class Retry(Struct, frozen=True):
    timer: Timer = Timer()
    strikes: int = 0


class AccountBackoff(Struct, frozen=True, kw_only=True):
    """An agent kind whose account refuses. When the timer is due, one run finds out whether it still does."""

    reason: str
    timer: Timer
    strikes: int = 1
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
    held: str | None = None  # Why it must wait for a person, until it has been parked for that.
    is_part: bool = False  # Its parent waits for it.
    after: tuple[str, ...] = ()  # The ids of the parts that it waits for.
    state: str | None = None  # A part's, as last read.
    state_type: StateType | None = None


class Totals(Struct, frozen=True, kw_only=True):
    workflow: str = ""  # The digest of the last good one.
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
    totals: Totals = Totals()
    tasks: dict[str, Task] = {}  # By issue id: the open ones, and for a moment a finished one.
    runs: dict[str, Run] = {}
    jobs: dict[str, Job] = {}
    comments: dict[str, tuple[Issue, str]] = {}  # To post, by an id that outlasts a restart.
    account_backoffs: dict[str, AccountBackoff] = {}  # By agent kind.
    follow_ups: dict[str, FollowUp] = {}  # By the tool call that filed each.
    commands: dict[str, tuple[int, str]] = {}  # Recent ones -> when, and their answers.
    sources: dict[str, str] = {}  # Digest -> workflow text, for those in use.
    batches: dict[str, Batch] = {}  # At most one, under BATCH.

    @property
    def batch(self) -> Batch | None:
        return self.batches.get(BATCH)


class Reservation(Struct, frozen=True, kw_only=True):
    """A slot that counts toward the caps while it waits for a worker, and then for a last read of its issue."""

    issue: Issue
    slot: int
    at: int
    worker: Worker | None = None


class SessionStatus(Struct, frozen=True, kw_only=True):
    """What a run's Session last said, and what it has been told."""

    report: Report
    confirmed: int = 0  # The issue was read, and still wanted, after so many turns.
    cleared: int = 0
    confirmed_handoff: int = 0  # The issue was read after the check with this number had passed.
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
    effect: type[Send] = Send


class Polling(Struct, frozen=True, kw_only=True):
    next: Timer = Timer()
    count: int = 0
    last_at: int | None = None
    error: str | None = None
    eligible: int = 0
    progress: Timer = Timer()
    # These are replaced, never changed in place, so that a step need not copy them.
    candidates: dict[str, Issue] = {}  # In dispatch order.
    unreadable: dict[str, str] = {}
    skipped: dict[str, str] = {}


class State(Struct, kw_only=True):
    options: Options
    project: Project
    incarnation: str
    workflow: Workflow
    durable: DurableState = field(default_factory=DurableState)
    older_workflows: dict[str, Workflow] = {}  # Those that live runs keep, by digest.
    loading: bool = False
    reload_error: str | None = None
    storage_error: str | None = None
    intent: Intent = "run"
    finished: bool = False

    questions: dict[str, Question] = {}  # By topic; one at a time of each, so answers come in order.
    questions_asked: int = 0
    comments_made: int = 0
    polling: Polling = Polling()
    to_confirm: frozenset[str] = frozenset()  # Issues for which a decision waits on a read that starts from now.
    to_refresh: frozenset[str] = frozenset()  # Issues that are merely due a read.
    unread_comments: dict[str, str] = {}  # Issues that may have new comments -> their cursors.
    next_idle_read: Timer = Timer()  # Of the tasks that wait for nothing but a change in the tracker.
    swept: frozenset[str] = frozenset()  # Hosts.
    next_sweep: Timer = Timer()
    sweeping: tuple[Worker, tuple[OwnedFolder, ...]] | None = None

    reservations: dict[str, Reservation] = {}  # By slot key.
    demand_changed: bool = True
    pool_full: PlacementRefusal | None = None
    unplaced: dict[str, PlacementRefusal] = {}  # By issue id, until the next poll asks again.
    poisoned: dict[str, Poison] = {}
    workers: tuple[WorkerStatus, ...] = ()
    pool_closed: bool = False
    closing: bool = False

    live_jobs: frozenset[str] | None = None  # None: the Dispatcher has not been heard yet.
    given_up: bool = False  # A stop waits for none of them.
    next_job_list: Timer = Timer()
    launches: dict[str, Timer] = {}
    sessions: dict[str, SessionStatus] = {}
    queue: Queue = Queue()
    forge: ForgeWatch = ForgeWatch()
    forge_retries: dict[tuple[str, str], Retry] = {}  # By what has failed, and the issue's id.
    closing_pulls: dict[str, int] = {}  # Issues with an open pull request -> since when they are known to be finished.
    next_survey: Timer = Timer()
    review_retries: dict[str, Timer] = {}  # By issue id: when its next reviewer may start.
    announced_due: frozenset[str] = frozenset()

    recent_events: tuple[Event, ...] = ()
    rate_limits: dict[str, Any] | None = None

    def workflow_of(self, run: Run) -> Workflow:
        return self.older_workflows.get(run.workflow, self.workflow)

    @property
    def secrets(self) -> tuple[str, ...]:
        """Also those of the workflows that live runs keep."""
        return tuple(secret for each in (self.workflow, *self.older_workflows.values()) for secret in each.secrets)

    def runs_of(self, issue_id: str) -> list[Run]:
        return [run for run in self.durable.runs.values() if run.issue.id == issue_id]

    @property
    def is_looking_up(self) -> bool:
        return bool(self.to_confirm) or LOOKUP in self.questions

    @property
    def has_polled_once(self) -> bool:
        """It was started with `--once`, and has made its one poll."""
        return self.options.once and self.polling.count > 0

    @property
    def reads_forge(self) -> bool:
        return self.workflow.forge is not None and not self.options.dry_run

    def parts_of(self, issue_id: str) -> list[MadeIssue]:
        rows = self.durable.follow_ups.values()
        return [row.made for row in rows if row.is_part and row.parent == issue_id and row.made]

    def owner_of(self, task: Task) -> Owner:
        return Owner(self.project.id, task.issue.id, task.generation)

    def pull_of(self, task: Task) -> Pull | None:
        """If it is on the workflow's forge."""
        forge = self.workflow.forge
        return task.pull if forge and task.pull and task.pull.repo == forge.address else None

    def open_tasks(self) -> list[Task]:
        return [task for task in self.durable.tasks.values() if task.is_open]

    def issues_in_hand(self) -> dict[str, Issue]:
        """Those whose changes matter to something that the Coordinator holds."""
        held: tuple[Task | Reservation | Run, ...]
        held = (*self.open_tasks(), *self.reservations.values(), *self.durable.runs.values())
        return {each.issue.id: each.issue for each in held}

    def unheard(self, task: Task, index: int) -> tuple[IssueMessage, ...]:
        """The messages that are not yet in that slot's conversation."""
        if not task.messages or index == REVIEWER:
            return ()
        slot = task.slot(index)
        if slot.finished and task.choice not in (None, index):
            return ()  # Another slot was chosen, so this one gets them only if all are sent back.
        heard = next((run.heard for run in self.runs_of(task.issue.id) if run.slot == index), slot.heard)
        return tuple(each for each in task.messages if each.is_for(index) and each.number > max(heard, slot.delivered))

    def size_for(self, issue: Issue) -> int:
        """Of its ensemble. A round is for the chosen slot, so that must stay."""
        task = self.durable.tasks.get(issue.id)
        return task.size if task and task.choice is not None else ensemble_size(issue, self.workflow)

    def is_ready_to_move(self, task: Task) -> bool:
        """Every slot has handed off, and the issue has not moved on yet."""
        if task.handed_back or not any(slot.finished for slot in task.slots.values()):
            return False
        size = task.size if self.runs_of(task.issue.id) else self.size_for(task.issue)
        return all(task.slot(index).finished and not self.unheard(task, index) for index in range(size))

    def ready_jobs(self) -> dict[str, Job]:
        """Those that need not wait. On one host an issue's wrap-ups come first, and then its removals one by one."""
        jobs = self.durable.jobs
        taken = {(job.issue.id, job.location.worker.host) for job in jobs.values() if isinstance(job, WrapUp)}
        ready = {}
        for key, job in jobs.items():
            if isinstance(job, Removal):
                if (job.issue.id, job.location.worker.host) in taken:
                    continue
                taken.add((job.issue.id, job.location.worker.host))
            if not isinstance(job, WorkspaceJob) or job.retry is None:
                ready[key] = job
        return ready

    def holds_up_a_stop(self, job: Job) -> bool:
        """Work must leave its worker, and a disposable worker is kept, at a cost, for as long as it has a job."""
        return isinstance(job, WrapUp) or (isinstance(job, Removal) and self.workflow.worker.disposable)

    def is_wrapping_up(self, issue_id: str) -> bool:
        return any(isinstance(job, WrapUp) and job.issue.id == issue_id for job in self.ready_jobs().values())

    def busy_workspaces(self) -> set[str]:
        """The issues whose workspaces a job has in hand."""
        return {job.issue.id for job in self.ready_jobs().values() if isinstance(job, WorkspaceJob)}

    def is_idle_until(self, then: int) -> bool:
        if (
            self.durable.runs
            or self.durable.batch
            or self.questions
            or self.polling.next.is_due(then)
            or self.ready_jobs()
            or (self.workflow.forge and self.forge.next.is_due(then))
        ):
            return False
        return not any(slot.retry for task in self.durable.tasks.values() for slot in task.slots.values())

    def unknown_jobs(self) -> frozenset[str]:
        """Live jobs that the ledger doesn't know. They are told to stop, and nothing starts until they have."""
        return (self.live_jobs or frozenset()).difference(self.durable.runs, self.durable.jobs)
