"""A job's note that it may have processes on another machine, where its keeper cannot see them."""

import time
from contextlib import suppress
from pathlib import Path

from lorenz.hosts.local import LocalHost

NAME = "remote"


def mark(job: Path, seconds: float) -> None:
    """Once the job is gone, they end themselves within so many seconds."""
    LocalHost().write(str(job / NAME), str(seconds).encode())


def clear(job: Path) -> None:
    with suppress(OSError):
        (job / NAME).unlink()


def wait_until_ended(job: Path) -> None:
    """For a job that has ended. Blocks until nothing of it can be left anywhere."""
    with suppress(OSError, ValueError):
        time.sleep(float((job / NAME).read_text()))
    clear(job)
