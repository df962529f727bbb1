"""The Coordinator's state. Its `durable` part is on disk; the rest is found out again after a restart."""

from typing import Any

from msgspec import Struct, field

from actors.tree import Intent
from actors.wire import Message
from lorenz.coordinator.effects import Send
from lorenz.coordinator.records.delivery import ForgeRetry, ForgeWatch, QueueState
from lorenz.coordinator.records.durable import DurableState
from lorenz.coordinator.records.jobs import Job, Removal, WorkspaceJob, WrapUp
from lorenz.coordinator.records.runs import Reservation, Run, SessionStatus
from lorenz.model.daemon import Options
from lorenz.model.issue import Issue
from lorenz.model.messages import IssueMessage, MadeIssue
from lorenz.model.pull import Pull
from lorenz.model.routing import ensemble_size
from lorenz.model.runs import REVIEWER, Event, Worker
from lorenz.model.settings import Workflow
from lorenz.model.task import Task
from lorenz.model.time import Timer
from lorenz.model.workers import PlacementRefusal, WorkerFailure, WorkerStatus
from lorenz.model.workspaces import OwnedFolder, Owner

FIRST_BACKOFF_MS = 10_000
READ_AGAIN_MS = 2000
POLL, LOOKUP, FORGE = "poll", "lookup", "forge"  # Topics of requests.

Reading = Issue | str | None  # An issue as the tracker gave it, or why it could not, or None if it is gone.


def backoff_ms(attempt: int, limit_ms: int) -> int:
    return min(FIRST_BACKOFF_MS << min(attempt - 1, 30), limit_ms)


def slot_key(issue_id: str, slot: int) -> str:
    """A key for one slot of one issue."""
    return f"{slot}:{issue_id}"


class Project(Struct, frozen=True):
    """The project's id, and where it stores things."""

    id: str
    state_folder: str
    ledger: str


class PendingRequest(Struct, frozen=True):
    """A request to another service, which is sent again until it is answered."""

    to: str
    message: Message
    asked_at: int
    repeat: Timer
    repeats: int = 0
    effect: type[Send] = Send


class Polling(Struct, frozen=True, kw_only=True):
    """When the tracker is polled next, and what the last poll found."""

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
    """Everything that the Coordinator's decisions depend on."""

    options: Options
    project: Project
    incarnation: str  # Differs for each Coordinator process, which keeps the ids of its requests unique.
    workflow: Workflow
    durable: DurableState = field(default_factory=DurableState)
    older_workflows: dict[str, Workflow] = {}  # Those that live runs keep, by digest.
    loading: bool = False  # The workflow file is being loaded, and nothing starts meanwhile.
    reload_error: str | None = None
    storage_error: str | None = None
    intent: Intent = "run"
    finished: bool = False  # The supervisor has been told that the daemon may exit.

    requests: dict[str, PendingRequest] = {}  # By topic; one at a time of each, so answers come in order.
    requests_made: int = 0
    comments_made: int = 0
    polling: Polling = Polling()
    to_confirm: frozenset[str] = frozenset()  # Issues for which a decision waits on a read that starts from now.
    to_refresh: frozenset[str] = frozenset()  # Issues that are merely due a read.
    unread_comments: dict[str, str] = {}  # Issues that may have new comments -> their cursors.
    next_idle_read: Timer = Timer()  # Of the tasks that wait for nothing but a change in the tracker.
    swept: frozenset[str] = frozenset()  # The hosts that this hour's sweep has reached.
    next_sweep: Timer = Timer()
    sweeping: tuple[Worker, tuple[OwnedFolder, ...]] | None = None

    reservations: dict[str, Reservation] = {}  # By slot key.
    demand_changed: bool = True  # The Pool must be sent a new Demand.
    pool_full: PlacementRefusal | None = None
    unplaced: dict[str, PlacementRefusal] = {}  # By issue id, until the next poll asks again.
    worker_failures: dict[str, WorkerFailure] = {}
    workers: tuple[WorkerStatus, ...] = ()
    pool_closed: bool = False
    closing: bool = False  # Only the Pool's shutdown is left before the exit.

    live_jobs: frozenset[str] | None = None  # None: the Dispatcher has not been heard yet.
    given_up: bool = False  # The live jobs are all out of reach, so a stop does not wait for them.
    next_job_list: Timer = Timer()
    launches: dict[str, Timer] = {}  # Jobs that were sent to the Dispatcher -> when to send each again.
    sessions: dict[str, SessionStatus] = {}
    queue: QueueState = QueueState()
    forge: ForgeWatch = ForgeWatch()
    forge_retries: dict[tuple[str, str], ForgeRetry] = {}  # By what has failed, and the issue's id.
    closing_pulls: dict[str, int] = {}  # Issues with an open pull request -> since when they are known to be finished.
    next_survey: Timer = Timer()
    review_retries: dict[str, Timer] = {}  # By issue id: when its next reviewer may start.
    announced_due: frozenset[str] = frozenset()  # The keys of the slots whose due retries have been logged.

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
        return bool(self.to_confirm) or LOOKUP in self.requests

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
        """The task's pull request, unless that is on a forge which the workflow no longer names."""
        forge = self.workflow.forge
        return task.pull if forge and task.pull and task.pull.repo == forge.address else None

    def find_open_task(self, issue_id: str | None) -> Task | None:
        task = self.durable.tasks.get(issue_id or "")
        return task if task and task.is_open else None

    def open_tasks(self) -> list[Task]:
        return [task for task in self.durable.tasks.values() if task.is_open]

    def tracked_issues(self) -> dict[str, Issue]:
        """The issues that have an open task, a reservation or a run, by id."""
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
        """How many slots the issue has. Once a slot is chosen the number is fixed, so that a round can reach it."""
        task = self.durable.tasks.get(issue.id)
        return task.size if task and task.choice is not None else ensemble_size(issue, self.workflow)

    def is_ready_to_move(self, task: Task) -> bool:
        """Every slot has handed off, and the issue has not moved on yet."""
        if task.handed_back or not any(slot.finished for slot in task.slots.values()):
            return False
        size = task.size if self.runs_of(task.issue.id) else self.size_for(task.issue)
        return all(task.slot(index).finished and not self.unheard(task, index) for index in range(size))

    def ready_jobs(self) -> dict[str, Job]:
        """The jobs that may run now. On one host an issue's wrap-ups come first, and then its removals one by one."""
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

    def must_end_before_a_stop(self, job: Job) -> bool:
        """A wrap-up must save its work, and a disposable worker costs money until its removals have run."""
        return isinstance(job, WrapUp) or (isinstance(job, Removal) and self.workflow.worker.disposable)

    def is_wrapping_up(self, issue_id: str) -> bool:
        return any(isinstance(job, WrapUp) and job.issue.id == issue_id for job in self.ready_jobs().values())

    def busy_workspaces(self) -> set[str]:
        """The ids of the issues whose workspaces a job is using."""
        return {job.issue.id for job in self.ready_jobs().values() if isinstance(job, WorkspaceJob)}

    def is_idle_until(self, then: int) -> bool:
        """Whether nothing is under way or due before then, so that the actor can tick less often."""
        if self.durable.runs or self.durable.batch or self.requests or self.ready_jobs():
            return False
        is_forge_due = self.workflow.forge and self.forge.next.is_due(then)
        if is_forge_due or self.polling.next.is_due(then):
            return False
        return not any(slot.retry for task in self.durable.tasks.values() for slot in task.slots.values())

    def unknown_jobs(self) -> frozenset[str]:
        """Live jobs that the ledger doesn't know. They are told to stop, and nothing starts until they have."""
        return (self.live_jobs or frozenset()).difference(self.durable.runs, self.durable.jobs)
