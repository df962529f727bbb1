"""Finding a workflow's daemon by its lock file."""

import os
import socket
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from actors.locks import is_locked
from lorenz.model.daemon import LockRecord
from lorenz.model.state_paths import StatePaths


def guard_of(lock_file: Path) -> Path:
    """What is actually locked. The lock file itself is replaced at every heartbeat."""
    return lock_file.with_suffix("")


def read_lock(paths: StatePaths) -> LockRecord | None:
    """None unless its daemon may still be alive."""
    # The state folder's comes first: the one in a project that was moved gets no more heartbeats.
    return next(_living(reversed(paths.lock_files)), None)


def find_lock(workflow: Path) -> LockRecord | None:
    """Also that of a daemon that was started through a link which has since been pointed at another file."""
    paths = StatePaths(workflow.resolve())
    others = _living(paths.state.parent.glob(f"*/{paths.lock_files[-1].name}"))
    namesakes = (lock for lock in others if lock.named_path == os.path.abspath(workflow))
    # One with this very real path is of a project that has moved away from here.
    return read_lock(paths) or next((lock for lock in namesakes if lock.workflow_path != str(paths.workflow)), None)


def _living(lock_files: Iterable[Path]) -> Iterator[LockRecord]:
    for path in lock_files:
        # An unreadable file only hides its daemon from commands. The lock on `guard_of` still keeps a second out.
        with suppress(OSError, ValueError):
            record = msgspec.json.decode(path.read_bytes(), type=LockRecord)
            may_be_alive = is_locked(guard_of(path)) if record.guarded else _may_live(record)
            if may_be_alive:
                yield record


def _may_live(record: LockRecord) -> bool:
    if record.hostname == socket.gethostname():
        try:
            with suppress(PermissionError):
                os.kill(record.pid, 0)
        except ProcessLookupError:
            return False
    return True
