"""Removing an issue's folder so that it can be restored, and deleting it later. All raise WorkspaceError.

A removal is two renames: the folder goes into its metadata, and that goes under `removed/`. Restoring reverses them.
Whoever finds the folder in its metadata completes the removal, so a kill at any point loses nothing.
"""

import secrets
from contextlib import suppress
from posixpath import basename, join
from typing import NamedTuple

from msgspec.structs import replace

from lorenz.hosts.host import Host, UnreachableError
from lorenz.hosts.issue_folder import (
    MOVED_FOLDER,
    REMOVED,
    IssueFolder,
    OwnerRecord,
    WorkspacePaths,
    folder_of,
    record_of_project,
    short_hash,
    usual_folder,
)
from lorenz.hosts.workspace import METADATA, WorkspaceError, expand_paths, explained, folders_in
from lorenz.hosts.worktrees import relink_worktrees, save_worktrees
from lorenz.model.time import DAY_MS, now_ms
from lorenz.model.workspaces import Owner, WorkspaceLocation

# A disk is nearly full when less than both of these is free.
LOW_SHARE = 0.05
LOW_BYTES = 5 << 30


class Removed(NamedTuple):
    """An issue's folder that was removed, and can still be restored."""

    path: str  # Of the metadata, which holds the folder.
    record: OwnerRecord

    @property
    def name(self) -> str:
        """The one that the folder had."""
        return basename(self.path).rpartition(".")[0]


def move_aside(host: Host, paths: WorkspacePaths, owner: Owner) -> None:
    """Remove the folder that `find_workspace` gave. If the name has gone to another owner since, nothing happens."""
    if paths.folder is None:
        raise WorkspaceError(f"refusing to remove workspace root: {paths.root}")
    with explained(f"remove {paths.folder}"):
        folder, _ = folder_of(host, paths.root, paths.folder)
        folder.refuse_symlinks()
        make_room(host, paths.root, owner.project)
        record = folder.read_record() or OwnerRecord(owner, folder.name, folder.name)
        if record.owner == owner and folder.exists():
            save_worktrees(folder)
            _move(folder, record)
    # Not `purge`, which reads every removed folder's record. That is left for the hourly sweep.
    with suppress(UnreachableError):  # The removal is done.
        make_room(host, paths.root, owner.project)


def restore(host: Host, owner: Owner, identifier: str, location: WorkspaceLocation) -> str | None:
    """Bring back the owner's latest removed folder. Returns its path, also to a repeat, or None if there is none."""
    if location.folder is None:
        return None
    with explained(f"restore {location.folder}"):
        usual, _ = usual_folder(host, location)
        _release_orphaned_metadata(host, usual.root, owner.project)
        if not (usual.owned_by(owner) or _latest(usual, owner)):
            return None
        with usual.locked():
            folder = _bring_back(usual, owner, identifier)
        if folder is None:
            return None
        relink_worktrees(folder)
        return folder.path


def purge(host: Host, root: str, project: str, keep_days: int) -> None:
    """Delete the project's removed folders after `keep_days` (0: never), or oldest first on a disk nearly full."""
    (root,) = expand_paths(host, root)
    with explained(f"delete the removed workspaces in {root}"):
        _delete_due(host, root, project, keep_days)
        _release_orphaned_metadata(host, root, project)  # Second, since its lock needs room on the disk.


def make_room(host: Host, root: str, project: str) -> None:
    """Delete removed folders if the disk is nearly full. It raises only if the host is out of reach."""
    try:
        if host.kind(join(root, *REMOVED)) == "folder" and _is_nearly_full(host, root):
            _delete_due(host, root, project, 0)
    except UnreachableError:
        raise
    except OSError:
        return  # The caller may have room enough. The hourly purge reports what can't be deleted.


def _move(folder: IssueFolder, record: OwnerRecord) -> None:
    with IssueFolder(folder.host, folder.root, record.usual_name).locked():
        if folder.exists() and (folder.read_record() or record).owner == record.owner:
            folder.write_record(replace(record, removed_at=now_ms(), restored_at=0))
            folder.host.rename(folder.path, join(folder.metadata, MOVED_FOLDER))
            folder.release()


def _bring_back(usual: IssueFolder, owner: Owner, identifier: str) -> IssueFolder | None:
    host, present = usual.host, usual.owned_by(owner)
    record = present.read_record() if present else None
    if record and record.restored_at:
        return present  # The request is a repeat.
    if not (removed := _latest(usual, owner)):
        return None
    kept = join(removed.path, MOVED_FOLDER)
    if present:
        raise WorkspaceError(
            f"{identifier} has a newer workspace, {present.path}, which restoring would replace. Move that one away "
            f"and restore again, or copy what you need from {kept}."
        )
    # Its own name first, since files inside may hold its path.
    names = sorted(usual.names_for(owner), key=lambda folder: folder.name != removed.name)
    if not (folder := next((each for each in names if host.kind(each.path) == "missing"), None)):
        raise WorkspaceError(f"{names[0].path} is in the way. Move it and restore again, or copy from {kept}.")
    folder.release()
    host.make_folders(join(folder.root, *METADATA))
    host.rename(removed.path, folder.metadata)
    folder.write_record(replace(removed.record, identifier=identifier, restored_at=now_ms()))
    host.rename(join(folder.metadata, MOVED_FOLDER), folder.path)
    return folder


def _latest(usual: IssueFolder, owner: Owner) -> Removed | None:
    removed = _removed(usual.host, usual.root, owner.project, usual.name)
    return next((each for each in reversed(removed) if each.record.owner == owner), None)


def _removed(host: Host, root: str, project: str, prefix: str = "") -> list[Removed]:
    """Oldest first."""
    store = join(root, *REMOVED)
    paths = [join(store, name) for name in folders_in(host, store) if name.startswith(prefix) and name[0] != "."]
    found = [Removed(path, record) for path in paths if (record := record_of_project(host, path, project))]
    return sorted(found, key=lambda removed: removed.record.removed_at)


def _delete_due(host: Host, root: str, project: str, keep_days: int) -> None:
    """One that can't be deleted holds up no other. Its error is raised at the end."""
    store, deleting = join(root, *REMOVED), f".deleting-{short_hash(project)}-"
    failures: list[OSError] = []

    def delete(path: str) -> None:
        try:
            # First out of the way, so that half a folder is never restored, and is known as ours without its record.
            host.rename(path, doomed := join(store, deleting + secrets.token_hex(4)))
            host.remove(doomed)
        except UnreachableError:
            raise
        except OSError as error:
            if "folder" in (host.kind(path), host.kind(doomed)):  # Otherwise another job was quicker.
                failures.append(error)

    for name in folders_in(host, store):
        if name.startswith(deleting):
            delete(join(store, name))
    for removed in _removed(host, root, project):
        has_expired = keep_days and removed.record.removed_at <= now_ms() - keep_days * DAY_MS
        if not (has_expired or _is_nearly_full(host, root)):
            break
        delete(removed.path)
    if failures:
        raise failures[0]


def _release_orphaned_metadata(host: Host, root: str, project: str) -> None:
    """Clear away the metadata of a removal that was cut short, or of a folder that a person deleted."""
    for name in sorted({*folders_in(host, join(root, *METADATA))} - {*folders_in(host, root)}):
        folder = IssueFolder(host, root, name)
        if record := record_of_project(host, folder.metadata, project):
            with IssueFolder(host, root, record.usual_name).locked():
                if not folder.exists():
                    folder.release()


def _is_nearly_full(host: Host, root: str) -> bool:
    space = host.disk_space(root)
    return space.free < min(space.total * LOW_SHARE, LOW_BYTES)
