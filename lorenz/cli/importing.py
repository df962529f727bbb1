"""Quick imports."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_collection() -> Iterator[None]:
    """What is imported lives until the exit, so the collector need not search it, now or then."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
