"""For tests of how much a reader holds at once."""

import tracemalloc
from contextlib import contextmanager

MIB = 1 << 20


@contextmanager
def holding_under(limit):
    tracemalloc.start()
    yield
    assert tracemalloc.get_traced_memory()[1] < limit
