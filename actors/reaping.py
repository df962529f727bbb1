"""Finding and ending a process tree, including what left its group or lost its parent.

A tree is marked by an environment variable with a random name, which its processes inherit. macOS hides the
environment of its own programs, so a job also notes each process session that it starts.

A process that forks and exits in a loop has a new pid by the time that a search has read the old one. Two things
catch it: a signal to its process group, which no fork can outrun, and an adopter, which the kernel tells exactly
whether it has a child left.
"""

import ctypes
import os
import re
import secrets
import signal
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from weakref import WeakValueDictionary

import psutil

PR_SET_CHILD_SUBREAPER = 36
WNOTHREAD = 0x20000000
CATCH_UP_SECONDS = 0.5  # Bounds a search on a machine that never stops starting processes.
NEWEST_PIDS = 32
QUIET_SECONDS = 0.05
CLOCK_SLACK_SECONDS = 2  # Linux counts a process's start from a boot time in whole seconds.
_libc = ctypes.CDLL(None)
_adopter: int | None = None
_session_notes: Path | None = None
_awaited: "WeakValueDictionary[int, subprocess.Popen[bytes]]" = WeakValueDictionary()


class Member(psutil.Process):
    """A process that a search has found in a tree."""

    group: int | None = None  # Its process group when it was found, if all of that group may be killed.


def new_marker() -> str:
    return f"PROCESS_TREE_{secrets.token_hex(8).upper()}"


def adopt_orphans() -> bool:
    """Have every orphan among this process's descendants come to it, whatever it did to its group and environment."""
    global _adopter
    if sys.platform == "linux" and _libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0:
        _adopter = os.getpid()
    return is_adopter()


def adopt_and_collect_orphans() -> None:
    """Adopt orphans, and reap each when it dies.

    The kernel gives orphans to the main thread, and also the children of a thread that ends. So only other threads
    may start children, and they must outlive those or call `keep_exit_status`.
    """

    def collect(*_: object) -> None:
        with suppress(ChildProcessError):
            while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT | WNOTHREAD):
                child = _awaited.get(ended.si_pid)
                if child is None or child.returncode is not None:
                    os.waitpid(ended.si_pid, os.WNOHANG)
                elif child.poll() is None:
                    return  # Another thread is collecting it just now.

    if adopt_orphans():
        signal.signal(signal.SIGCHLD, collect)


def keep_exit_status(child: "subprocess.Popen[bytes]") -> None:
    """Have this child reaped through its Popen, which would report status 0 if other code reaped it."""
    _awaited[child.pid] = child


def note_sessions_in(path: Path) -> None:
    global _session_notes
    _session_notes = path


def note_session(session: int) -> None:
    """Note that this session is the job's now. Call it when its leader has started, and when that has ended."""
    if _session_notes:
        with suppress(OSError), _session_notes.open("a") as notes:  # The marker is still there to go by.
            notes.write(f"{session} {time.time():.0f}\n")


def read_sessions(path: Path | None) -> dict[int, float]:
    """For each Unix session's id, the last time at which it was known to be the job's."""
    try:
        lines = path.read_text().splitlines() if path else []
    except OSError:
        return {}
    return {int(found[1]): int(found[2]) for line in lines if (found := re.fullmatch(r"(\d+) (\d+)", line))}


def is_adopter() -> bool:
    """Whether orphans come to this process. Linux calls that a subreaper."""
    return _adopter == os.getpid()


def _within_reach() -> Iterator[int]:
    """The pids that a tree started here can have, and then those that appeared while the caller looked at them."""
    if is_adopter() and not _has_children():
        return  # Exact, and unlike a search it costs the same however many processes the machine has.
    seen = set(psutil.pids())
    yield from [each.pid for each in psutil.Process().children(recursive=True)] if is_adopter() else sorted(seen)
    deadline = time.monotonic() + CATCH_UP_SECONDS
    while time.monotonic() < deadline:
        if not (new := set(psutil.pids()) - seen):
            return
        seen |= new
        yield from sorted(new, reverse=True)


def find_tree(marker: str, roots: Iterable[int] = (), sessions: Mapping[int, float] = {}) -> list[psutil.Process]:
    """The living processes with the marker, in `roots` or in `sessions`, and their descendants. Never the caller.

    Each session comes with a time at which it was ours. Its id is not reused while it has a member, so it still is if
    a member is that old.
    """
    members = defaultdict(list)
    living: dict[int, psutil.Process] = {}
    children = defaultdict(list)
    pending = list(roots)
    spared_groups = {os.getpgrp(), *pending}
    # Every process descends from 0 and 1. macOS lists 0, which to `getsid` and `kill` means the caller's own.
    for pid in (each for each in _within_reach() if each > 1):
        with suppress(psutil.Error, OSError, SystemError):  # On macOS, psutil's `environ` can raise the last.
            group, session = os.getpgid(pid), os.getsid(pid)
            process = Member(pid)
            process.group = None if group in spared_groups else group
            with process.oneshot():
                if process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1:
                    continue
                children[process.ppid()].append(pid)
            living[pid] = process
            if session in sessions:
                members[session].append((process.create_time(), pid))
            if marker in process.environ():
                pending.append(pid)
    for session, started in members.items():
        if min(started)[0] <= sessions[session] + CLOCK_SLACK_SECONDS:
            pending += [pid for _, pid in started]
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
    # What was found once stays a target, though the parent through which it was found may have died.
    while targets := {*find(), *filter(is_alive, asked)}:
        signalled, is_overdue = False, time.monotonic() >= deadline
        for process in targets:
            with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
                if is_overdue:
                    process.kill()
                else:
                    process.send_signal(signal.SIGCONT if process in asked else signal.SIGTERM)
                signalled = True
        asked |= targets
        if is_overdue:
            _kill_groups(asked)
        if not signalled and not ({*find()} - targets):
            break
        time.sleep(pause)
        pause = min(pause * 2, 0.2)
    _kill_groups(asked)


def _kill_groups(processes: set[psutil.Process]) -> None:
    """Kill these processes' groups, which ends the children that no search has seen."""
    for group in {each.group for each in processes if isinstance(each, Member) and each.group}:
        # A group's id is not reused while it has a member, so an unknown process under that number is not ours.
        with suppress(psutil.NoSuchProcess):
            if (leader := psutil.Process(group)) not in processes and is_alive(leader):
                continue
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, signal.SIGKILL)


def end_descendants(marker: str, grace_seconds: float) -> None:
    """For the main thread. An adopter returns only when it has no child left, or none that this user may signal."""
    if not is_adopter():
        end_tree(lambda: find_tree(marker, [os.getpid()], read_sessions(_session_notes)), grace_seconds)
        return
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # The loops below have to see every death.
    deadline = time.monotonic() + grace_seconds

    def find_during_grace() -> list[psutil.Process]:
        _collect_dead()  # Or a process that keeps forking would use up the pids.
        return _descendants() if time.monotonic() < deadline else []

    end_tree(find_during_grace, grace_seconds)
    while _has_children():
        _chase_children()
        killed = [process for process in _descendants() if _kill(process)]
        if not _collect_dead() and not killed:
            return  # No child died during the search, so it missed none. Any that are left are another user's.


def _descendants() -> list[psutil.Process]:
    """This process's living descendants."""
    return list(filter(is_alive, psutil.Process().children(recursive=True))) if _has_children() else []


def _chase_children() -> None:
    """Kill each new child at once, for as long as children keep dying."""
    last_death = time.monotonic()
    while _has_children() and time.monotonic() - last_death < QUIET_SECONDS:
        _kill_newest_children()
        if _collect_dead():
            last_death = time.monotonic()


def _kill(process: psutil.Process) -> bool:
    """False if this user may not signal it."""
    try:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    except psutil.AccessDenied:
        return False
    return True


def _has_children(pid: int | None = None) -> bool:
    """Whether this process has a child, living or dead. With a pid: whether that process is its child."""
    try:
        if sys.platform == "linux":
            os.waitid(os.P_PID if pid else os.P_ALL, pid or 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def _kill_newest_children() -> None:
    """Far quicker than a search. A dead child's group is killed too, since its own child starts out in it."""
    last = int(Path("/proc/loadavg").read_text().split()[-1])
    for pid in filter(_has_children, range(last, max(last - NEWEST_PIDS, 1), -1)):
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, signal.SIGKILL)
            if (group := os.getpgid(pid)) != os.getpgrp():
                os.killpg(group, signal.SIGKILL)


def _collect_dead() -> bool:
    """Whether any child had died."""
    collected = False
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            collected = True
    return collected


def is_alive(process: psutil.Process) -> bool:
    try:
        # A process whose first thread has ended shows as a zombie while its other threads run.
        return process.is_running() and (process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1)
    except psutil.Error:
        return False
