"""A machine behind sshd, across the connections that it takes to stay in touch with it."""

import os
import posixpath
import random
import re
import secrets
import shlex
import threading
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeVar, cast

from lorenz.hosts import remote_processes
from lorenz.hosts.host import UNFINISHED, DiskSpace, Kind, Process, UnreachableError, bypass_proxy, expand_with
from lorenz.hosts.ssh.config import RefusedError
from lorenz.hosts.ssh.connection import Connection, LostError
from lorenz.hosts.ssh.login import DroppedError, timed_out
from lorenz.hosts.ssh.process import RemoteTerminal
from lorenz.model.runs import Worker
from lorenz.model.settings import WorkerSettings

FIRST_ATTEMPTS = 8
MAX_PAUSE_SECONDS = 2
REMOVAL_SECONDS = 1800

Result = TypeVar("Result")


class SshHost:
    """The Host for a machine behind sshd. It connects at its first use, and again after an outage."""

    def __init__(
        self, worker: Worker, settings: WorkerSettings, job: Path | None, stop_waiting: threading.Event | None
    ) -> None:
        self.name = worker.host
        self._pinned_key = worker.host_key
        self._seconds = settings.ssh_timeout_ms / 1000
        self._job = job
        self._stop_waiting = stop_waiting or threading.Event()
        self._connecting = threading.Lock()
        self._connection: Connection | None = None
        self._with_processes: Connection | None = None  # The connection whose processes may still live.
        self._given_up: str | None = None
        self._variables: dict[str, str] = {}

    @property
    def outage(self) -> str | None:
        return self._given_up or (self._connection.outage if self._connection else None)

    def close(self) -> None:
        for _attempt in range(2):  # The connection may turn out to be dead only now.
            if self._may_have_processes():
                with suppress(UnreachableError):  # Then the job's folder keeps its mark, and the Dispatcher waits.
                    self._connected()
            if self._connection and self._connection.finish() and self._connection is self._with_processes:
                self._with_processes = None
        self._given_up = self._given_up or f"the connection to {self.name} was closed"
        if self._job and not self._may_have_processes():
            remote_processes.clear(self._job)

    def expand(self, path: str) -> str:
        return expand_with(self._variable, path)

    def reach(self, mcp_url: str) -> str:
        return self._connected().reach(mcp_url)

    def spawn(
        self,
        command: str,
        cwd: str,
        *,
        env: Mapping[str, str] | None = None,
        withhold: Collection[str] = (),
        no_proxy: str = "",
    ) -> Process:
        prelude = _prelude(cwd, env or {}, withhold) + (f" && {bypass_proxy(no_proxy)}" if no_proxy else "")
        return self._start(lambda connection: connection.spawn(prelude, command))

    def spawn_on_terminal(
        self, command: str, cwd: str, env: Mapping[str, str], withhold: Collection[str], size: tuple[int, int]
    ) -> RemoteTerminal:
        prelude = _prelude(cwd, env, withhold)
        return self._start(lambda connection: connection.spawn_on_terminal(prelude, command, size))

    def kind(self, path: str) -> Kind:
        return cast(Kind, self._call("kind", path).decode())

    def real_path(self, path: str) -> str:
        return "/" + os.fsdecode(self._call("real_path", path)).strip("/")

    def list_folder(self, path: str) -> dict[str, Kind]:
        words = os.fsdecode(self._call("list_folder", path)).split("/")
        return {name: cast(Kind, kind) for name, kind in zip(words[::2], words[1::2], strict=False)}

    def make_folders(self, path: str) -> None:
        self._call("mkdir", "-p", path)

    def make_private(self, path: str) -> None:
        self._call("make_private", path)

    def make_new_folder(self, path: str) -> bool:
        return self._call("make_new_folder", path) == b"made"

    def disk_space(self, path: str) -> DiskSpace:
        table = self._call("df", "-Pk", path).decode(errors="replace")
        # The columns on either side of the numbers are names, which may have spaces.
        if not (row := re.search(r" (\d+) +\d+ +(-?\d+) +(\d+%|-) ", table)):
            raise OSError(f"{self.name}: `df -Pk` gave no sizes for {path}")
        return DiskSpace(free=int(row[2]) << 10, total=int(row[1]) << 10)

    def read(self, path: str) -> bytes:
        return self._call("read_file", path)

    def write(self, path: str, content: bytes, mode: int = 0o644) -> None:
        unfinished = posixpath.join(posixpath.dirname(path), UNFINISHED + secrets.token_hex(4))
        self._call("write_file", path, unfinished, f"{mode:o}", str(len(content)), content=content)

    def rename(self, path: str, to: str) -> None:
        self._call("rename", path, to)

    def unlink(self, path: str) -> None:
        self._call("unlink_file", path)

    def remove(self, path: str) -> None:
        self._call("remove", path, seconds=REMOVAL_SECONDS)

    def _may_have_processes(self) -> bool:
        return self._with_processes is not None and not self._with_processes.has_surely_ended()

    def _variable(self, name: str) -> str | None:
        """As a login shell there has it, or else as the daemon does."""
        if name not in self._variables:
            shell = self.spawn(f'printf "%s\\0" "${name}"', "/")
            self._variables[name] = os.fsdecode(b"".join(iter(lambda: shell.stdout.read(1).strip(b"\0"), b"")))
            if shell.wait(self._seconds) != 0:
                del self._variables[name]
                raise UnreachableError(self.outage or timed_out(self.name, self._seconds))
        return self._variables[name] or os.environ.get(name)

    def _call(self, *words: str, content: bytes = b"", seconds: float = 0) -> bytes:
        return self._on_any_connection(lambda connection: connection.call(*words, content=content, seconds=seconds))

    def _start(self, spawn: Callable[[Connection], Result]) -> Result:
        def start(connection: Connection) -> Result:
            if self._job and self._with_processes is not connection:
                remote_processes.mark(self._job, connection.ends_within)
            self._with_processes = connection
            return spawn(connection)

        return self._on_any_connection(start)

    def _on_any_connection(self, action: Callable[[Connection], Result]) -> Result:
        """Run the action, and once more on a new connection if it finds the present one dead."""
        with suppress(LostError):
            return action(self._connected())
        return action(self._connected())

    def _connected(self) -> Connection:
        with self._connecting:
            if self._given_up:
                raise UnreachableError(self._given_up)
            if self._connection is None or self._connection.outage:
                try:
                    self._connection = self._connect()
                except OSError as error:
                    self._given_up = str(error)
                    raise UnreachableError(self._given_up) from None
            return self._connection

    def _connect(self) -> Connection:
        deadline, attempts = time.monotonic() + self._seconds, 0
        while True:
            attempts += 1
            try:
                connection = Connection(self.name, self._pinned_key, self._seconds)
                if self._with_processes:  # Before anything else, so that two agents never work side by side.
                    connection.end_tree(self._with_processes.marker)
                    self._with_processes = None
                return connection
            except UnreachableError as error:
                if time.monotonic() >= deadline or not self._is_worth_retrying(error, attempts):
                    raise
            time.sleep(min(0.05 * 2**attempts, MAX_PAUSE_SECONDS) * random.uniform(0.5, 1))

    def _is_worth_retrying(self, error: UnreachableError, attempts: int) -> bool:
        """A host that has answered before is waited for. A new one gets only the retries that a busy sshd needs."""
        if isinstance(error, RefusedError):
            return False
        may_be_busy = isinstance(error, DroppedError | LostError) and attempts < FIRST_ATTEMPTS
        is_waited_for = self._connection is not None and not self._stop_waiting.is_set()
        return may_be_busy or is_waited_for


def _prelude(cwd: str, env: Mapping[str, str], withhold: Collection[str]) -> str:
    steps = [f"cd {shlex.quote(cwd)}", *(f"export {shlex.quote(f'{name}={value}')}" for name, value in env.items())]
    if withhold:
        steps.append(f"{{ unset -v {shlex.join(withhold)} 2>/dev/null || true; }}")
    return " && ".join(steps)
