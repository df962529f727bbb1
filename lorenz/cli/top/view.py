"""What the view knows of the daemon: a row for each run or waiting issue, and the last two minutes of token counts."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise
from typing import Literal, get_args

from msgspec import Struct

from lorenz.model.lanes import Lane, lanes_of
from lorenz.model.runs import Approval, RunRecord
from lorenz.model.snapshot import CAPACITY_LABELS, IssueRef, Snapshot
from lorenz.model.task import Phase, Submission
from lorenz.model.task_status import SlotStatus, TaskStatus

SAMPLE_MS, SAMPLES = 5000, 25

LaneTitle = Literal["Needs you", "Merge queue", "Merging", "Running", "Retrying", "Waiting"]
LANE_TITLES: tuple[LaneTitle, ...] = get_args(LaneTitle)
# What the table's LANE column shows for a row, in their order within a lane.
ROW_KINDS = ("ask", "review", "held", "park", "broken", "land", "run", "check", "rsv", "retry", "block", "wait")
KIND_BY_PHASE: dict[Phase, str] = {
    "queued": "wait",
    "asking": "ask",
    "parked": "park",
    "checking": "check",
    "review": "review",
    "landing": "land",
}
KIND_BY_REASON = {"malformed": "broken", **dict.fromkeys(CAPACITY_LABELS, "block")}  # Of an issue that waits.

RowKey = tuple[str, int]  # An issue's id, and a slot.


class TopView(Struct, frozen=True):
    """The reply of `/api/v1/top`."""

    snapshot: Snapshot
    landed: int  # Issues.
    closed: int  # Those that were finished without landing.
    started_at: datetime


@dataclass(frozen=True)
class Row:
    """A task, or one slot of it."""

    kind: str
    task: TaskStatus
    activity: str
    slot: int = 0
    host: str = ""
    at: int | None = None  # When it began or, for a retry, when it is due.
    attempt: int = 0
    run: RunRecord | None = None
    approval: Approval | None = None
    question: str | None = None
    offer: SlotStatus | None = None  # The work that the slot has handed back, or left on a branch when it was parked.
    landable: str | None = None  # That work's commit, if a person may approve it now.
    has_delivery: bool = False  # Of the workflow.
    blockers: tuple[str, ...] = ()  # The names of the issues in `builds_on`.
    lane_title: LaneTitle = "Waiting"

    @property
    def issue(self) -> IssueRef:
        return self.task.issue

    @property
    def key(self) -> RowKey:
        return self.issue.id, self.slot

    @property
    def submission(self) -> Submission | None:
        return self.offer.submission if self.offer else None

    @property
    def is_reviewer(self) -> bool:
        return self.run is not None and self.run.role == "reviewer"

    @property
    def is_one_of_several(self) -> bool:
        """Whether the row is about one slot of an ensemble."""
        if self.run:
            return self.run.role == "author" and self.run.ensemble_size > 1
        is_about_a_slot = self.offer or self.question or self.kind in ("rsv", "retry")
        return bool(is_about_a_slot) and len(self.task.slots) > 1

    @property
    def name(self) -> str:
        return f"{self.issue.identifier}/{self.slot}" if self.is_one_of_several else self.issue.identifier

    def offers(self, commit: str) -> bool:
        """Whether that is the commit to land. A clean restack leaves the change as it was, so it counts."""
        was_restacked = self.submission is not None and self.submission.has_been(commit)
        return self.landable is not None and (commit == self.landable or was_restacked)


def _lane_title(lane: Lane, has_forge: bool) -> LaneTitle:
    titles: dict[Lane, LaneTitle] = {
        "attention": "Needs you",
        "landing": "Merging" if has_forge else "Merge queue",
        "running": "Running",
        "retrying": "Retrying",
        "waiting": "Waiting",
    }
    return titles[lane]


def rows_of(snapshot: Snapshot) -> list[Row]:
    """Every task's rows, lane by lane. Those of one issue stay together."""
    tasks = {task.issue.id: task for task in snapshot.tasks}
    dispatched: dict[str, dict[int, Row]] = defaultdict(dict)
    for row in _dispatch_rows(snapshot, tasks):
        dispatched[row.issue.id].setdefault(row.slot, row)
    # The daemon lists issues in the order in which they started or will start. Of the rest, the oldest is first.
    order = dict.fromkeys([*dispatched, *sorted(tasks, key=lambda key: tasks[key].since or 0)])
    issues, lanes = [], lanes_of(snapshot)
    for task in (tasks[key] for key in order):
        rows = _task_rows(task, [*dispatched[task.issue.id].values()], snapshot.has_delivery)
        title = _lane_title(lanes[task.issue.id], has_forge=bool(snapshot.forge))
        blockers = tuple(tasks[key].issue.identifier if key in tasks else key for key in task.builds_on)
        issues.append(
            [replace(row, lane_title=title, blockers=blockers, has_delivery=snapshot.has_delivery) for row in rows]
        )
    issues.sort(
        key=lambda rows: (LANE_TITLES.index(rows[0].lane_title), min(ROW_KINDS.index(row.kind) for row in rows))
    )
    return [row for rows in issues for row in rows]


def _task_rows(task: TaskStatus, dispatched: Sequence[Row], has_delivery: bool) -> list[Row]:
    kind = "held" if task.obstacle and task.needs_you else KIND_BY_PHASE.get(task.phase, "run")
    whole = Row(kind, task, task.detail, task.choice or 0, at=task.since)
    is_with_its_agents = task.phase in ("queued", "working") and kind != "held"
    rows = {row.slot: row for row in dispatched if is_with_its_agents or row.is_reviewer}
    for slot in task.slots:
        is_running = slot.slot in rows and rows[slot.slot].run
        if slot.question and task.phase in ("asking", "working") and not is_running:
            rows[slot.slot] = replace(whole, kind="ask", activity=slot.question, slot=slot.slot, question=slot.question)
        elif _is_on_offer(task, slot, has_delivery):
            may_land = has_delivery and task.needs_you and not task.landed
            commit = _commit_of(slot) if may_land else None
            rows[slot.slot] = replace(whole, slot=slot.slot, offer=slot, landable=commit)
    return [rows[slot] for slot in sorted(rows)] or [whole]


def _is_on_offer(task: TaskStatus, slot: SlotStatus, has_delivery: bool) -> bool:
    if task.phase == "landing":
        return slot.slot == (task.choice or 0)
    if task.phase == "parked":
        could_land = has_delivery and _commit_of(slot) is not None
        return could_land or slot.submission is not None
    return task.phase == "review"


def _commit_of(slot: SlotStatus) -> str | None:
    """The one that `lorenz land` would take: a branch that was kept with no hand-off counts too."""
    if slot.submission and slot.submission.commit:
        return slot.submission.commit
    return slot.work.commit if slot.work and slot.work.branch else None


def _dispatch_rows(snapshot: Snapshot, tasks: dict[str, TaskStatus]) -> Iterator[Row]:
    """The slots that have a run or wait for one."""
    asked = {asking.run: asking.approval for asking in reversed(snapshot.approvals)}
    for run in (run for run in snapshot.running if run.issue_id in tasks):
        kind = "check" if run.role == "reviewer" else "run"
        activity = run.progress.last_message or run.progress.last_event or "starting"
        if approval := asked.get(run.id):
            kind, activity = "ask", f"asks (key a shows all): {approval.command or approval.title}"
        task = tasks[run.issue_id]
        yield Row(kind, task, activity, run.slot, run.worker_host, run.started_at, run.retry_attempt, run, approval)
    for it in (it for it in snapshot.reserving if it.issue.id in tasks):
        yield Row("rsv", tasks[it.issue.id], "waits for a worker", it.slot_index, "", it.reserved_at, it.retry_attempt)
    held = {it.issue.id: it.detail for it in snapshot.waiting if it.reason not in ("retry_not_due", "eligible")}
    for retry in (it for it in snapshot.retrying if it.issue.id in tasks):
        activity = "; ".join(filter(None, (held.get(retry.issue.id), retry.error))) or "goes on in a new run"
        task = tasks[retry.issue.id]
        yield Row("retry", task, activity, retry.slot_index, retry.worker_host, retry.due_at, retry.attempt)
    for waiting in (it for it in snapshot.waiting if it.issue.id in tasks):
        kind = KIND_BY_REASON.get(waiting.reason, "wait")
        yield Row(kind, tasks[waiting.issue.id], tasks[waiting.issue.id].detail)


def position_of(rows: Sequence[Row], key: RowKey) -> int | None:
    """Of that slot's row, or else of its issue's first: an issue's rows change with its phase."""
    of_issue = [index for index, row in enumerate(rows) if row.issue.id == key[0]]
    return next((index for index in of_issue if rows[index].key == key), next(iter(of_issue), None))


class TokenMeter:
    """Recent token counts. Agents report them in bursts, so a rate is the mean over all the samples."""

    def __init__(self) -> None:
        self._samples: deque[tuple[int, dict[str, int]]] = deque(maxlen=SAMPLES)

    def add(self, snapshot: Snapshot) -> None:
        counts = {run.id: run.progress.usage.total_tokens for run in snapshot.running}
        if len(self._samples) > 1 and self._samples[-1][0] - self._samples[-2][0] < SAMPLE_MS:
            self._samples.pop()
        self._samples.append((snapshot.at, counts | {"": snapshot.usage.total_tokens}))

    def rate(self, run: str = "") -> float:
        """Tokens a second, of that run or of all."""
        points = [(at, counts.get(run, 0)) for at, counts in self._samples]
        if not points:
            return 0
        return max(0, points[-1][1] - points[0][1]) * 1000 / max(points[-1][0] - points[0][0], SAMPLE_MS)

    def totals(self) -> list[int]:
        return [counts[""] for _, counts in self._samples]

    def increases(self) -> list[int]:
        return [max(0, later - earlier) for earlier, later in pairwise(self.totals())]
