"""Shorthand for the tests of ownership and removal."""

from pathlib import Path

from lorenz.hosts.ownership import claim_workspace
from lorenz.hosts.workspace import prepare_workspace
from lorenz.model.runs import THIS_MACHINE
from lorenz.model.state_paths import workspace_name
from lorenz.model.workspaces import FormerUse, Owner, WorkspaceLocation

SHOP, BLOG = Owner("shop", "1"), Owner("blog", "1")
NOBODY = FormerUse()


def location(root, identifier="ENG-1", slot=None, worker=THIS_MACHINE):
    """With no identifier, it is the shared root."""
    folder = identifier and f"{root}/{workspace_name(identifier)}"
    return WorkspaceLocation(worker, str(root), folder, (folder or str(root)) + ("" if slot is None else f"/{slot}"))


def work_in(host, root, owner, identifier="ENG-1", slot=None, *, earlier=None, former=NOBODY):
    """As a run does. It leaves a file with the project's name, and returns the workspace."""
    paths = claim_workspace(host, owner, identifier, location(root, identifier, slot), earlier, former)
    workspace = Path(prepare_workspace(host, paths.root, paths.workspace, lambda _: None))
    (workspace / owner.project).touch()
    return workspace
