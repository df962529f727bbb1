"""Finding and ending a process tree, including what left its group or lost its parent.

A tree is marked by an environment variable with a random name, which its processes inherit.
"""

import ctypes
import os
import secrets
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress

import psutil

PR_SET_CHILD_SUBREAPER = 36
WNOTHREAD = 0x20000000
_libc = ctypes.CDLL(None)
_adopter: int | None = None


def new_marker() -> str:
    return f"PROCESS_TREE_{secrets.token_hex(8).upper()}"


def adopt_orphans() -> bool:
    """Have every orphan among this process's descendants come to it, whatever it did to its group and environment."""
    global _adopter
    if sys.platform == "linux" and _libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0:
        _adopter = os.getpid()
    return _adopter == os.getpid()


def adopt_and_collect_orphans() -> None:
    """The kernel gives them to the main thread. So only other threads may start children, and must outlive them."""

    def collect(*_: object) -> None:
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG | WNOTHREAD)[0]:
                pass

    if adopt_orphans():
        signal.signal(signal.SIGCHLD, collect)


def _may_have_descendants() -> bool:
    """Exact for an adopter, and unlike a search it costs the same however many processes the machine has."""
    try:
        if sys.platform == "linux" and _adopter == os.getpid():
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def _within_reach() -> list[int]:
    """The pids that a tree started here can have."""
    if _adopter != os.getpid():
        return psutil.pids()
    return [each.pid for each in psutil.Process().children(recursive=True)] if _may_have_descendants() else []


def find_tree(marker: str, roots: Iterable[int] = (), session: int | None = None) -> list[psutil.Process]:
    """The living processes with the marker, in `roots` or in `session`, and their descendants. Never the caller."""
    living: dict[int, psutil.Process] = {}
    children = defaultdict(list)
    pending = list(roots)
    for pid in _within_reach():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            with process.oneshot():
                if process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1:
                    continue
                children[process.ppid()].append(pid)
            living[pid] = process
            if os.getsid(pid) == session or marker in process.environ():
                pending.append(pid)
    found: set[int] = set()
    while pending:
        if (pid := pending.pop()) not in found:
            found.add(pid)
            pending += children[pid]
    return [living[pid] for pid in found if pid in living and pid != os.getpid()]


def end_tree(find: Callable[[], Iterable[psutil.Process]], grace_seconds: float = 0) -> None:
    """SIGTERM, then SIGKILL after the grace, until `find` finds nothing that this user may signal."""
    deadline = time.monotonic() + grace_seconds
    asked: set[psutil.Process] = set()
    pause = 0.01
    # What was found once stays a target, though it may since have lost the parent that gave it away.
    while targets := {*find(), *filter(_is_alive, asked)}:
        signalled = False
        for process in targets:
            with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
                if time.monotonic() >= deadline:
                    process.kill()
                else:
                    process.send_signal(signal.SIGCONT if process in asked else signal.SIGTERM)
                signalled = True
        if not signalled and not ({*find()} - targets):
            return
        asked |= targets
        time.sleep(pause)
        pause = min(pause * 2, 0.2)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
