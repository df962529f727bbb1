"""A job's last report, in its folder. It is how a result reaches a daemon that was not there to hear it.

Each has a name of its own, since ext4 waits for the disk when one file is renamed over another.
"""

import os
from contextlib import suppress

import msgspec

from actors.jobs import Job
from lorenz.model.messages import Report


def save_report(job: Job, report: Report) -> None:
    with suppress(OSError):  # The same report goes over the bus, and the one before it stays whole.
        older = _saved(job)
        with open(f"{job.folder}/report-{report.seq:012}.json", "wb") as file:
            file.write(msgspec.json.encode(report))
            if report.ending:
                file.flush()
                os.fsync(file.fileno())
        for path in older[1:]:  # One stays, as this one may not be on the disk yet when the power goes.
            os.unlink(path)


def load_report(job: Job) -> Report | None:
    for path in _saved(job):
        with suppress(OSError, ValueError), open(path, "rb") as file:
            return msgspec.json.decode(file.read(), type=Report)
    return None


def _saved(job: Job) -> list[str]:
    """Newest first."""
    try:
        names = os.listdir(job.folder)
    except OSError:
        return []
    return sorted((f"{job.folder}/{name}" for name in names if name.startswith("report-")), reverse=True)
