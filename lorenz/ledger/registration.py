"""Recording where a project is, so that `lorenz.model.identity` knows it after a move."""

import fcntl
import os
import re
from contextlib import suppress
from pathlib import Path

import msgspec

from actors.locks import is_locked
from lorenz.ledger.files import write_private
from lorenz.model import identity
from lorenz.model.lock import guard_of
from lorenz.model.private_folders import close_home, make_private_folder, states_folder
from lorenz.model.state_paths import StatePaths

NAMED_AS = "named-as"  # In a state folder: the path with a symlink in it, by which the project was last started.


def register(workflow: Path, named: str | None = None) -> StatePaths:
    """For whoever is about to write a project's state. `workflow` is the real path of `named`. Raises OSError."""
    close_home()
    make_private_folder(states_folder())
    states = os.open(states_folder(), os.O_RDONLY)
    try:
        fcntl.flock(states, fcntl.LOCK_EX)  # Or two copies that start together could both take one key.
        paths = StatePaths(workflow)
        link = os.fsencode(named) if named and named != str(workflow) else None
        if link and not paths.state.exists():
            paths = _follow_link(link, workflow) or paths
        make_private_folder(paths.state)
        if link:
            write_private(paths.state / NAMED_AS, link)
        elif named:
            (paths.state / NAMED_AS).unlink(missing_ok=True)
        if paths.workflow.exists():  # A daemon may restart after the file that its link led to has gone.
            with suppress(OSError):  # The folder may be read-only. The project is then known by its inode.
                _write_marker(paths)
            _write_registration(paths)
    finally:
        os.close(states)
    return paths


def _follow_link(link: bytes, workflow: Path) -> StatePaths | None:
    """A deployment points its link at each new release. As a new project, that would run every issue a second time."""
    notes = sorted(states_folder().glob(f"*/{NAMED_AS}"), key=os.path.getmtime, reverse=True)
    if not (state := next((note.parent for note in notes if note.read_bytes() == link), None)):
        return None
    if (led_to := identity.read_location(state).path) == workflow:
        return None  # The link is as it was, and another folder has taken that path.
    if is_locked(guard_of(state / "lock.json")):
        return StatePaths(led_to)  # Its lock then refuses this start.
    write_private(state / identity.REGISTRATION, msgspec.json.encode(identity.locate(workflow)))
    return StatePaths(workflow)


def _write_marker(paths: StatePaths) -> None:
    marker, link = identity.marker_file(paths.workflow), paths.state / identity.MARKER_LINK
    make_private_folder(marker.parent)
    if not (ignore := marker.with_name(".gitignore")).exists():
        write_private(ignore, b"*\n")  # A clone is another project, and the lock file holds the control token.
    if (old_key := identity.read_marker(paths.workflow)) != paths.key:
        write_private(marker, f"{paths.key}\n".encode())
        _remove_copied_lock(marker.parent, old_key)
    link.unlink(missing_ok=True)
    with suppress(OSError):  # They are on different disks.
        link.hardlink_to(marker)


def _remove_copied_lock(folder: Path, key: str) -> None:
    """A copy of a running project has the original's lock file, with its address and control token."""
    lock_file = folder / f"{key}.lock.json"
    if re.fullmatch(r"[0-9a-f]{64}", key) and not is_locked(guard_of(lock_file)):
        for path in (lock_file, guard_of(lock_file)):
            path.unlink(missing_ok=True)


def _write_registration(paths: StatePaths) -> None:
    # After the marker: in a container, the first write to a folder of the image gives it a new inode.
    location = identity.locate(paths.workflow)
    if identity.read_location(paths.state) != location:
        write_private(paths.state / identity.REGISTRATION, msgspec.json.encode(location))
