"""Issues and comments as GitHub and Gitea send them. GitLab's are put into the same shape. Pure."""

from datetime import datetime
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from lorenz.sdk import TrackerError

STATUS = "status:"

T = TypeVar("T")


class User(Struct, frozen=True):
    login: str
    id: int | None = None
    type: str = "User"


class Label(Struct, frozen=True):
    name: str = ""
    id: int | None = None


class Dependencies(Struct, frozen=True):
    blocked_by: int = 0  # Those still open.
    total_blocked_by: int = 0


class Record(Struct, frozen=True):
    number: int
    title: str
    state: str  # Anything but `closed` counts as open.
    labels: tuple[Label, ...]
    comments: int
    html_url: str
    created_at: str
    updated_at: str
    repo: str  # The one that has it, which for a blocker may be another.
    id: int | None = None  # Among all of the service's issues.
    body: str | None = None
    state_reason: str | None = None
    assignees: tuple[User, ...] | None = None
    issue_dependencies_summary: Dependencies | None = None
    is_issue: bool = True  # False: it only shares the issues' numbers, as a pull request does.
    confidential: bool = False

    @property
    def is_open(self) -> bool:
        return self.state != "closed"

    @property
    def statuses(self) -> dict[Label, str]:
        """Status label -> the state that it names."""
        return {label: state for label in self.labels if (state := state_named_by(label.name))}


class NewRecord(Struct, frozen=True):
    """An issue to make. A label or a user has its id if it comes from the parent's record."""

    title: str
    body: str
    labels: tuple[Label, ...]
    assignees: tuple[User, ...]
    parent: Record | None = None


class CommentRecord(Struct, frozen=True):
    id: int
    html_url: str
    created_at: datetime
    updated_at: datetime
    user: User | None  # None: the account is gone, or the comment was imported and is not that account's own.
    body: str | None = None

    @property
    def at(self) -> int:
        return round(self.created_at.timestamp() * 1000)

    @property
    def author(self) -> str:
        return self.user.login if self.user else "ghost"  # The services' name for a deleted account.


def state_named_by(label: str) -> str | None:
    """`status::Name`, a scoped label of GitLab, counts too."""
    if not label.lower().startswith(STATUS):
        return None
    return label[len(STATUS) :].removeprefix(":").strip() or None


def convert(fields: Any, kind: type[T], what: str) -> T:
    try:
        return msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        raise TrackerError(f"{what} can't be read: {error}") from None
