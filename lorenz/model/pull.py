"""A task's pull request: what Lorenz has put on the forge, and what it last saw there."""

from typing import Literal

from msgspec import Struct, field

from lorenz.model.forge import ForgeCheck, Mergeability, PullState, Review

# Of a head's checks together. `none` is also for a required one that has not reported.
ChecksVerdict = Literal["none", "pending", "passed", "failed", "cancelled"]


class PullReply(Struct, frozen=True):
    """A comment that is still to be posted. The forge gets its key too, so that a repeat can be told."""

    key: str
    text: str
    thread: str | None = None


class Pull(Struct, frozen=True, kw_only=True):
    """A task's own record of its pull request. `PullRequest` is what one read of the forge returns."""

    repo: str  # `ForgeSettings.address`. Its number means nothing in another repository.
    slot: int

    branch: str = ""  # On the forge, from the first push.
    pushed: str | None = None  # The branch as Lorenz last left or accepted it. A push expects that.
    pushing: tuple[str, ...] = ()  # Commits that have been sent since, with no answer.
    incoming: str | None = None  # The branch, if it has a person's commits that the work lacks.
    stacked_on: str | None = None  # The blocker's branch at which Lorenz aimed it.
    blocker_branches: tuple[str, ...] = ()  # All that it has been aimed at. A merge into one of them lands nothing.
    caught_up: str | None = None  # The commit in which Lorenz merged the base, as the forge's rules wanted.
    catch_ups: int = 0  # For this submission, since a person last approved it by name.

    number: int | None = None
    url: str = ""
    summary: str = ""  # Of the slot's first submission. Later summaries describe only a round.

    # As last seen.
    state: PullState = "open"
    head: str = ""
    base: str = ""
    merge_commit: str | None = None
    is_draft: bool = False
    is_queued: bool = False
    mergeability: Mergeability = "unknown"
    reviews: tuple[Review, ...] = ()
    lapsed: tuple[Review, ...] = ()  # Approvals after which a person has objected or sent the work back.
    seems_behind: bool = False  # The forge keeps refusing this head, which lacks the base.
    digest: str = ""  # Of all that a decision to merge rests on.

    verdict: ChecksVerdict = "none"
    checks: tuple[ForgeCheck, ...] = ()  # The first few, with those that have not passed in front.
    check_count: int = 0
    checks_since: int = 0  # When they last changed.
    is_green: bool = False  # They have passed, and no other has turned up since.
    stall: str | None = None  # Why there is no point in waiting for the checks any longer.
    dropped: str | None = None  # Why the forge's queue let this head go. Only a person puts it back.

    handled_comments: tuple[str, ...] = field(default=(), name="heard")  # Their ids.
    # What the agent has been told of this head: the names of failed checks, and `CONFLICT`.
    reported_failures: tuple[str, ...] = field(default=(), name="told")
    unanswered: tuple[str | None, ...] = ()  # For each comment that the agent has yet to answer: its thread.
    announced: int = 0  # `Submission.at` of the last summary that the forge has, or is about to get.
    shown_at: int = 0  # When that submission reached the forge.
    replies: tuple[PullReply, ...] = ()

    @property
    def is_open(self) -> bool:
        return self.number is not None and self.state == "open"

    @property
    def name(self) -> str:
        return f"pull request #{self.number}"

    @property
    def objectors(self) -> list[str]:
        """An objection stands until its author or the forge takes it back, whatever is pushed meanwhile."""
        return [review.author for review in self.reviews if review.verdict == "changes"]

    @property
    def is_behind(self) -> bool:
        return self.mergeability == "behind" or self.seems_behind

    @property
    def approvals(self) -> list[Review]:
        return [review for review in self.reviews if review.verdict == "approve" and review not in self.lapsed]

    @property
    def own_base(self) -> str | None:
        """The branch that it lands on, which a person may have changed. None while it is stacked."""
        is_stacked = self.stacked_on or self.base in self.blocker_branches
        return None if is_stacked else self.base or None

    def is_at(self, commit: str | None) -> bool:
        """Whether that commit is what Lorenz pushed and what the forge last showed, with no person's push since."""
        return self.was_pushed(commit) and self.head == commit and not self.incoming

    def was_pushed(self, commit: str | None) -> bool:
        """Whether it is open, and that commit is what Lorenz last put on its branch."""
        return self.is_open and self.pushed == commit


CONFLICT = "conflict with the base"
MAX_CATCH_UPS = 5
