"""What `lorenz attach` needs to know about a slot."""

from pathlib import Path

from msgspec import Struct

from lorenz.ledger.history import Filter, open_history
from lorenz.model.daemon import Boot
from lorenz.model.snapshot import Snapshot
from lorenz.model.task import Task
from lorenz.model.workspaces import Owner, WorkspaceLocation

RUNS_SEARCHED = 200


class NoWorkspace(Exception):
    pass


class Attachment(Struct, frozen=True, kw_only=True):
    identifier: str
    state: str
    slot: int
    ensemble_size: int
    host: str  # Empty: the daemon's machine.
    workspace: str
    agent: str
    conversation: str | None
    free: bool  # The issue has no run, and none is being wrapped up.
    submitted: tuple[str, ...] | None  # The commits that its submission is and has been. None: it has made none.
    owner: Owner
    locations: tuple[WorkspaceLocation, ...]  # Where a run would look for the workspace, in that order.
    credential_env: tuple[str, ...]  # The names of the variables that the daemon keeps from agents.


def attachment_view(ledger: Path, task: Task, asked: int | None, snapshot: Snapshot, boot: Boot) -> Attachment:
    """Raises NoWorkspace and LedgerError."""
    index = _slot_meant(task, asked)
    slot, issue = task.slot(index), task.issue
    assert slot.location
    with open_history(ledger, snapshot.running, Filter(issue=issue.id)) as history:
        paths = [run.progress.workspace_path for run in history.newest(RUNS_SEARCHED) if run.slot == index]
    has_run = any(run.issue_id == issue.id for run in snapshot.running)
    host, submission = slot.location.worker.host, slot.submission
    return Attachment(
        identifier=issue.identifier,
        state=issue.state,
        slot=index,
        ensemble_size=task.size,
        host=host,
        workspace=next(filter(None, paths), slot.location.workspace),
        agent=slot.agent_kind,
        conversation=slot.conversation,
        free=not has_run and task.phase != "working",
        submitted=tuple(filter(None, (submission.commit, *submission.restacked_from))) if submission else None,
        owner=Owner(boot.paths.key, issue.id, task.generation),
        locations=tuple(filter(None, (slot.earlier_location_on(host), slot.location))),
        credential_env=boot.workflow.credential_env,
    )


def _slot_meant(task: Task, asked: int | None) -> int:
    name, used = task.issue.identifier, sorted(index for index, it in task.slots.items() if it.location and index >= 0)
    if not task.is_open:
        raise NoWorkspace(f"{name} is finished. `lorenz restore {name}` brings its workspace back.")
    if not used:
        raise NoWorkspace(f"No agent has worked on {name} yet, so it has no workspace.")
    known = ", ".join(map(str, used))
    if asked is not None and asked not in used:
        raise NoWorkspace(f"{name} has no slot {asked}. It has: {known}.")
    if (index := next((each for each in (asked, task.choice) if each in used), None)) is not None:
        return index
    if used[1:]:
        raise NoWorkspace(f"{name} is an ensemble. Choose one of its slots with --slot: {known}.")
    return used[0]
