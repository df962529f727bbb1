"""Which project a workflow file belongs to. A project keeps its key when its folder moves; a copy gets another.

A project is recognised by its folder's inode, which a move on one disk keeps, or by the marker in its folder, which
a move across disks takes along. These files say so. Only `lorenz.ledger.registration` writes them.

<workflow folder>/.lorenz/daemon/<workflow name>.project   the marker: the key
~/.lorenz/state/<key>/project.json                         the Registration
~/.lorenz/state/<key>/marker                               a hard link to the marker, if both are on one disk
"""

import hashlib
import itertools
import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec import Struct

from lorenz.model.birth_time import birth_ns

REGISTRATION = "project.json"
MARKER_LINK = "marker"


class Inode(Struct, frozen=True):
    """Without its device, whose number can change at a reboot."""

    number: int
    born_ns: int | None  # A deleted folder's number is soon given to another.


class Location(Struct, frozen=True):
    """Where a workflow file is."""

    workflow: bytes = b""  # Its real path, which need not be UTF-8.
    folder: Inode | None = None  # None: there is no such folder.
    root: Inode | None = None  # Of `/`, if the folder is on that file system. Each new container has another.

    @property
    def path(self) -> Path:
        return Path(os.fsdecode(self.workflow))


@dataclass(frozen=True)
class Registration:
    """Where a project was when it was last started."""

    key: str
    location: Location


def choose_key(here: Location, marker: str, known: Sequence[Registration], still_elsewhere: Collection[str]) -> str:
    """`known` has the latest first. `still_elsewhere` has the keys of the projects that `here` is only a copy of."""
    candidates = [each for each in known if each.key not in still_elsewhere]
    matches = (
        *(each.key for each in candidates if _is_same_folder(each.location, here)),
        *(each.key for each in candidates if each.key == marker),
        *(each.key for each in candidates if _only_the_path_can_tell(each.location, here)),
    )
    taken = {each.key for each in known}
    return matches[0] if matches else next(key for key in _keys_for(here.workflow) if key not in taken)


def _is_same_folder(then: Location, now: Location) -> bool:
    if now.folder is None or then.folder != now.folder:
        return False
    return then.path.name == now.path.name if now.folder.born_ns else then.workflow == now.workflow


def _only_the_path_can_tell(then: Location, now: Location) -> bool:
    is_in_a_new_container = bool(then.root and now.root and then.root != now.root)
    return then.workflow == now.workflow and (now.folder is None or is_in_a_new_container)


def _keys_for(workflow: bytes) -> Iterator[str]:
    """The first is the hash of the path alone. A state folder of that name with no registration is taken over."""
    for attempt in itertools.count():
        yield hashlib.sha256(workflow + b"\0" * attempt).hexdigest()


def find_key(workflow: Path, states: Path) -> str:
    """It only reads. `states` holds every project's state folder."""
    here, marker, known = locate(workflow), read_marker(workflow), _registrations(states)
    originals = (each for each in known if each.key == marker or _is_same_folder(each.location, here))
    still_elsewhere = {each.key for each in originals if _is_still_elsewhere(each, here, states)}
    return choose_key(here, marker, known, still_elsewhere)


def _is_still_elsewhere(project: Registration, here: Location, states: Path) -> bool:
    old = project.location.path
    is_at_old_path = os.path.isfile(old) and not _is_same_file(old.parent, here.path.parent)
    if is_at_old_path and _is_same_folder(project.location, locate(old)):
        return True
    if _is_same_folder(project.location, here):
        return False
    # A project that was moved and not started since is at no known path, but its marker is still linked.
    link = states / project.key / MARKER_LINK
    if link.exists() and link.stat().st_nlink > 1:
        return not _is_same_file(link, marker_file(here.path))
    return is_at_old_path and read_marker(old) == project.key


def locate(workflow: Path) -> Location:
    folder = _inode(workflow.parent)
    is_on_root = folder is not None and workflow.parent.stat().st_dev == os.stat("/").st_dev
    return Location(os.fsencode(workflow), folder, _inode(Path("/")) if is_on_root else None)


def marker_file(workflow: Path) -> Path:
    return workflow.parent / ".lorenz" / "daemon" / f"{workflow.name}.project"


def read_marker(workflow: Path) -> str:
    """It counts only if it equals a known key, so a damaged one is as good as none."""
    try:
        with marker_file(workflow).open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(200).strip()
    except OSError:
        return ""


def read_location(state: Path) -> Location:
    """A project whose registration is damaged is still found by its marker."""
    try:
        return msgspec.json.decode((state / REGISTRATION).read_bytes(), type=Location)
    except (OSError, ValueError):
        return Location()


def _registrations(states: Path) -> list[Registration]:
    files = sorted(states.glob(f"*/{REGISTRATION}"), key=os.path.getmtime, reverse=True)
    return [Registration(file.parent.name, read_location(file.parent)) for file in files]


def _inode(folder: Path) -> Inode | None:
    try:
        descriptor = os.open(folder, getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY)
    except OSError:
        return None
    try:
        return Inode(os.fstat(descriptor).st_ino, birth_ns(descriptor))
    finally:
        os.close(descriptor)


def _is_same_file(one: Path, other: Path) -> bool:
    return os.path.exists(one) and os.path.exists(other) and one.samefile(other)
