"""A task: the one durable record of an issue, from its first claim until it is closed."""

from typing import Literal

from msgspec import Struct

from lorenz.model.issue import Issue
from lorenz.model.messages import IssueMessage
from lorenz.model.pull import ChecksVerdict, Pull
from lorenz.model.runs import Usage
from lorenz.model.time import Timer
from lorenz.model.workspaces import KeptWork, WorkspaceLocation

Phase = Literal["queued", "working", "asking", "parked", "checking", "review", "landing", "landed", "closed"]
FINISHED: tuple[Phase, ...] = ("landed", "closed")
WAITS_FOR_A_PERSON: tuple[Phase, ...] = ("asking", "parked", "review")


class ReviewVerdict(Struct, frozen=True, kw_only=True):
    """What a reviewing agent made of a submission."""

    verdict: Literal["approve", "changes", "none"]  # With none, `notes` say what kept it from one.
    notes: str
    agent: str


class LandingApproval(Struct, frozen=True, kw_only=True):
    """A person's approval of a submission. It lapses when the issue is moved to another state."""

    by: str
    state: str | None = None  # As the first read after it found the issue.
    waives: ChecksVerdict | None = None  # The forge's checks may be skipped while they are stuck like this.


class Submission(Struct, frozen=True, kw_only=True):
    """What a slot handed off. Its check, verdict and approval go with it, and outlast only a clean restack."""

    slot: int
    commit: str | None  # None: its workspace is no checkout.
    summary: str = ""
    verified: bool  # `hooks.verify` passed on that commit.
    state: str  # Where its agent wanted the issue to go.
    at: int = 0
    run_number: int = 0
    worked_in: str = ""  # The issue's state until then, to which a round returns it.
    is_offered: bool = False  # Its agent handed it off for landing, so it needs no person if `approval` is `checks`.
    is_empty: bool = False  # It changes no file.
    is_edited: bool = False  # Its commit is a person's, who put that on the branch afterwards.
    changes_lorenz: str | None = None  # The workflow or a card, if the merge queue found that it changes one.
    passed_hooks: str | None = None  # The digest of the hooks under which it passed with no other files beside it.
    stacked_on: tuple[str, ...] = ()  # The open blockers' commits that it holds.
    restacked_from: tuple[str, ...] = ()  # The commits that it was before, oldest first.
    verdict: ReviewVerdict | None = None
    approval: LandingApproval | None = None
    conflicts: tuple[str, ...] | None = None  # The files in which it conflicts with the base. None: not known yet.
    clashes: tuple[str, ...] = ()  # Those in which it conflicts with work that has waited longer.

    def has_been(self, commit: str) -> bool:
        return commit == self.commit or commit in self.restacked_from

    def is_named_by(self, start: str) -> bool:
        """A person may give the start of a hash."""
        return any(each.startswith(start.lower()) for each in (self.commit or "", *self.restacked_from))


class Landed(Struct, frozen=True, kw_only=True):
    """Where a task's work is on the base."""

    slot: int
    commit: str  # On the base.
    branch: str  # The base.
    is_empty: bool = False  # It changed no file, so that commit is not its own.

    @property
    def where(self) -> str:
        return (
            f"{self.branch}, with no commit of its own"
            if self.is_empty
            else f"{self.branch}, in commit {self.commit[:8]}"
        )


class Slot(Struct, frozen=True, kw_only=True):
    """One agent's line of work on an issue, across its runs. An ensemble has several."""

    location: WorkspaceLocation | None = None  # Of its latest run.
    earlier_locations: tuple[WorkspaceLocation, ...] = ()  # Where it may still have a folder.
    agent_kind: str = ""
    conversation: str | None = None  # The next run reopens it.
    attempt: int = 0
    retry: Timer | None = None  # Until its next run.
    error: str | None = None  # Of the run before that one.
    heard: int = 0  # The number of the last message that is in `conversation`.
    delivered: int = 0  # The number of the last message in a turn that ended well.
    submission: Submission | None = None  # The latest.
    finished: bool = False  # It has handed off since the issue last became active, and gets no further run.
    sent_back: bool = False  # The issue has come back since its latest hand-off.
    work: KeptWork | None = None
    question: str | None = None  # What its agent has asked, until a person answers.
    waited_for: Literal["answer", "parts"] | None = None  # Until a later run has had a turn.
    returned: str | None = None  # The commit that Lorenz sent back, while that round lasts.

    @property
    def has_moved_on(self) -> bool:
        """It was sent back, and its agent has changed the work since the commit that would land."""
        if not (self.sent_back and self.work):
            return False
        to_land = (self.submission and self.submission.commit) or self.work.commit
        return self.work.has_uncommitted or self.work.head != to_land

    def earlier_location_on(self, host: str) -> WorkspaceLocation | None:
        """Under another root. A workspace that is still there goes on being used."""
        return next((each for each in reversed(self.earlier_locations) if each.worker.host == host), None)


class IssueSpend(Struct, frozen=True, kw_only=True):
    """What an issue has used of its allowance."""

    idle_runs: int = 0
    lacked_tools: bool = False  # The last run's agent took a turn, and never connected to `/mcp`.
    failures: int = 0
    last_error: str | None = None
    failed_checks: int = 0  # Runs in a row that ended on one.
    last_check: str | None = None
    rounds: int = 0  # How often Lorenz has sent the work back.
    failed_reviews: int = 0  # Reviewers in a row that ended with no verdict.
    runs_by_state: dict[str, int] = {}  # By the state in which they started.
    usage: Usage = Usage()


class CommentCursor(Struct, frozen=True):
    """How far an issue's comments have been read."""

    read: str  # What the tracker gave to go on from.
    seen: str  # The issue's own cursor at that read.


class Task(Struct, frozen=True, kw_only=True):
    """Lorenz's durable record of an issue: its phase, slots, messages and spend."""

    issue: Issue  # As last read.
    generation: int = 0  # Counts the different cards that have had this id.
    phase: Phase = "queued"
    cause: str = ""  # Why it entered that phase.
    since: int = 0
    size: int = 1  # How many slots it had when its latest run started.
    slots: dict[int, Slot] = {}
    messages: tuple[IssueMessage, ...] = ()  # Those that some slot has yet to get.
    spend: IssueSpend = IssueSpend()  # Only a person renews it.
    usage: Usage = Usage()  # In all.
    cursor: CommentCursor | None = None
    handed_back: bool = False  # Its agents have moved the issue on, and it has not been active since.
    just_succeeded: bool = False  # A run has succeeded, and the issue has not been read since.
    missing: Timer | None = None  # Set while the tracker lacks it. The task is closed when this is due.
    parked_for: str | None = None  # The cause, if it was parked when it was closed as missing.
    choice: int | None = None  # The slot of an ensemble whose work is to land.
    builds_on: tuple[str, ...] = ()  # The ids of the blockers that were still open when its latest run began on them.
    rounds: int = 0  # How often its work has been sent back, by Lorenz or with `rework`.
    last_round: str = ""  # Why Lorenz last did that.
    returning: tuple[int, ...] = ()  # The slots that work again, once Lorenz has moved the issue to an active state.
    obstacle: str | None = None  # What keeps it from landing, or from being moved afterwards.
    pull: Pull | None = None  # From just before its first push to a forge.
    landed: Landed | None = None
    unstackable: tuple[str, ...] = ()  # Its blockers' commits, if they conflict with each other.
    attached: Timer | None = None  # Set while a person works in it. `lorenz attach` keeps renewing this.

    @property
    def is_open(self) -> bool:
        return self.phase not in FINISHED

    def slot(self, index: int) -> Slot:
        return self.slots.get(index, UNUSED_SLOT)

    @property
    def chosen(self) -> Submission | None:
        """The submission that would land. An ensemble has none until a slot is chosen."""
        index = 0 if self.size == 1 else self.choice
        return None if index is None else self.slot(index).submission

    @property
    def current_pull(self) -> Pull | None:
        """Its pull request, if that shows the chosen commit."""
        chosen, pull = self.chosen, self.pull
        return pull if chosen and pull and pull.is_at(chosen.commit) else None

    @property
    def is_pushed(self) -> bool:
        """The chosen commit has been pushed to its open pull request."""
        return bool(self.chosen and self.pull and self.pull.was_pushed(self.chosen.commit))

    @property
    def forge_approvers(self) -> list[str]:
        """Those who have approved the chosen commit in a review on the forge."""
        chosen, approvals = self.chosen, self.pull.approvals if self.pull else ()
        return [review.author for review in approvals if chosen and review.commit and chosen.has_been(review.commit)]

    @property
    def may_pass_checks(self) -> bool:
        """The forge's checks of the chosen commit are green, or a person has chosen to go on without them."""
        chosen, pull = self.chosen, self.current_pull
        if chosen is None or pull is None:
            return False
        is_waived = chosen.approval is not None and chosen.approval.waives == pull.verdict
        return pull.is_green or (is_waived and bool(pull.stall))

    def folders(self) -> list[WorkspaceLocation]:
        """One for each folder that its slots have worked in, the latest first."""
        visited = (each for slot in self.slots.values() for each in (slot.location, *slot.earlier_locations) if each)
        return list({(each.worker.host, each.folder): each for each in visited if each.folder}.values())


UNUSED_SLOT = Slot()
