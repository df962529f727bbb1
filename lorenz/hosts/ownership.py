"""Which folder is an issue's. Lorenz works only in one that it owns. Every function raises WorkspaceError."""

from pathlib import PurePosixPath
from posixpath import join
from typing import Literal

from lorenz.hosts.host import Host, UnreachableError
from lorenz.hosts.issue_folder import IssueFolder, OwnerRecord, record_of_project, usual_folder
from lorenz.hosts.issue_folder import WorkspacePaths as WorkspacePaths
from lorenz.hosts.removal import make_room
from lorenz.hosts.workspace import (
    METADATA,
    PREPARING,
    WorkspaceError,
    expand_paths,
    explained,
    folders_in,
    make_root,
    make_workspace_folder,
)
from lorenz.model.time import DAY_MS, now_ms
from lorenz.model.workspaces import THROW_AWAY, FormerUse, OwnedFolder, Owner, WorkspaceLocation


def claim_workspace(
    host: Host,
    owner: Owner,
    identifier: str,
    location: WorkspaceLocation,
    earlier: WorkspaceLocation | None,
    former: FormerUse,
) -> WorkspacePaths:
    """Find the owner's folder, or make it one. `prepare_workspace` sets a new one up."""
    if location.folder is None:
        paths = _shared(host, location)
        with explained(f"prepare {paths.root}"):
            make_root(host, paths.root)
        return paths
    with explained(f"prepare {location.workspace}"):
        if earlier and _has_folder_elsewhere(host, earlier, location):
            usual, slot = usual_folder(host, earlier)
            if _find(usual, owner, former):
                return _paths(_claim(usual, owner, identifier, former), slot)
        usual, slot = usual_folder(host, location)
        return _paths(_claim(usual, owner, identifier, former), slot)


def find_workspace(host: Host, owner: Owner, location: WorkspaceLocation, former: FormerUse) -> WorkspacePaths | None:
    """Only what this owner has, and it makes nothing. The slot's own subfolder need not exist."""
    with explained(f"find {location.workspace}"):
        if location.folder is None:
            paths = _shared(host, location)
            return None if host.kind(paths.root) == "missing" else paths
        usual, slot = usual_folder(host, location)
        if not (folder := _find(usual, owner, former)):
            return None
        folder.refuse_symlinks()
        return _paths(folder, slot)


def list_owned(host: Host, root: str, project: str, keep_days: int) -> list[OwnedFolder]:
    """The folders whose record names the project, but for those restored in the last `keep_days` (0: ever)."""
    (root,) = expand_paths(host, root)
    with explained(f"list {root}"):
        names = sorted({*folders_in(host, root)} & {*folders_in(host, join(root, *METADATA))})
        records = [
            record for name in names if (record := record_of_project(host, join(root, *METADATA, name), project))
        ]
    restored_since = now_ms() - keep_days * DAY_MS if keep_days else 0
    of_issues = (record for record in records if not record.owner.issue_id.startswith(THROW_AWAY))
    return [
        OwnedFolder(record.owner, record.identifier) for record in of_issues if record.restored_at <= restored_since
    ]


def _claim(usual: IssueFolder, owner: Owner, identifier: str, former: FormerUse) -> IssueFolder:
    if found := usual.owned_by(owner):  # Every run but the first ends here, with no lock.
        return found
    make_room(usual.host, usual.root, owner.project)
    record = OwnerRecord(owner, identifier, usual.name)
    with usual.locked():
        if found := _find(usual, owner, former):  # Another slot was quicker, or it is from before owner records.
            if not found.read_record():
                found.write_record(record)
            return found
        for folder in usual.names_for(owner):
            if not folder.exists():
                _make(folder, record)
                return folder
            if not folder.read_record() and _former_owner(folder, owner, former) == "unknown":
                folder.write_record(record)
                return folder
    raise WorkspaceError(f"{folder.path} belongs to another issue. Move it out of {usual.root}.")


def _make(folder: IssueFolder, record: OwnerRecord) -> None:
    """The folder comes last. From then on the name is taken, and other slots go ahead without the lock."""
    host = folder.host
    folder.refuse_symlinks()
    if host.kind(folder.metadata) != "missing":
        folder.release()
    folder.write_record(record)
    host.write(join(folder.metadata, PREPARING), b"")
    host.unlink(folder.path)
    make_workspace_folder(host, folder.root, folder.path)


def _find(usual: IssueFolder, owner: Owner, former: FormerUse) -> IssueFolder | None:
    if found := usual.owned_by(owner):
        return found
    for folder in usual.names_for(owner) if former.ours else ():
        if folder.exists() and not folder.read_record() and _former_owner(folder, owner, former) == "this":
            return folder
    return None


def _former_owner(folder: IssueFolder, owner: Owner, former: FormerUse) -> Literal["this", "another", "unknown"]:
    """Whose a folder with no record is, going by the ledgers."""
    if owner.issue_id.startswith(THROW_AWAY):  # Its folder gets emptied, so it adopts none.
        return "another"
    real_path = folder.host.real_path(folder.path)
    if any(PurePosixPath(path).is_relative_to(real_path) for path in former.theirs):
        return "another"
    if any(PurePosixPath(path).is_relative_to(real_path) for path in former.ours):
        return "another" if owner.generation else "this"  # Only the first card can be older than records.
    return "unknown"


def _has_folder_elsewhere(host: Host, earlier: WorkspaceLocation, location: WorkspaceLocation) -> bool:
    if earlier.folder in (None, location.folder):
        return False
    try:
        host.expand(earlier.root)
    except UnreachableError:
        raise
    except OSError:
        return False  # It starts with a variable that is no longer set.
    return True


def _shared(host: Host, location: WorkspaceLocation) -> WorkspacePaths:
    root, workspace = expand_paths(host, location.root, location.workspace)
    return WorkspacePaths(root, None, workspace)


def _paths(folder: IssueFolder, slot: tuple[str, ...]) -> WorkspacePaths:
    return WorkspacePaths(folder.root, folder.path, join(folder.path, *slot))
