"""The merge queue's batch, and what the queue and the polls of the forge have found out."""

from typing import Literal

from msgspec import Struct

from lorenz.model.delivery import Merge
from lorenz.model.time import Timer

BatchStage = Literal["checking", "checking base", "passed", "publishing"]


class BatchMember(Struct, frozen=True):
    """A submission in a batch."""

    slot: int
    commit: str
    merged: str  # The commit that puts it on the base.


class Batch(Struct, frozen=True, kw_only=True):
    """Approved submissions, merged onto the base. Until it is being published it can be dropped at no cost."""

    members: dict[str, BatchMember]  # By issue id, in order.
    merge: Merge
    hooks: str  # The digest of the hooks that check it.
    stage: BatchStage = "checking"
    failure: str = ""  # The output of its only member's failed check, kept while the base is checked.
    tries: int = 0  # Checks that came to no result.
    is_pull: bool = False  # Its only member is a pull request, so the forge merges it and `merge` is only checked.


class RedBase(Struct, frozen=True):
    """A base that fails its check by itself."""

    commit: str
    recheck: Timer


class QueueState(Struct, frozen=True, kw_only=True):
    """What the merge queue has found out. It is not stored, since losing it only causes some checks to run again."""

    suspects: tuple[str, ...] = ()  # The issues of a batch that failed.
    sound_base: str | None = None  # A base commit that has passed its check during this search.
    passed: tuple[str, ...] = ()  # Trees, each with the digest of the hooks.
    red_base: RedBase | None = None
    tried: frozenset[str | None] = frozenset()  # The commits of the last whole batch. They wait for `retry`.
    failures: int = 0
    last_host: str | None = None  # Where the last check ran. The next prefers it, for its caches.
    confirmed: frozenset[str] = frozenset()  # The issues that were read after their batch had passed.
    retry: Timer = Timer()
    end_again: Timer = Timer()  # For a check that is no longer wanted.
    move_again: Timer = Timer()  # For landed issues that the tracker would not move.


class ForgeWatch(Struct, frozen=True, kw_only=True):
    """When the forge is polled next, and how the last polls went."""

    next: Timer = Timer()
    count: int = 0
    began_at: int = 0  # When the latest poll began.
    read_from: int = 0  # When the latest good one began.
    has_mirror: bool = False
    error: str | None = None
    failures: int = 0  # In a row.

    @property
    def is_readable(self) -> bool:
        """It has been polled, and the last poll succeeded."""
        return self.count > 0 and not self.error


class ForgeRetry(Struct, frozen=True):
    """The backoff of one action on one pull request."""

    timer: Timer = Timer()
    failures: int = 0
