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
    """An issue whose work must come before another's. Any field may be unknown."""

    id: str | None = None
    identifier: str | None = None
    state: str | None = None
    state_type: StateType | None = None


class Issue(Struct, frozen=True, kw_only=True):
    """An item in the tracker, as it was when it was read.

    Attributes:
        id: The tracker's permanent name for it.
        identifier: The name that people use, such as ENG-7. It may be the same as `id`.
        state: The name of its state, as the workflow's lists of states have it.
        state_type: The kind of that state.
        priority: From 1 (urgent) to 4.
        labels: Trimmed and in lower case.
        created_at: In ISO 8601, as `updated_at` is.
        assigned_to_worker: False if the workflow's `assignee` rules it out.
        archived: An archived issue counts as not assigned to the worker, whoever has it.
        issue_event_cursor: Any text that changes whenever the issue may have a new comment, so that Lorenz calls
            `TrackerClient.new_comments`. It is None if the tracker gives no comments.
    """

    id: str
    identifier: str
    title: str
    state: str
    state_type: StateType
    description: str | None = None
    priority: int | None = None
    labels: tuple[str, ...] = ()
    blockers: tuple[Blocker, ...] = ()
    url: str | None = None
    branch_name: str | None = None
    created_at: str | None = None
    updated_at: str | None = None
    assignee_id: str | None = None
    assigned_to_worker: bool = True
    archived: bool = False
    issue_event_cursor: str | None = None

    @property
    def ref(self) -> IssueRef:
        return IssueRef(self.id, self.identifier, self.title, self.state, self.url)


class NewIssue(Struct, frozen=True, kw_only=True):
    """A part that an agent has split off its issue.

    Attributes:
        body: Markdown.
        blockers: The `Issue.id` of each part that must come first.
    """

    title: str
    body: str
    parent: Issue
    blockers: tuple[str, ...] = ()


class Listing(Struct, frozen=True):
    """A tracker's answer. An issue that was asked for, and is neither in `issues` nor `unreadable`, is gone.

    Attributes:
        unreadable: For the id of each issue that exists but can't be read, what is wrong with it.
        error: If a part of the tracker could not be listed, the cause and the fix. No issue then counts as gone.
        skipped: For each item that is no issue but may be meant as one, the cause and the fix. Lorenz logs it once.
    """

    issues: tuple[Issue, ...] = ()
    unreadable: dict[str, str] = {}
    error: str | None = None
    skipped: dict[str, str] = {}


class Comment(Struct, frozen=True):
    """A comment on an issue, or another message from a person. `at` is its time, in milliseconds since 1970."""

    at: int
    author: str
    text: str


class NewComments(Struct, frozen=True):
    """Comments, oldest first, and a cursor from which the tracker gives none of them again."""

    comments: tuple[Comment, ...]
    cursor: str


@lru_cache(maxsize=256)  # The gates ask about each candidate ten times.
def state_key(state: str) -> str:
    """State names compare trimmed and lower-cased."""
    return state.strip().lower()


def is_cancellation(state: str) -> bool:
    return state_key(state) in CANCELLATIONS
