"""A memory of bounded size."""

import threading
from collections import OrderedDict
from typing import Generic, TypeVar

T = TypeVar("T")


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
