"""An issue, as every tracker reports it."""

from functools import lru_cache
from typing import Literal

from msgspec import Struct

StateType = Literal["backlog", "unstarted", "started", "completed", "canceled", "triage"]
CANCELLATIONS = ("cancelled", "canceled", "duplicate", "won't do", "wont do", "won't fix", "wontfix", "not planned")


class IssueRef(Struct, frozen=True):
    """Enough of an issue to name it and link to it."""

    id: str
    identifier: str
    title: str
    state: str
    url: str | None = None


class Blocker(Struct, frozen=True):
    """An issue whose work must come before another's, as far as the tracker describes it."""

    id: str | None = None
    identifier: str | None = None
    state: str | None = None
    state_type: StateType | None = None


class Issue(Struct, frozen=True, kw_only=True):
    """An item in the tracker, as it was when it was read."""

    id: str
    identifier: str
    title: str
    state: str
    state_type: StateType
    description: str | None = None
    priority: int | None = None  # 1 (urgent) to 4.
    labels: tuple[str, ...] = ()  # Trimmed and lower-cased.
    blockers: tuple[Blocker, ...] = ()
    url: str | None = None
    branch_name: str | None = None
    created_at: str | None = None  # ISO 8601.
    updated_at: str | None = None
    assignee_id: str | None = None
    assigned_to_worker: bool = True
    archived: bool = False  # Then it is not assigned to the worker, whoever has it.
    # Where its comments stand now. It changes whenever there may be a new one. None: the tracker has no feed.
    issue_event_cursor: str | None = None

    @property
    def ref(self) -> IssueRef:
        return IssueRef(self.id, self.identifier, self.title, self.state, self.url)


class NewIssue(Struct, frozen=True, kw_only=True):
    """A part that an agent has split off its issue."""

    title: str
    body: str  # Markdown.
    parent: Issue
    blockers: tuple[str, ...] = ()  # The `Issue.id` of each part that must come first.


class Listing(Struct, frozen=True):
    """A tracker's answer. An id that was asked for and is in neither field is gone."""

    issues: tuple[Issue, ...] = ()
    unreadable: dict[str, str] = {}  # Issue id -> what is wrong with it.
    error: str | None = None  # Part of the tracker could not be listed: the cause and the fix. The rest is here.
    skipped: dict[str, str] = {}  # What is no issue but may be meant as one -> the cause and the fix. Logged once.


class Comment(Struct, frozen=True):
    """A comment on an issue, or another message from a person."""

    at: int  # Epoch milliseconds.
    author: str
    text: str


class NewComments(Struct, frozen=True):
    """The comments that an issue has gained since a cursor."""

    comments: tuple[Comment, ...]  # Oldest first.
    cursor: str  # Asked from here, the tracker gives none of these again.


@lru_cache(maxsize=256)  # The gates ask about each candidate ten times.
def state_key(state: str) -> str:
    """State names compare trimmed and lower-cased."""
    return state.strip().lower()


def is_cancellation(state: str) -> bool:
    return state_key(state) in CANCELLATIONS
