"""The jobs other than runs. Each is stored until the Dispatcher has seen it end. The class's name is its stored tag."""

from msgspec import Struct

from lorenz.model.issue import Issue
from lorenz.model.time import Timer
from lorenz.model.workspaces import Owner, WorkspaceLocation


class WorkspaceJob(Struct, frozen=True, kw_only=True, tag=True):
    """A job in an issue's workspace. It is tried again if its host cannot be reached."""

    issue: Issue
    owner: Owner
    location: WorkspaceLocation
    tries: int = 0  # Earlier tries that were cut off.
    retry: Timer | None = None  # While it waits for its host to come back.


class WrapUp(WorkspaceJob, frozen=True, kw_only=True):
    """What a run left undone at its end."""

    earlier: WorkspaceLocation | None = None
    slot: int
    size: int
    run_number: int
    after_run: bool
    submitted: str | None = None


class Removal(WorkspaceJob, frozen=True, kw_only=True):
    """Removes an issue's folder on one host."""


class Notification(Struct, frozen=True, kw_only=True, tag=True):
    """Runs `hooks.notify` for one event."""

    issue: Issue
    owner: Owner
    event: str  # JSON.


class MergeCheck(Struct, frozen=True, kw_only=True, tag=True):
    """`hooks.verify` on a batch, or on the base alone. It is traced under one of the batch's issues."""

    issue: Issue
    owner: Owner
    location: WorkspaceLocation
    slot: int
    commit: str


Job = WrapUp | Removal | Notification | MergeCheck
