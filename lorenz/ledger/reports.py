"""A job's last report, in its folder. It is how a result reaches a daemon that was not there to hear it."""

import os
from contextlib import suppress

import msgspec

from actors.jobs import Job
from lorenz.model.messages import Report


def save_report(job: Job, report: Report) -> None:
    with suppress(OSError):  # The same report goes over the bus, and the one before it stays whole.
        with open(job.folder / "report.tmp", "wb") as draft:
            draft.write(msgspec.json.encode(report))
            if report.ending:
                draft.flush()
                os.fsync(draft.fileno())
        os.replace(draft.name, job.folder / "report.json")


def load_report(job: Job) -> Report | None:
    try:
        return msgspec.json.decode((job.folder / "report.json").read_bytes(), type=Report)
    except (OSError, ValueError):
        return None
