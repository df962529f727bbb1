"""Answering questions about a machine's workspaces. These block, need no daemon, and put errors in the answer."""

from contextlib import closing

from lorenz.hosts.open import open_host
from lorenz.hosts.ownership import list_owned
from lorenz.hosts.removal import purge, restore
from lorenz.hosts.workspace import WorkspaceError
from lorenz.model.messages import ListWorkspaces, RestoreWorkspace, WorkspaceRestored, Workspaces
from lorenz.model.workspaces import OwnedFolder


def list_workspaces(request: ListWorkspaces) -> Workspaces:
    """The answer has both folders and an error when only the deleting of removed ones failed."""
    found: tuple[OwnedFolder, ...] = ()
    with closing(open_host(request.worker, request.workers)) as host:
        try:
            found = tuple(list_owned(host, request.root, request.project, request.keep_days))
            purge(host, request.root, request.project, request.keep_days)
        except WorkspaceError as error:
            return Workspaces(request.id, found, str(error))
    return Workspaces(request.id, found)


def restore_workspace(request: RestoreWorkspace) -> WorkspaceRestored:
    with closing(open_host(request.location.worker, request.workers)) as host:
        try:
            return WorkspaceRestored(request.id, restore(host, request.owner, request.identifier, request.location))
        except WorkspaceError as error:
            return WorkspaceRestored(request.id, error=str(error))
