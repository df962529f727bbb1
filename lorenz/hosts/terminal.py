"""A program on a terminal of its own, for a person to work with."""

import errno
import os
import pty
import shlex
import termios
from collections.abc import Collection, Mapping
from typing import Protocol

from lorenz.hosts.host import Host

Size = tuple[int, int]  # Rows and columns.


class Terminal(Protocol):
    """A running program and its terminal, on this machine or over SSH."""

    def read(self) -> bytes:
        """What it shows next. Empty once `end` has returned and all is read, if not before."""

    def write(self, keys: bytes) -> None: ...

    def resize(self, size: Size) -> None: ...

    def wait(self, seconds: float) -> int | None:
        """The exit status, or None if it still runs."""

    def end(self, grace_seconds: float) -> None:
        """End it and all that it started."""


def spawn_on_terminal(
    host: Host, command: str, cwd: str, env: Mapping[str, str], withhold: Collection[str], size: Size
) -> Terminal:
    """As `Host.spawn`. Raises OSError."""
    if not host.name:
        return LocalTerminal(host, command, cwd, env, withhold, size)
    from lorenz.hosts.ssh.host import SshHost  # paramiko is large.

    assert isinstance(host, SshHost)
    return host.spawn_on_terminal(command, cwd, env, withhold, size)


class LocalTerminal:
    """A program on a new pseudo-terminal. Given the person's own, a confined program could type into their shell."""

    def __init__(
        self, host: Host, command: str, cwd: str, env: Mapping[str, str], withhold: Collection[str], size: Size
    ) -> None:
        self._ours, self._device = pty.openpty()
        self.resize(size)
        # The shell leads a new session, so the first terminal that it opens becomes its controlling one.
        opening = f"exec 0<>{shlex.quote(os.ttyname(self._device))} 1>&0 2>&0 || exit"
        self._process = host.spawn(f"{opening}\n{command}", cwd, env=env, withhold=withhold)

    def read(self) -> bytes:
        try:
            return os.read(self._ours, 1 << 16)
        except OSError as error:
            if error.errno != errno.EIO:  # That is how Linux says that the other end is closed.
                raise
            return b""

    def write(self, keys: bytes) -> None:
        while keys:
            keys = keys[os.write(self._ours, keys) :]

    def resize(self, size: Size) -> None:
        termios.tcsetwinsize(self._ours, size)

    def wait(self, seconds: float) -> int | None:
        return self._process.wait(seconds)

    def end(self, grace_seconds: float) -> None:
        self._process.end(grace_seconds)
        os.close(self._device)
