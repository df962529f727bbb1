"""Memories of bounded size."""

import hashlib
import threading
from collections import OrderedDict
from typing import Generic, TypeVar

T = TypeVar("T")
DIGEST_BYTES = 12


class Recent(Generic[T]):
    """The values that were kept last. The newest stays, whatever its size. Safe from any thread."""

    def __init__(self, max_count: int, max_bytes: int = 0) -> None:
        self._max_count, self._max_bytes = max_count, max_bytes
        self._kept: OrderedDict[str, tuple[T, int]] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def get(self, key: str) -> T | None:
        with self._lock:
            return self._kept[key][0] if key in self._kept else None

    def keep(self, key: str, value: T, size: int = 0) -> None:
        with self._lock:
            self._bytes += size - self._kept.pop(key, (None, 0))[1]
            self._kept[key] = value, size
            while len(self._kept) > self._max_count or (self._bytes > self._max_bytes and len(self._kept) > 1):
                _, (_, freed) = self._kept.popitem(last=False)
                self._bytes -= freed


class RecentKeys:
    """The keys that were added last. It holds only their digests, in a twentieth of the memory. For one thread."""

    def __init__(self, max_count: int) -> None:
        self._digests = bytearray(max_count * DIGEST_BYTES)
        self._next = 0

    def __contains__(self, key: str) -> bool:
        return _digest(key) in self._digests

    def add(self, key: str) -> None:
        self._digests[self._next : self._next + DIGEST_BYTES] = _digest(key)
        self._next = (self._next + DIGEST_BYTES) % len(self._digests)


def _digest(key: str) -> bytes:
    return hashlib.blake2b(key.encode(), digest_size=DIGEST_BYTES).digest()
