"""GitHub's records as issues, and the states that labels stand for. Pure."""

import re
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct

from lorenz.model.issue import StateType, state_key
from lorenz.sdk import Blocker, Issue, TrackerError, TrackerSettings
from lorenz.tracker.issues import clean_labels, spelt, state_type_by_name

STATUS = "status:"
REASONS = {"cancelled": "not_planned", "canceled": "not_planned", "duplicate": "duplicate"}


class User(Struct, frozen=True):
    login: str
    type: str = "User"


class Label(Struct, frozen=True):
    name: str = ""


class Dependencies(Struct, frozen=True):
    blocked_by: int = 0  # Those still open.
    total_blocked_by: int = 0


class Record(Struct, frozen=True):
    number: int
    title: str
    state: str
    labels: tuple[Label | str, ...]
    comments: int
    html_url: str
    created_at: str
    updated_at: str
    body: str | None = None
    state_reason: str | None = None
    assignees: tuple[User, ...] | None = None
    issue_dependencies_summary: Dependencies | None = None

    @property
    def label_names(self) -> list[str]:
        return [label if isinstance(label, str) else label.name for label in self.labels]

    @property
    def statuses(self) -> dict[str, str]:
        """Status label -> the state that it names."""
        named = {label: label[len(STATUS) :].strip() for label in self.label_names if label.lower().startswith(STATUS)}
        return {label: state for label, state in named.items() if state}


class CommentRecord(Struct, frozen=True):
    id: int
    html_url: str
    created_at: datetime
    updated_at: datetime
    user: User | None
    body: str | None = None
    author_association: str = "NONE"

    @property
    def at(self) -> int:
        return round(self.created_at.timestamp() * 1000)

    @property
    def author(self) -> str:
        return self.user.login if self.user else "ghost"  # GitHub's name for a deleted account.

    @property
    def by_bot(self) -> bool:
        return bool(self.user and self.user.type == "Bot")

    @property
    def by_collaborator(self) -> bool:
        return self.author_association in ("OWNER", "MEMBER", "COLLABORATOR")


def issue_number(name: str) -> int | None:
    found = re.fullmatch(r"(?:GH-|#)?([1-9]\d{0,8})", name.strip(), re.ASCII | re.IGNORECASE)
    return int(found[1]) if found else None


def to_record(raw: Any) -> Record:
    try:
        return msgspec.convert(raw, Record)
    except msgspec.ValidationError as error:
        name = f"GH-{raw['number']}" if isinstance(raw, dict) and "number" in raw else "an issue"
        raise TrackerError(f"GitHub's record of {name} can't be read: {error}") from None


def to_comment(raw: Any) -> CommentRecord:
    try:
        return msgspec.convert(raw, CommentRecord)
    except msgspec.ValidationError as error:
        raise TrackerError(f"GitHub's record of a comment can't be read: {error}") from None


def closed_state(reason: str | None, settings: TrackerSettings) -> str:
    """Terminal even if the workflow has other names for its ends, or a closed issue would block for ever."""
    names = ("Cancelled", "Canceled") if reason in ("not_planned", "duplicate") else ()
    choices = (*names, "Done", *settings.terminal_states)
    return spelt(next(filter(settings.is_terminal, choices), "Done"), settings)


def state_of(record: Record, settings: TrackerSettings) -> str:
    def progress(state: str) -> tuple[bool, bool, int, str]:
        active = settings.active_states
        return settings.is_terminal(state), state not in active, active.index(state) if state in active else 0, state

    # Of several labels, the furthest along wins: people add the next one and forget the last.
    labelled = max((spelt(state, settings) for state in record.statuses.values()), key=progress, default=None)
    if record.state == "open":
        return labelled or next(iter(settings.active_states), "Open")
    # A merged pull request closes its issue and leaves `status:In Progress` on it.
    return labelled if labelled and settings.is_terminal(labelled) else closed_state(record.state_reason, settings)


def to_issue(record: Record, settings: TrackerSettings, assignee: str | None, blockers: tuple[Blocker, ...]) -> Issue:
    state, logins = state_of(record, settings), [user.login for user in record.assignees or ()]
    ours = [login for login in logins if assignee and login.lower() == assignee.lower()]
    return Issue(
        id=str(record.number),
        identifier=f"GH-{record.number}",
        title=record.title,
        state=state,
        state_type=_state_type(record, state, settings),
        description=record.body or None,
        labels=clean_labels(record.label_names),
        blockers=blockers,
        url=record.html_url,
        created_at=record.created_at,
        updated_at=record.updated_at,
        assignee_id=next(iter(ours + logins), None),
        assigned_to_worker=not assignee or bool(ours),
        issue_event_cursor=f"{record.updated_at} {record.comments}",
    )


def to_blocker(record: Record, settings: TrackerSettings) -> Blocker:
    """A dependency blocks until it is closed, whatever its labels say."""
    state, repo = state_of(record, settings), "/".join(record.html_url.split("/")[-4:-2])
    if record.state == "open" and settings.is_terminal(state):
        state = "Open"
    kind = _state_type(record, state, settings)
    if repo.lower() != settings.options["repo"].lower():
        return Blocker(None, f"{repo}#{record.number}", state, kind)
    return Blocker(str(record.number), f"GH-{record.number}", state, kind)


def _state_type(record: Record, state: str, settings: TrackerSettings) -> StateType:
    if settings.is_terminal(state):
        return "canceled" if state_key(state) in REASONS or record.state_reason in REASONS.values() else "completed"
    # Blockers hold back only what has not started, and every new issue begins in the first active state.
    return "unstarted" if state in settings.active_states[:1] else state_type_by_name(state) or "started"
