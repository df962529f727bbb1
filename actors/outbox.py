"""A queue from any thread to the one that owns a socket. It has a descriptor, so that thread can poll for it."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Generic, TypeVar

T = TypeVar("T")


class Outbox(Generic[T]):
    def __init__(self) -> None:
        self._items: deque[T] = deque()
        self.descriptor, self._writer = os.pipe()  # Readable when something waits.
        os.set_blocking(self.descriptor, False)
        os.set_blocking(self._writer, False)

    def put(self, item: T) -> None:
        self._items.append(item)
        self.wake()

    def wake(self) -> None:
        with suppress(BlockingIOError):
            os.write(self._writer, b".")

    def take(self) -> Iterator[T]:
        with suppress(BlockingIOError):
            os.read(self.descriptor, 1 << 16)
        while self._items:
            yield self._items.popleft()
