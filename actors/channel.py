"""The connection between a supervisor and one service: a socket pair.

It is not ZeroMQ because the supervisor forks, which is safe only without threads, and because a socket
pair carries descriptors and tells at once when the other end has died.
"""

import socket
import threading
from collections import deque
from collections.abc import Sequence

from actors import wire
from actors.wire import Message


def as_line(message: Message) -> bytes:
    return b" ".join(wire.encode(message)) + b"\n"


def from_line(line: bytes) -> Message | None:
    letter = wire.decode("", line.split(b" ", 3))
    return letter.message if letter else None


def as_lines(messages: Sequence[Message]) -> bytes:
    """An empty line follows the last message, so that a reader can tell if it has them all."""
    return b"".join(map(as_line, messages)) + b"\n"


def from_lines(data: bytes) -> list[Message] | None:
    """The messages, or None if the data is cut short or any of them cannot be read."""
    if not data.endswith(b"\n\n"):
        return None
    lines = data.split(b"\n")[:-2]
    messages = [message for message in map(from_line, lines) if message]
    return messages if len(messages) == len(lines) else None


class Channel:
    """One end. It carries messages as lines, and descriptors with them."""

    def __init__(self, end: socket.socket) -> None:
        self.socket = end
        self.descriptors: deque[int] = deque()  # Received, in order.
        self._partial = b""
        self._sending = threading.Lock()

    def send(self, message: Message, descriptors: Sequence[int] = ()) -> None:
        line = as_line(message)
        with self._sending:
            sent = socket.send_fds(self.socket, [line], descriptors) if descriptors else 0
            if sent < len(line):
                self.socket.sendall(line[sent:])

    def receive(self) -> list[Message] | None:
        """Call when the socket is readable. None: the other end is gone."""
        try:
            data, descriptors, _, _ = socket.recv_fds(self.socket, 1 << 16, 64)
        except ConnectionError:
            return None
        if not data:
            return None
        self.descriptors.extend(descriptors)
        *lines, self._partial = (self._partial + data).split(b"\n")
        return [message for message in map(from_line, lines) if message]
