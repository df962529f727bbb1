"""A remote command and its streams."""

import io
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, cast

from paramiko import Channel

from lorenz.hosts.ssh.login import CONNECTION_ERRORS

NO_STATUS = 255  # As `ssh` reports it.
SEND_BYTES = 1 << 15


class RemoteProcess:
    """A command on an SSH channel, as a Process."""

    def __init__(
        self, channel: Channel, pid: int, end: Callable[[float], None], await_outage: Callable[[], object]
    ) -> None:
        self.pid = pid
        self.stdin = cast(IO[bytes], _Input(channel))
        self.stdout = cast(IO[bytes], _Output(channel.recv))
        self.stderr = cast(IO[bytes], _Output(channel.recv_stderr))
        self._channel = channel
        self._end = end
        self._await_outage = await_outage

    def wait(self, seconds: float) -> int | None:
        if not self._channel.status_event.wait(seconds):
            return None
        if (status := self._channel.recv_exit_status()) >= 0:
            return status
        self._await_outage()  # Likely the cause, which the caller will ask its Host about next.
        return NO_STATUS

    def end(self, grace_seconds: float) -> None:
        self._end(grace_seconds)
        self._channel.status_event.wait(1)


class RemoteTerminal(RemoteProcess):
    """One whose channel has a terminal."""

    def read(self) -> bytes:
        return self.stdout.read(1 << 16)

    def write(self, keys: bytes) -> None:
        self.stdin.write(keys)

    def resize(self, size: tuple[int, int]) -> None:
        with suppress(*CONNECTION_ERRORS):
            self._channel.resize_pty(height=size[0], width=size[1])


def send(channel: Channel, data: bytes) -> None:
    for start in range(0, len(data), SEND_BYTES):  # `sendall` copies all the rest for each packet.
        channel.sendall(data[start : start + SEND_BYTES])


class _Input(io.RawIOBase):
    """A channel's input, as a file."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        try:
            send(self._channel, bytes(data))
        except CONNECTION_ERRORS as error:
            raise BrokenPipeError(str(error)) from None
        return len(data)

    def close(self) -> None:
        if not self.closed:
            super().close()
            with suppress(*CONNECTION_ERRORS):
                self._channel.shutdown_write()


class _Output(io.RawIOBase):
    """One of a channel's outputs, as a file that ends when the connection does."""

    def __init__(self, receive: Callable[[int], bytes]) -> None:
        self._receive = receive

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            data = self._receive(len(buffer))
        except CONNECTION_ERRORS:
            return 0
        buffer[: len(data)] = data
        return len(data)
