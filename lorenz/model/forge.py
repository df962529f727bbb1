"""A pull request, as every forge reports it."""

from typing import Literal

from msgspec import Struct

PullState = Literal["open", "merged", "closed"]
CheckState = Literal["expected", "pending", "passed", "failed", "cancelled"]
Mergeability = Literal["clean", "conflict", "behind", "blocked", "unknown"]
Standing = Literal["writer", "bot", "outsider"]


class ForgeCheck(Struct, frozen=True, kw_only=True):
    """The latest result of one CI job or status.

    Attributes:
        id: Names this attempt, so it must differ for another commit or a rerun. Lorenz reads the log once for each id.
        name: The check's name, which stays the same from one attempt to the next.
        state: `expected` if the base requires the check and it has not reported on this commit. `passed` also if it was
            skipped, is neutral, or may fail. `cancelled` for any end without a verdict.
        summary: The check's own short description of its result.
        url: The page on which people see it.
    """

    id: str
    name: str
    state: CheckState
    summary: str = ""
    url: str | None = None


class Review(Struct, frozen=True, kw_only=True):
    """The latest verdict of a person who may write to the repository. Leave out one that was dismissed.

    Attributes:
        commit: The full id of the head that they judged. With None, for not known, the review approves nothing.
    """

    author: str
    verdict: Literal["approve", "changes"]
    commit: str | None


class ReviewComment(Struct, frozen=True, kw_only=True):
    """A comment on a pull request or on a line of it, or the text of a review.

    Attributes:
        id: It must stay the same, and differ from that of every other comment of the pull request.
        at: When it was written, in milliseconds since 1970.
        standing: `writer` for a person who may write to the repository. Only they can steer the agent or say `!land`.
            Judge Lorenz's own account like any other.
        path: The file, if the comment is on a line.
        thread: What `Forge.comment` needs to reply in the comment's thread, or None if it has no thread.
        is_settled: Whether it asks for nothing any more, so that the agent should not get it: its thread is resolved,
            its review was dismissed, or it is the text of an approval.
    """

    id: str
    at: int
    author: str
    text: str
    standing: Standing
    path: str | None = None
    line: int | None = None
    thread: str | None = None
    is_settled: bool = False


class PullRequest(Struct, frozen=True, kw_only=True):
    """A pull request as it stands on the forge. One that is not open needs no checks, reviews or comments.

    Attributes:
        head: The full id of its branch's last commit. Once it is merged, that of the commit that was merged.
        base: The name of the branch that it targets.
        merge_commit: Once it is merged, the full id of the commit that the base got.
        is_queued: Whether it is in the forge's own merge queue.
        mergeability: `conflict` is a hint, which Lorenz confirms with git. With `behind`, Lorenz merges the base into
            the branch first. `blocked` means that another of the forge's rules is not met. `unknown` means that the
            forge has not said, so that only an attempt to merge will tell.
        blocked_by: The rule that is not met, or why the forge's queue dropped it, in words for a person.
        checks: All the checks of `head`, and none of another commit.
        reviews: At most one for each person.
        comments: Everyone's, including Lorenz's own, oldest first.
    """

    number: int
    url: str
    state: PullState
    head: str
    base: str
    merge_commit: str | None = None
    is_draft: bool = False
    is_queued: bool = False
    mergeability: Mergeability = "unknown"
    blocked_by: str = ""
    checks: tuple[ForgeCheck, ...] = ()
    reviews: tuple[Review, ...] = ()
    comments: tuple[ReviewComment, ...] = ()
