"""The commits that an issue's agents have submitted."""

from collections.abc import Sequence

from msgspec import Struct

from lorenz.model.conversation import Entry
from lorenz.model.task import Task


class Revision(Struct, frozen=True, kw_only=True):
    """One submission of a slot, whether or not a later one has replaced it."""

    slot: int
    commit: str
    foundation: str
    at: int
    is_current: bool = False  # It is the one that would land, or has landed.
    restacked_from: tuple[str, ...] = ()

    def has_been(self, commit: str) -> bool:
        return commit == self.commit or commit in self.restacked_from


def revisions_of(task: Task, entries: Sequence[Entry]) -> list[Revision]:
    """Oldest first. A commit that a slot submitted twice counts once."""
    recorded = {
        (entry.slot, entry.commit): Revision(slot=entry.slot, commit=entry.commit, foundation=foundation, at=entry.at)
        for entry in entries
        if entry.kind == "submission" and entry.slot is not None and entry.commit and (foundation := entry.foundation)
    }
    current = list(filter(None, (_current(task, index) for index in task.slots)))
    replaced = [
        each
        for each in recorded.values()
        if not any(latest.slot == each.slot and latest.has_been(each.commit) for latest in current)
    ]
    return sorted([*replaced, *current], key=lambda each: each.at)


def _current(task: Task, index: int) -> Revision | None:
    """From the task, which follows a restack, and has work that is older than the conversation's record."""
    submission, work = task.slot(index).submission, task.slot(index).work
    if submission is None or work is None:
        return None
    is_on_the_branch = work.commit == submission.commit
    if not (is_on_the_branch and submission.commit and work.foundation):
        return None
    return Revision(
        slot=index,
        commit=submission.commit,
        foundation=work.foundation,
        at=submission.at,
        is_current=True,
        restacked_from=submission.restacked_from,
    )
