"""A last guard against two agents in one folder on this machine.

A daemon gives each slot one run, and a folder has one owner. This is for the runs that neither rule sees: those that
went on while their project was moved, and those of an older Lorenz, which knows nothing of owners.
"""

import fcntl
import hashlib
import os
from pathlib import PurePosixPath

from lorenz.hosts.workspace import LORENZ_FOLDER, WorkspaceError, explained

SLOTS = 128


def occupy(root: str, path: str) -> int | None:
    """Hold a slot's folder, or an issue's with all its slots, until this process ends or closes what is returned."""
    inner = PurePosixPath(path)
    if not inner.is_relative_to(root) or not (parts := inner.relative_to(root).parts):
        return None  # The root itself is shared on purpose.
    # One byte of one file for each slot, so that no lock file is ever left behind.
    start = int.from_bytes(hashlib.sha256(os.fsencode(parts[0])).digest()[:6]) * SLOTS
    offset, length = (int(parts[1]), 1) if parts[1:] else (0, SLOTS)
    with explained(f"lock {path}"):
        os.makedirs(folder := os.path.join(root, LORENZ_FOLDER), 0o700, exist_ok=True)
        file = os.open(os.path.join(folder, "occupancy"), os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, length, start + offset)
    except (BlockingIOError, PermissionError):
        raise WorkspaceError(
            f"workspace_in_use: a run that another Lorenz daemon started still works in {path}. Stop that daemon. "
            "If it is gone, the run ends after agent.orphan_grace_ms."
        ) from None
    except OSError as error:
        raise WorkspaceError(
            f"could not lock {path}: {error}. Set workspace.root to a folder on a file system that has locks."
        ) from None
    return file
