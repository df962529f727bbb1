"""Another tool's names for the workflow's states. Pure."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from lorenz.model.issue import StateType, state_key
from lorenz.tracker.issues import state_type_by_name

TODO, IN_PROGRESS, REVIEW, DONE, CANCELLED = "todo", "inprogress", "review", "done", "cancelled"
_SYNONYMS = {
    "pending": TODO,
    "doing": IN_PROGRESS,
    "inreview": REVIEW,
    "completed": DONE,
    "canceled": CANCELLED,
    "archived": CANCELLED,  # It is what kanban-md's `delete` sets.
}
_OPEN_TYPES: dict[str, StateType] = {TODO: "unstarted", IN_PROGRESS: "started"}
_CLOSED_TYPES: dict[str, StateType] = {DONE: "completed", CANCELLED: "canceled"}


@lru_cache(maxsize=256)
def meaning(status: str) -> str:
    """A key that is the same for `Todo`, `To Do` and `pending`."""
    plain = re.sub(r"[\s_-]+", "", status.lower())
    return _SYNONYMS.get(plain, plain)


def counterpart(name: str, among: Sequence[str]) -> str | None:
    """The one with that name, or else the first with that meaning."""
    same = [other for other in among if meaning(other) == meaning(name)]
    return next((other for other in same if state_key(other) == state_key(name)), same[0] if same else None)


@dataclass(frozen=True)
class Statuses:
    """A *status* is in a card's file, and a *state* is in the workflow. On Lorenz's own board they are the same."""

    columns: Sequence[str] = ()  # The other tool's statuses, in its order.
    states: Sequence[str] = ()

    def status_for(self, state: str) -> str:
        return counterpart(state, self.columns) or state

    def state_of(self, status: str) -> str:
        column = self.status_for(status)
        states = [state for state in self.states if self.columns and self.status_for(state) == column]
        return counterpart(status, states) or status

    def type_of(self, status: str) -> StateType:
        """Blockers hold back only an unstarted card."""
        if self.status_for(status) in self.unstarted:
            return "unstarted"
        types = _OPEN_TYPES | _CLOSED_TYPES if self.columns else _OPEN_TYPES
        return types.get(meaning(status)) or state_type_by_name(status) or "backlog"

    @property
    def unstarted(self) -> Sequence[str]:
        """The columns before the one for work in progress, or else the first."""
        started = counterpart(IN_PROGRESS, self.columns)
        return self.columns[: self.columns.index(started) if started else 1]
