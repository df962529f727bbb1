"""A pull request, as every forge reports it."""

from typing import Literal

from msgspec import Struct

PullState = Literal["open", "merged", "closed"]
# `passed` is also for one that was skipped, is neutral, or may fail. `cancelled` is for any end with no verdict.
# `expected`: the base requires it, and it has not reported on this commit.
CheckState = Literal["expected", "pending", "passed", "failed", "cancelled"]
# `conflict` is only a hint, which Lorenz confirms with git. `behind`: the forge's rules want the base merged in first.
# `blocked`: another of its rules is not met. `unknown`: it has not said, so only trying tells.
Mergeability = Literal["clean", "conflict", "behind", "blocked", "unknown"]
# `writer`: a person who may write to the repository, and so may steer. Lorenz's own account is judged like any other.
Standing = Literal["writer", "bot", "outsider"]


class ForgeCheck(Struct, frozen=True, kw_only=True):
    """The latest result of one CI job or status."""

    id: str  # Of this attempt. `Forge.log` gets it back.
    name: str
    state: CheckState
    summary: str = ""  # What it says of itself.
    url: str | None = None


class Review(Struct, frozen=True, kw_only=True):
    """The standing verdict of a person who may write to the repository: their latest, unless it was dismissed."""

    author: str
    verdict: Literal["approve", "changes"]
    commit: str | None  # The head that they judged. None: not known, so it approves nothing.


class ReviewComment(Struct, frozen=True, kw_only=True):
    """A comment on a pull request or on a line of it, or the text of a review."""

    id: str  # No other comment of the pull request has it.
    at: int  # Epoch milliseconds.
    author: str
    text: str
    standing: Standing
    path: str | None = None
    line: int | None = None
    thread: str | None = None  # What `Forge.comment` takes to answer it there. None: it has no thread.
    # It asks for nothing: its thread is resolved, its review was dismissed, or it is the text of an approval.
    is_settled: bool = False


class PullRequest(Struct, frozen=True, kw_only=True):
    """One that is not open needs no checks, reviews or comments."""

    number: int
    url: str
    state: PullState
    head: str  # The commit.
    base: str  # The branch that it targets.
    merge_commit: str | None = None  # Once it is merged: what the base got.
    is_draft: bool = False
    is_queued: bool = False  # The forge's own merge queue has it.
    mergeability: Mergeability = "unknown"
    blocked_by: str = ""  # The rule that is not met, or why the forge's queue dropped it, in words for a person.
    checks: tuple[ForgeCheck, ...] = ()  # All that `head` has, and none of another commit.
    reviews: tuple[Review, ...] = ()
    comments: tuple[ReviewComment, ...] = ()  # Everyone's, oldest first, and Lorenz's own too.
