"""A file in a job's folder which says that it may have processes on another machine, out of its keeper's sight."""

import time
from pathlib import Path

from lorenz.hosts.local import LocalHost
from lorenz.model.console import say

NAME = "remote"
USUAL_SECONDS = 70  # What the file holds with the default worker.ssh_timeout_ms.


def mark(job: Path, seconds: float) -> None:
    """Once the job is gone, those processes end themselves within so many seconds."""
    LocalHost().write(str(job / NAME), str(seconds).encode())


def clear(job: Path) -> None:
    """Record that none of them is left. It raises nothing, since a file that stays only causes a needless wait."""
    try:
        (job / NAME).unlink(missing_ok=True)
    except OSError as error:
        say(f"warning: {job / NAME} could not be deleted: {error.strerror}")


def wait_until_ended(job: Path) -> None:
    """For a job that has ended. Blocks until none of its processes can be left on another machine."""
    try:
        seconds = float((job / NAME).read_text())
    except FileNotFoundError:
        return
    except (OSError, ValueError) as error:  # A power cut can leave the file empty.
        seconds = USUAL_SECONDS
        say(f"warning: {job / NAME} can't be read ({error}), so the job's remote processes get {seconds} s to end")
    time.sleep(seconds)
    clear(job)
