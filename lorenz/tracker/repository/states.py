"""The states that labels and closing stand for. Pure."""

from typing import NamedTuple

from lorenz.model.issue import StateType, state_key
from lorenz.sdk import Blocker, Issue, TrackerSettings
from lorenz.tracker.issues import clean_labels, spelt, state_type_by_name
from lorenz.tracker.repository.records import STATUS, Label, Record
from lorenz.tracker.repository.service import Service

REASONS = {"cancelled": "not_planned", "canceled": "not_planned", "duplicate": "duplicate"}
HIDDEN_BLOCKER = Blocker(identifier="an issue that this token can't see", state="Open")


class Change(NamedTuple):
    """What puts an issue in a state."""

    add: str | None  # A label's name.
    remove: tuple[Label, ...]
    close_as: str | None  # GitHub's reason for closing. None: it is not to be closed.
    reopen: bool


def change_to(state: str, record: Record, settings: TrackerSettings, keeps_reason: bool) -> Change:
    """`keeps_reason`: the service remembers why an issue was closed."""
    status = spelt(state, settings)
    closes, reason = settings.is_terminal(status), REASONS.get(state_key(status), "completed")
    # An issue that is closed already takes no new reason.
    shown = closed_state(reason if record.is_open and keeps_reason else record.state_reason, settings)
    # If closing alone gives the state there is no label, so that reopening the issue is enough to run it again.
    needs_label = not (closes and shown == status)
    kept = [old for old, name in record.statuses.items() if needs_label and state_key(name) == state_key(status)]
    return Change(
        add=f"{STATUS}{status}" if needs_label and not kept else None,
        remove=tuple(old for old in record.statuses if old not in kept),
        close_as=reason if closes else None,
        reopen=not closes and not record.is_open,
    )


def closed_state(reason: str | None, settings: TrackerSettings) -> str:
    """The state of a closed issue.

    It is terminal even if the workflow has other terminal states, or the issue would block others for ever.
    """
    names = ("Cancelled", "Canceled") if reason in ("not_planned", "duplicate") else ()
    choices = (*names, "Done", *settings.terminal_states)
    return spelt(next(filter(settings.is_terminal, choices), "Done"), settings)


def state_of(record: Record, settings: TrackerSettings) -> str:
    def progress(state: str) -> tuple[bool, bool, int, str]:
        active = settings.active_states
        return settings.is_terminal(state), state not in active, active.index(state) if state in active else 0, state

    # Of several labels, the furthest along wins: people add the next one and forget the last.
    labelled = max((spelt(state, settings) for state in record.statuses.values()), key=progress, default=None)
    if record.is_open:
        return labelled or next(iter(settings.active_states), "Open")
    # A merged pull request closes its issue and leaves `status:In Progress` on it.
    return labelled if labelled and settings.is_terminal(labelled) else closed_state(record.state_reason, settings)


def to_issue(
    record: Record, service: Service, settings: TrackerSettings, assignee: str | None, blockers: tuple[Blocker, ...]
) -> Issue:
    state, logins = state_of(record, settings), [user.login for user in record.assignees or ()]
    ours = [login for login in logins if assignee and login.lower() == assignee.lower()]
    return Issue(
        id=str(record.number),
        identifier=service.identifier(record.number),
        title=record.title,
        state=state,
        state_type=_state_type(record, state, settings),
        description=record.body or None,
        labels=clean_labels(label.name for label in record.labels),
        blockers=blockers,
        url=record.html_url,
        created_at=record.created_at,
        updated_at=record.updated_at,
        assignee_id=next(iter(ours + logins), None),
        assigned_to_worker=not assignee or bool(ours),
        issue_event_cursor=f"{record.updated_at} {record.comments}",
    )


def to_blocker(record: Record, service: Service, settings: TrackerSettings) -> Blocker:
    """A dependency blocks until it is closed, whatever its labels say."""
    state = state_of(record, settings)
    if record.is_open and settings.is_terminal(state):
        state = "Open"
    kind = _state_type(record, state, settings)
    if not record.is_issue or record.repo.lower() != settings.options["repo"].lower():
        return Blocker(None, f"{record.repo}#{record.number}", state, kind)
    return Blocker(str(record.number), service.identifier(record.number), state, kind)


def _state_type(record: Record, state: str, settings: TrackerSettings) -> StateType:
    if settings.is_terminal(state):
        return "canceled" if state_key(state) in REASONS or record.state_reason in REASONS.values() else "completed"
    # Blockers hold back only what has not started, and every new issue begins in the first active state.
    guessed = "unstarted" if state in settings.active_states[:1] else state_type_by_name(state)
    return "started" if guessed in (None, "completed", "canceled") else guessed  # It is open, whatever its label.
