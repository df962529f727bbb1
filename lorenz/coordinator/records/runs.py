"""A slot on its way to a run, and a run that is live."""

from typing import Any, Literal

from msgspec import Struct

from lorenz.model.issue import Issue
from lorenz.model.messages import Report, Stop, ToolResult
from lorenz.model.runs import REVIEWER, Progress, Role, Worker
from lorenz.model.time import Timer
from lorenz.model.workspaces import Change, WorkspaceLocation


class Reservation(Struct, frozen=True, kw_only=True):
    """A slot that counts toward the caps while it waits for a worker, and then for a last read of its issue."""

    issue: Issue
    slot: int
    at: int
    worker: Worker | None = None


class HandoffProgress(Struct, frozen=True, kw_only=True):
    """An agent's call that moves its issue on, from the call until the agent knows its outcome."""

    number: int
    call: str
    tool: str
    arguments: dict[str, Any]
    state: str  # Where the issue is to go.
    summary: str = ""
    is_posted: bool = False  # The summary has been posted.
    is_own_move: bool = False  # Lorenz moves the issue, and does not make the agent's call.
    patience: Timer  # Until the caller is told that the check is still running.
    stage: Literal["checking", "passed", "answered", "settled"] = "checking"
    result: ToolResult | None = None
    heard: int = 0  # The number of the last message in `result`.
    caller_left: bool = False
    replaced: tuple[str, ...] = ()  # Earlier calls that may still be asking.


class Run(Struct, frozen=True, kw_only=True):
    """A live run, which is the claim on its slot. It is kept until the Dispatcher has seen all of its processes end."""

    id: str
    issue: Issue
    slot: int
    size: int
    attempt: int
    agent_kind: str
    workflow: str  # The digest of the workflow that it started with.
    location: WorkspaceLocation
    started_at: int
    started_in: str = ""  # The issue's state then.
    started_with_labels: tuple[str, ...] = ()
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
    def may_have_moved_its_issue(self) -> bool:
        """A tool call of its agent is under way, or has written since the issue was last read."""
        return self.wrote or bool(self.calls)

    @property
    def is_handing_off(self) -> bool:
        return self.handoff is not None and self.handoff.stage != "settled"


class SessionStatus(Struct, frozen=True, kw_only=True):
    """What a run's Session last said, and what it has been told."""

    report: Report
    confirmed: int = 0  # The issue was read, and still wanted, after so many turns.
    cleared: int = 0  # It has been allowed to go on after so many turns.
    confirmed_handoff: int = 0  # The issue was read after the check with this number had passed.
    failed_reads: int = 0
    missed: bool = False  # The last read did not find the issue.
    read_again: Timer | None = None
