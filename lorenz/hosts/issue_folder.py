"""An issue's folder under a root: the names it may have, the record that says whose it is, and the lock on both.

    <root>/<name>/                           the folder
    <root>/.lorenz/workspaces/<name>/owner   the record, beside the folder's other metadata
    <root>/.lorenz/removed/<name>.<token>/   the metadata of a removed folder, with the folder in it as `folder`
    <root>/.lorenz/locks/<usual name>/       there while someone takes or gives up one of the issue's names

A record reserves a name only while its folder exists. The methods here raise OSError, for callers to explain.
"""

import hashlib
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from posixpath import join
from typing import NamedTuple

import msgspec

from lorenz.hosts.host import Host
from lorenz.hosts.workspace import (
    LORENZ_FOLDER,
    METADATA,
    WorkspaceError,
    expand_paths,
    inner_segments,
    make_root,
    safe_segments,
)
from lorenz.model.workspaces import Owner, WorkspaceLocation

REMOVED = (LORENZ_FOLDER, "removed")
LOCKS = (LORENZ_FOLDER, "locks")
OWNER = "owner"
MOVED_FOLDER = "folder"
ABANDONED_LOCK_SECONDS = 30  # It is held for a dozen calls to the host.


class WorkspacePaths(NamedTuple):
    """Where a workspace is on its host: the root, the issue's folder (None if the root is shared) and the slot's."""

    root: str
    folder: str | None
    workspace: str


class OwnerRecord(msgspec.Struct, frozen=True, omit_defaults=True):
    """Whose a folder is, and when it was last removed or restored."""

    owner: Owner
    identifier: str
    usual_name: str
    removed_at: int = 0
    restored_at: int = 0


class DamagedRecordError(WorkspaceError):
    """A folder's owner record cannot be read."""


@dataclass(frozen=True)
class IssueFolder:
    """One name under a root, whether or not a folder has it."""

    host: Host
    root: str
    name: str

    @property
    def path(self) -> str:
        return join(self.root, self.name)

    @property
    def metadata(self) -> str:
        return join(self.root, *METADATA, self.name)

    def exists(self) -> bool:
        return self.host.kind(self.path) == "folder"

    def read_record(self) -> OwnerRecord | None:
        return read_record(self.host, self.metadata)

    def write_record(self, record: OwnerRecord) -> None:
        self.host.make_folders(self.metadata)
        self.host.write(join(self.metadata, OWNER), msgspec.json.encode(record))

    def refuse_symlinks(self) -> None:
        safe_segments(self.host, self.root, self.path, "")

    def names_for(self, owner: Owner) -> list["IssueFolder"]:
        """This usual name, then those that the owner falls back on. Nobody else can have the last."""
        with_project = f"{self.name}-{short_hash(owner.project)}"
        with_issue = f"{with_project}-{short_hash(f'{owner.issue_id}/{owner.generation}')}"
        return [self, *(IssueFolder(self.host, self.root, name) for name in (with_project, with_issue))]

    def owned_by(self, owner: Owner) -> "IssueFolder | None":
        """The folder that has the owner's record, under this usual name or another."""
        for folder in self.names_for(owner):
            record = folder.read_record() if folder.exists() else None
            if record and record.owner == owner:
                return folder
        return None

    def release(self) -> None:
        """Under the lock, once the folder is gone: take its metadata away. This also completes a removal."""
        host = self.host
        if host.kind(join(self.metadata, MOVED_FOLDER)) == "folder":
            host.make_folders(join(self.root, *REMOVED))
            host.rename(self.metadata, join(self.root, *REMOVED, f"{self.name}.{secrets.token_hex(4)}"))
        else:
            host.remove(self.metadata)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """For a usual name, and so for all the names that follow from it.

        The lock is a folder, since `mkdir` is atomic on every host. One that its holder has abandoned is taken over
        by making a folder inside it, so that again only one of those who wait succeeds.
        """
        host, lock = self.host, join(self.root, *LOCKS, self.name)
        self.refuse_symlinks()
        make_root(host, self.root)
        host.make_folders(join(self.root, *LOCKS))
        began = time.monotonic()
        while not host.make_new_folder(lock):
            takeovers = int((time.monotonic() - began) / ABANDONED_LOCK_SECONDS)
            if any(host.make_new_folder(join(lock, *["taken"] * depth)) for depth in range(1, takeovers + 1)):
                break
            if takeovers:
                host.make_folders(join(self.root, *LOCKS))  # In case a person has deleted it.
            time.sleep(0.02)
        try:
            yield
        finally:
            host.rename(lock, released := f"{lock}.{secrets.token_hex(4)}")  # In one step, with what is inside.
            host.remove(released)


def read_record(host: Host, metadata: str) -> OwnerRecord | None:
    path = join(metadata, OWNER)
    try:
        return msgspec.json.decode(host.read(path), type=OwnerRecord)
    except FileNotFoundError:
        return None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise DamagedRecordError(
            f"{path} is damaged ({error}), so the folder's owner is unknown. Delete that file, and the folder goes to "
            "the project that ran in it last."
        ) from None


def record_of_project(host: Host, metadata: str, project: str) -> OwnerRecord | None:
    """The folder's record, if it is this project's. A damaged one is passed over, until a run needs its folder."""
    try:
        record = read_record(host, metadata)
    except DamagedRecordError:
        return None
    return record if record and record.owner.project == project else None


def usual_folder(host: Host, location: WorkspaceLocation) -> tuple[IssueFolder, tuple[str, ...]]:
    """For a location that is not the shared root. With it come the steps from the folder down to the workspace."""
    root, workspace = expand_paths(host, location.root, location.workspace)
    return folder_of(host, root, workspace)


def folder_of(host: Host, root: str, workspace: str) -> tuple[IssueFolder, tuple[str, ...]]:
    name, *slot = inner_segments(root, workspace, "the workspace root is no issue's folder")
    return IssueFolder(host, root, name), tuple(slot)


def short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]
