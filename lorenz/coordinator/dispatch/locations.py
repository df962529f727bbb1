"""Where a slot's workspace goes."""

import posixpath

from lorenz.model.runs import Worker
from lorenz.model.settings import Workflow
from lorenz.model.state_paths import workspace_name
from lorenz.model.task import Slot
from lorenz.model.workspaces import WorkspaceLocation


def root_on(worker: Worker, workflow: Workflow) -> str:
    return (worker.host and workflow.workspace.remote_root) or workflow.workspace.root


def location_for(workflow: Workflow, identifier: str, worker: Worker, slot: int | None = None) -> WorkspaceLocation:
    root = root_on(worker, workflow)
    if workflow.workspace.isolation == "none":
        return WorkspaceLocation(worker, root, None, root)
    folder = posixpath.join(root, workspace_name(identifier))
    return WorkspaceLocation(worker, root, folder, folder if slot is None else posixpath.join(folder, str(slot)))


def goes_on_in_subfolder(slot: Slot) -> bool:
    """Whether the slot stays in its numbered subfolder, as it does when its ensemble shrinks to one."""
    location = slot.location
    return bool(slot.conversation and location and location.folder not in (None, location.workspace))


def earlier_locations(slot: Slot, now_at: WorkspaceLocation, is_disposable: bool) -> tuple[WorkspaceLocation, ...]:
    visited = (*slot.earlier_locations, slot.location) if slot.location else ()
    elsewhere = (each for each in visited if (each.worker.host, each.folder) != (now_at.worker.host, now_at.folder))
    # A disposable worker takes its workspaces along when it goes.
    return tuple(each for each in elsewhere if each.folder and not (is_disposable and each.worker.host))
