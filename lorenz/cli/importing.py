"""Quick imports."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module


@contextmanager
def without_collection() -> Iterator[None]:
    """Keep the garbage collector from searching what is imported inside this, which lives until the exit anyway."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def load_jobs_first() -> None:
    """Call it before a supervisor's other imports.

    A forked job copies each page on which it uses an object. What is imported first lies close together, so a job then
    copies as few pages as it would under a parent that had imported nothing else.
    """
    import_module("actors.keeper")
    import_module("lorenz.session.main")
