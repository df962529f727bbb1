"""File locks. The kernel frees one when its last holder dies, so a lock tells whether a process is alive."""

import fcntl
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import psutil


def try_lock(path: Path, patience_seconds: float = 0) -> int | None:
    """The descriptor that holds the lock, or None if another has it."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
    deadline = time.monotonic() + patience_seconds
    while True:
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return descriptor
        if time.monotonic() >= deadline:
            os.close(descriptor)
            return None
        time.sleep(0.01)


def is_locked(path: Path) -> bool:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False


def wait_for(path: Path) -> None:
    with suppress(FileNotFoundError), path.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_SH)


def sign(lock: int) -> None:
    """Append this process's pid to the lock file."""
    with suppress(OSError):  # A full disk must not stop the holder.
        os.write(lock, f"{os.getpid()}\n".encode())


def holders(path: Path) -> list["psutil.Process"]:
    """The processes that signed the lock and still have it open. A pid alone could be another program's by now."""
    import psutil  # Commands that only test a lock start sooner without it.

    found, real_path = [], os.path.realpath(path)
    for pid in path.read_text().split():
        with suppress(psutil.Error, ValueError):
            process = psutil.Process(int(pid))
            if any(file.path == real_path for file in process.open_files()):
                found.append(process)
    return found
