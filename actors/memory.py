"""Tuning of memory: long-lived processes do not grow slowly, and forked ones share more of their parent's pages."""

import ctypes
import gc
import pathlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from actors import wire

M_ARENA_MAX = -8
BLOCK_SIZES = (1 << 16, 1 << 12, 1 << 10, 1 << 8, 1 << 6, 24)  # Largest first, so that a gap takes few blocks.
MAX_FILLED_BYTES = 2 << 20  # With each size. Another allocator may be loaded, whose blocks never pass the end.
HAS_GLIBC = hasattr(ctypes.CDLL(None), "gnu_get_libc_version")


class _SysWithoutInterning:
    """What pathlib gets in place of the module `sys`."""

    intern = str  # Of a string, it returns that same string.

    def __getattr__(self, name: str) -> object:
        return getattr(sys, name)


def prevent_creep() -> None:
    """Call it before the process has threads. Its forks inherit the settings."""
    if sys.version_info < (3, 14):
        # pathlib interns each part of each path. Short-lived names, such as a job's, then wear through the table of
        # interned strings, which is copied at 2 MB a time. Other code, plug-ins too, keeps the real `sys.intern`.
        vars(sys.modules.get("pathlib._local", pathlib))["sys"] = _SysWithoutInterning()
    if HAS_GLIBC:
        # Otherwise threads get up to eight heaps for each core, and each heap keeps the most that it ever held.
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)


def prepare_to_fork() -> None:
    """Call it once, when the imports are done. The children then write to fewer of the pages that they share."""
    wire.prepare_kinds()
    # To replace an entry of the type cache, a child would write to the page of that entry's name.
    if sys.version_info >= (3, 13):
        sys._clear_internal_caches()
    else:
        sys._clear_type_cache()
    _fill_heap_gaps()


def _fill_heap_gaps() -> None:
    """Imports leave small gaps all over the heap. A child that uses a gap must copy the shared page around it.

    As malloc takes the gaps in turn, each child would in time copy them all.
    """
    if not HAS_GLIBC:
        return
    libc = ctypes.CDLL(None)
    libc.malloc.restype = libc.sbrk.restype = ctypes.c_void_p
    libc.malloc_trim(0)  # Whole pages in the gaps go back to the system.
    end_of_heap = libc.sbrk(0)
    for size in BLOCK_SIZES:
        for _ in range(MAX_FILLED_BYTES // size):
            if (libc.malloc(size) or end_of_heap) >= end_of_heap:
                break


@contextmanager
def collector_paused() -> Iterator[None]:
    """For work that makes many objects and frees them all, which would set off searches of the whole heap."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
