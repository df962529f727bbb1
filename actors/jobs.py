"""A job is a process tree that outlives the daemon that started it. Its folder is how it is found again.

lock     held from before its start until the whole tree has ended; touched as a sign of life
marker   the name of the environment variable that the tree's processes carry
sessions the process sessions that it has started
stderr   what the job's own process printed
exit     written by the keeper once the tree is gone: how the job's process ended
"""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from actors import locks, reaping
from actors.channel import as_lines
from actors.tree import StartJob
from actors.wire import Message

if TYPE_CHECKING:  # A keeper does without ZeroMQ.
    from actors.link import Link

STDERR_TAIL_BYTES = 2000
KEEPER_PATIENCE_SECONDS = 5
_scanning = threading.Lock()  # Many scans at once would starve the thread that serves the caller's inbox.


@dataclass(frozen=True)
class Job:
    """A job, known by its folder. Any process can make one of these to watch or end it."""

    folder: Path

    @cached_property
    def lock(self) -> Path:
        return self.folder / "lock"

    @property
    def sessions(self) -> Path:
        return self.folder / "sessions"

    @property
    def marker(self) -> str:
        return self._read("marker")

    def start(self, link: "Link", name: str, *assignment: Message) -> None:
        """Have the supervisor start a keeper. Blocks until the job has read its assignment, or has died."""
        self.folder.mkdir(0o700)
        (self.folder / "marker").write_text(reaping.new_marker())
        lock = locks.try_lock(self.lock, patience_seconds=1)
        if lock is None:
            raise BlockingIOError(f"another process holds {self.lock}")
        # The assignment may hold secrets, so it does not go through the folder. Nor through a socket: macOS empties
        # one whose only descriptor is on its way to another process.
        theirs, ours = os.pipe()
        with suppress(ConnectionError), open(ours, "wb") as stream:
            with open(theirs, "rb"), open(lock, "rb"):
                link.tell_supervisor(StartJob(name, str(self.folder)), [lock, theirs])
            stream.write(as_lines(assignment))

    def is_live(self) -> bool:
        return locks.is_locked(self.lock)

    def wait(self) -> None:
        """Block until all of the job's processes have ended."""
        locks.wait_for(self.lock)
        self.kill()

    def beat(self) -> None:
        """Give a sign of life, by touching the lock file."""
        with suppress(OSError):  # Its watcher then ends it as silent, and says so.
            os.utime(self.lock)

    def last_beat(self) -> int:
        """Epoch milliseconds; 0 if it never had one."""
        try:
            return self.lock.stat().st_mtime_ns // 1_000_000
        except FileNotFoundError:
            return 0

    def terminate(self) -> None:
        """Ask the job to end cleanly, with a SIGTERM that its keeper passes on."""
        if keeper := self._keeper():
            with suppress(psutil.NoSuchProcess):
                keeper.terminate()

    def kill(self) -> None:
        """Kill the job's remaining processes. If its keeper has recorded an exit, there are none."""
        self._await(lambda: bool(self._read("lock")))  # A keeper that is starting has not written its pid yet.
        if self.marker and (keeper := self._keeper()):
            # The keeper goes last, since only it can tell that nothing is left.
            others = [process for process in self._find() if process.pid != keeper.pid]
            reaping.end_tree(lambda: filter(reaping.is_alive, others))
            with suppress(psutil.NoSuchProcess):
                keeper.resume()
            self._await(lambda: False)
        if self.marker and (self.is_live() or not self._read("exit")):
            reaping.end_tree(self._find)

    def record_exit(self, how: str) -> None:
        with suppress(OSError):  # Without it, whoever finds the job sweeps once more.
            (self.folder / "exit").write_text(how)

    def cause_of_death(self) -> str:
        how = self._read("exit") or "vanished with its keeper (both were killed, or the machine restarted)"
        return f"{how}\n{self._read('stderr')[-STDERR_TAIL_BYTES:]}".strip()

    def _await(self, has_happened: Callable[[], bool]) -> None:
        """Wait until that has happened, the job has ended, or KEEPER_PATIENCE_SECONDS have passed."""
        deadline = time.monotonic() + KEEPER_PATIENCE_SECONDS
        while self.is_live() and not has_happened() and time.monotonic() < deadline:
            time.sleep(0.01)

    def _find(self) -> list[psutil.Process]:
        with _scanning:
            return reaping.find_tree(
                self.marker, [holder.pid for holder in self._holders()], reaping.read_sessions(self.sessions)
            )

    def _holders(self) -> list[psutil.Process]:
        return locks.holders(self.lock) if self.is_live() else []

    def _keeper(self) -> psutil.Process | None:
        """The keeper's process. Its pid is the first one in the lock file."""
        return next((each for each in self._holders() if self._read("lock").startswith(f"{each.pid}\n")), None)

    def _read(self, name: str) -> str:
        try:
            return (self.folder / name).read_text(errors="replace")
        except FileNotFoundError:
            return ""


def jobs_in(folder: Path) -> list[Job]:
    return [Job(path) for path in sorted(folder.glob("*/"))]
