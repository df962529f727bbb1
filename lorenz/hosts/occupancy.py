"""A last guard against two agents in one folder on this machine.

Claims settle that within one daemon. This is for two: workflows that share a root, or a workflow that was moved
while its runs went on.
"""

import fcntl
import hashlib
import os
from pathlib import PurePosixPath

from lorenz.hosts.workspace import NOTES, WorkspaceError

SLOTS = 128


def occupy(root: str, path: str) -> None:
    """Hold a slot's folder, or an issue's with all its slots, until this process ends."""
    inner = PurePosixPath(path)
    if not inner.is_relative_to(root) or not (parts := inner.relative_to(root).parts):
        return  # The root itself is shared on purpose.
    # One byte of one file for each slot, so that no lock file is ever left behind.
    start = int.from_bytes(hashlib.sha256(os.fsencode(parts[0])).digest()[:6]) * SLOTS
    offset, length = (int(parts[1]), 1) if parts[1:] else (0, SLOTS)
    try:
        os.makedirs(folder := os.path.join(root, NOTES[0]), exist_ok=True)
        file = os.open(os.path.join(folder, "occupancy"), os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    except OSError:
        return  # What comes next fails too, and says more.
    try:
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, length, start + offset)
    except (BlockingIOError, PermissionError):
        raise WorkspaceError(
            f"workspace_in_use: a run of another Lorenz daemon works in {path}. Give each workflow its own "
            "workspace.root. If this workflow was moved, its old runs end after agent.orphan_grace_ms."
        ) from None
    except OSError:
        return  # This file system has no locks.
