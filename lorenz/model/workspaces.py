"""Whose a workspace is, where it is, and what of its work is kept in git."""

import posixpath

from msgspec import Struct

from lorenz.model.runs import Worker


class Owner(Struct, frozen=True):
    """The one issue of one project that a folder or a branch belongs to."""

    project: str
    issue_id: str
    generation: int = 0  # Counts the different cards that have had this id.


class WorkspaceLocation(Struct, frozen=True):
    """A workspace by its usual name. The folder itself has a suffix if another owner had that name first."""

    worker: Worker
    root: str
    folder: str | None  # The issue's, to remove when it is finished. None: runs share the root.
    workspace: str  # The slot's.


THROW_AWAY = "lorenz:"  # How the `issue_id` of a throw-away checkout's owner starts. It belongs to no issue.


def throw_away_owner(project: str, location: WorkspaceLocation) -> Owner:
    return Owner(project, f"{THROW_AWAY}{posixpath.basename(location.workspace)}")


class FormerUse(Struct, frozen=True):
    """What the ledgers on the daemon's machine say of an issue's folders. It settles those that name no owner."""

    ours: tuple[str, ...] = ()  # Real paths of workspaces on the job's host in which this project ran the issue.
    theirs: tuple[str, ...] = ()  # Those in which another project ran last.


class OwnedFolder(Struct, frozen=True):
    """An issue's folder that was found on a host."""

    owner: Owner
    identifier: str


class FinishedBlocker(Struct, frozen=True):
    """A finished blocker, whose work a workspace must have."""

    issue_id: str
    identifier: str


class Change(Struct, frozen=True):
    """A commit that a slot has submitted."""

    owner: Owner
    identifier: str
    slot: int
    commit: str


class CheckoutSpec(Struct, frozen=True, kw_only=True):
    """All that git needs to know about one slot's workspace."""

    owner: Owner
    identifier: str
    slot: int
    ensemble_size: int
    source: str  # `workspace.repo`, with its credentials: a URL, or a path on the daemon's machine.
    base: str | None = None
    copy: tuple[str, ...] = ()
    blockers: tuple[FinishedBlocker, ...] = ()  # Those whose work the workspace must have. None was cancelled.
    stack: tuple[Change, ...] = ()  # The open blockers' work, which the slot builds on. Each follows its own blockers.
    shown: tuple[Change, ...] = ()  # For a throw-away checkout, which is at the first of these and sends nothing home.
    follows_forge: bool = False  # The source's branches are read from the mirror of the forge's.
    pushed: str | None = None  # What its pull request has of the slot's work.
    incoming: str | None = None  # What a person has pushed there, and the work lacks.
    run_number: int = 0  # Of the run whose work this is. What an earlier run delivers late replaces nothing.
    state_folder: str  # The project's, on the daemon's machine. The home repository is in it.
    ledger: str


class KeptWork(Struct, frozen=True, kw_only=True):
    """Where a slot's work is, once it has come home."""

    slot: int
    repository: str  # Has the branch: `workspace.repo` if that is a path, else the home repository.
    branch: str | None = None  # None: the slot has changed nothing, so there is no branch.
    commit: str | None = None  # What Lorenz last put on the branch.
    foundation: str | None = None  # That commit's.
    files: int = 0  # The size of that commit's change, without the base's and the blockers'.
    added: int = 0
    removed: int = 0
    has_uncommitted: bool = False  # The slot's work goes beyond its commits.
    head: str | None = None  # The slot's latest commit, handed off or not.
    saved: tuple[str, ...] = ()  # Refs under `refs/lorenz/saved/`.
    note: str = ""  # All this as a sentence or two, with anything that a person must do.
