"""The messages between Lorenz's actors.

Any of them may be lost or repeated. So whoever asks repeats the question until it is answered, and most
messages state a whole position rather than a change.
"""

from typing import Any, Literal

from msgspec import Struct

from actors.wire import Message
from lorenz.model.issue import Comment, Issue, Listing, NewComments
from lorenz.model.jobs import JobResult
from lorenz.model.runs import Allowance, Approval, Ending, Event, Outcome, Progress, Role, Worker
from lorenz.model.settings import TrackerSettings, WorkerSettings
from lorenz.model.workspaces import KeptWork, OwnedFolder, Owner, WorkspaceLocation

SERVICES = ("tracker", "coordinator", "dispatcher", "pool", "delivery", "web")
TRACKER, COORDINATOR, DISPATCHER, POOL, DELIVERY, WEB = SERVICES


def session_name(run: str) -> str:
    return f"session:{run}"


class Notice(Message, frozen=True):
    """Anyone -> Coordinator: a line for the event log."""

    type: str
    message: str
    issue_id: str | None = None


# The Tracker. Each request names its tracker, since a live run keeps the one that it started with.


class Fetch(Message, frozen=True):
    """-> Fetched. Without `ids` it is a poll: it lists the candidates, and this tracker is the one to watch."""

    id: str
    tracker: TrackerSettings
    ids: tuple[str, ...] | None = None  # Ids or identifiers.
    watch: bool = True  # False in a dry run: a watched chat tracker writes its marks, and answers buttons.


class Fetched(Message, frozen=True):
    id: str
    listing: Listing = Listing()
    error: str | None = None  # Set: the listing says nothing.


class FetchComments(Message, frozen=True):
    """-> CommentsFetched"""

    id: str
    tracker: TrackerSettings
    issue_id: str
    cursor: str


class CommentsFetched(Message, frozen=True):
    id: str
    found: NewComments | None = None
    error: str | None = None


class ListComments(Message, frozen=True):
    """-> CommentsListed. All of an issue's, for people to read."""

    id: str
    tracker: TrackerSettings
    issue_id: str


class CommentsListed(Message, frozen=True):
    comments: tuple[Comment, ...] | None = None  # None with no error: this tracker can't list them.
    error: str | None = None


class PostNote(Message, frozen=True):
    """-> NotePosted. Comment as Lorenz. A repeat posts nothing, and a failure is a Notice."""

    id: str
    tracker: TrackerSettings
    issue: Issue
    markdown: str


class NotePosted(Message, frozen=True):
    id: str


class MoveIssue(Message, frozen=True):
    """-> IssueMoved. Twice is as good as once."""

    id: str
    tracker: TrackerSettings
    issue_id: str
    state: str


class IssueMoved(Message, frozen=True):
    id: str
    error: str | None = None


class TrackerChanged(Message, frozen=True):
    """Tracker -> Coordinator: worth a poll now."""

    issue_ids: tuple[str, ...] = ()  # Some of those that changed, if the tracker knows.


class Acknowledge(Message, frozen=True):
    """Mark a pickup, where the tracker can. Its outcome is a Notice."""

    tracker: TrackerSettings
    issue: Issue


class ToolSpec(Struct, frozen=True):
    name: str
    description: str
    input_schema: dict[str, Any]
    read_only: bool
    changes_issues: bool = False  # Its calls may move, edit or make an issue, and DescribeCall says which.
    pack: str = ""


class ListTools(Message, frozen=True):
    """-> ToolList"""

    tracker: TrackerSettings


class ToolList(Message, frozen=True):
    incarnation: str  # Differs for each Tracker process.
    tools: tuple[ToolSpec, ...]


class CallTool(Message, frozen=True):
    """-> ToolResult. A repeat gets the first call's result.

    `incarnation` comes from a ToolList asked for just before. If that Tracker has since been replaced,
    the call may or may not have run: a read runs again, and a write answers "outcome unknown".
    """

    id: str
    incarnation: str
    tracker: TrackerSettings
    issue_id: str
    name: str
    arguments: dict[str, Any]
    repeatable: bool = False  # Twice is as good as once, so any Tracker may run it.


class MadeIssue(Struct, frozen=True):
    id: str  # As `Issue.id`.
    identifier: str


class ToolResult(Message, frozen=True):
    payload: Any
    is_error: bool = False
    call: str = ""  # The CallTool's id.
    made: MadeIssue | None = None  # Also when a later step of the call failed.

    @classmethod
    def failure(cls, message: str, **details: Any) -> "ToolResult":
        return cls({"error": {"message": message, **details}}, is_error=True)


class CreateIssue(Message, frozen=True):
    """-> ToolResult, as for a CallTool that makes an issue. It is one part of a `lorenz_split`."""

    id: str
    incarnation: str
    tracker: TrackerSettings
    issue_id: str  # The parent's.
    title: str
    body: str
    blockers: tuple[str, ...] = ()  # Ids.


class DescribeCall(Message, frozen=True):
    """-> CallDescribed. Which issues would this call move, edit or make? It changes nothing."""

    id: str
    tracker: TrackerSettings
    issue_id: str  # Of the run that calls.
    name: str
    arguments: dict[str, Any]


class CallDescribed(Message, frozen=True):
    moved: str | None = None  # As `Issue.id`. None: the call moves nothing.
    state: str = ""  # Of that issue, afterwards.
    edited: tuple[str, ...] = ()  # The ids of the issues that it changes in other ways.
    new_title: str | None = None  # None: it makes no issue.
    refusal: ToolResult | None = None  # It could not be told, so the call must not be made.


# Web and the Coordinator.


class TakeSnapshot(Message, frozen=True):
    """-> Snapshot"""


class Changed(Message, frozen=True):
    """Coordinator -> Web, a few times a second at most: the last snapshot is out of date."""


class Refresh(Message, frozen=True):
    """-> Refreshing"""


class Refreshing(Message, frozen=True):
    coalesced: bool


class Authorize(Message, frozen=True):
    """-> Grant. With `call`, it also notes that this run is about to call a tool."""

    token_hash: str  # SHA-256, hex.
    call: str | None = None
    is_agent: bool = True  # False: the run's Session, which fetches the issue's files.


class Grant(Message, frozen=True):
    run: str | None = None  # None: no live run has that token.
    issue_id: str = ""
    tracker: TrackerSettings | None = None
    secrets: tuple[str, ...] = ()
    made: tuple[str, ...] = ()  # The ids of the issues that this issue's agents have made.
    parked: tuple[str, ...] = ()  # The ids of those that only a person may move.
    role: Role = "author"
    delivers: bool = False  # The workflow has `delivery`.
    has_forge: bool = False  # It delivers by pull request.


class FileIssue(Message, frozen=True):
    """-> Filing. A granted call is about to make an issue, which the Coordinator must know of before it is listed."""

    run: str
    call: str
    title: str
    is_part: bool = False  # Of a split, so the run's own issue waits for it.
    after: tuple[MadeIssue, ...] = ()  # The other parts that it waits for.


class Filing(Message, frozen=True):
    result: ToolResult | None = None  # The agent's answer, if the issue exists already. None: make the call.
    made: MadeIssue | None = None  # That issue.


class Handoff(Message, frozen=True):
    """-> HandoffAnswer, perhaps only when `hooks.verify` has run: a granted call that moves the run's own issue."""

    run: str
    call: str
    name: str
    arguments: dict[str, Any]
    state: str
    summary: str | None = None  # Set by `lorenz_submit`, whose move Lorenz makes itself.


class AskQuestion(Message, frozen=True):
    """-> ToolResult"""

    run: str
    question: str


class AwaitParts(Message, frozen=True):
    """-> ToolResult. The run's `lorenz_split` has made all of its parts."""

    run: str


class GiveVerdict(Message, frozen=True):
    """-> ToolResult"""

    run: str
    approves: bool
    notes: str
    slot: int | None = None


class Answerable(Message, frozen=True):
    """Coordinator -> Web: a Handoff that was waiting has its answer, so ask again now."""

    call: str


class HandoffAnswer(Message, frozen=True):
    result: ToolResult | None  # None: it needs no check, so make the call.


class CallEnded(Message, frozen=True):
    """Follows every granted call."""

    run: str
    call: str
    wrote: bool
    made: MadeIssue | None = None


# A run and the Coordinator.


class IssueMessage(Struct, frozen=True):
    """A person's message to an agent."""

    number: int
    at: int
    author: str
    text: str
    slot: int | None = None  # None: it is for every slot.

    def is_for(self, slot: int) -> bool:
        return self.slot in (None, slot)


class Checked(Struct, frozen=True):
    """How far a Session got with a hand-off."""

    number: int
    failure: str | None  # What the agent must be told. None: it passed.
    step: Literal["messages", "commit", "verify"] = "verify"  # The one that failed.
    heard: int = 0  # The number of the last message in `failure`.
    commit: str | None = None  # What was checked.
    work: KeptWork | None = None
    is_exact: bool = False  # The workspace held that commit's files and no others.


class Report(Message, frozen=True, kw_only=True):
    """Session -> Coordinator, answered by Orders. The last one stays on disk after the job has ended."""

    run: str
    seq: int
    pid: int | None = None
    token_hash: str = ""
    progress: Progress = Progress()
    between_turns: bool = False  # It waits to be cleared for the turn after `progress.turn_count`.
    events: dict[int, Event] = {}  # By number, until Orders acknowledge them.
    heard: int = 0  # The number of the last IssueMessage that reached the agent.
    delivered: int = 0  # The same, as of the last turn that ended well.
    approvals: tuple[Approval, ...] = ()
    checked: Checked | None = None
    ending: Ending | None = None
    result: JobResult | None = None  # With the ending.


class Stop(Struct, frozen=True):
    reason: str
    outcome: Outcome = "canceled"
    after_turn: bool = False  # Let the turn in flight finish first.
    resume: bool = False  # The next run goes on with the same conversation.
    hands_back: bool = False  # Its agent has moved the issue on, so what it leaves is its work.


class TurnSettings(Struct, frozen=True):
    """What the workflow says for a run's issue in its present state, and with its present labels."""

    max_turns: int
    has_other_agent: bool = False  # Than when the run started, so it takes no further turn.


class Orders(Message, frozen=True, kw_only=True):
    """A Session starts nothing before its first Orders, so a run that has no claim never acts."""

    run: str
    issue: Issue | None = None  # The latest read, sent while the Session is between turns.
    settings: TurnSettings | None = None  # Sent with `issue`.
    cleared: int = 0  # The issue was still this run's after so many completed turns.
    stop: Stop | None = None
    inbox: tuple[IssueMessage, ...] = ()
    heard: int = 0  # The number of the last message that is known to have reached the agent.
    events_seen: int = 0
    answers: dict[str, bool] = {}  # Approval id -> whether it is granted.
    report_seconds: int = 1  # When there is no news. It grows with the number of runs.
    check: int = 0  # Prepare a hand-off, once for each number.
    is_handing_off: bool = False
    reached_tools: bool = True  # Its agent has connected to `/mcp`.
    allowance: Allowance = Allowance()


# The Dispatcher, whose jobs are in `lorenz.model.jobs`.


class ListJobs(Message, frozen=True):
    """-> LiveJobs. Of `expected`, those that left no trace are reported as ended."""

    expected: tuple[str, ...] = ()


class EndedJob(Struct, frozen=True):
    """Every process of this job is gone."""

    id: str
    last_seen_at: int
    report: Report | None
    cause: str  # Matters only if the report has no ending.


class LiveJobs(Message, frozen=True):
    live: tuple[str, ...]
    ended: tuple[EndedJob, ...]  # Repeated until Forget.
    given_up: bool = False  # The daemon is stopping, and all of `live` is on workers that are out of reach.


class EndJob(Message, frozen=True):
    """Its result is no longer wanted. It is then reported as ended, like any other."""

    id: str


class Forget(Message, frozen=True):
    ids: tuple[str, ...]


class ListWorkspaces(Message, frozen=True):
    """-> Workspaces. It also deletes the project's removed workspaces whose time is up."""

    id: str
    root: str
    worker: Worker
    workers: WorkerSettings
    project: str
    keep_days: int


class Workspaces(Message, frozen=True):
    """The project's own, without those that a person restored less than `keep_days` ago."""

    id: str
    found: tuple[OwnedFolder, ...] = ()
    error: str | None = None


class RestoreWorkspace(Message, frozen=True):
    """-> WorkspaceRestored. A repeat gets the same answer."""

    id: str
    owner: Owner
    identifier: str
    location: WorkspaceLocation
    workers: WorkerSettings


class WorkspaceRestored(Message, frozen=True):
    id: str
    path: str | None = None  # None with no error: that host has no removed workspace of this issue.
    error: str | None = None
