"""Runs that go on while their workflow has no daemon."""

import signal
from contextlib import suppress
from pathlib import Path

import psutil

from actors.jobs import Job, jobs_in
from actors.locks import holders
from lorenz.model.places import Places


def orphans_of(workflow: Path) -> list[Job]:
    return [job for job in jobs_in(Places(workflow.resolve()).jobs) if job.is_live()]


def stop_orphans(jobs: list[Job]) -> None:
    """Each ends in order, and leaves its result for the next daemon."""
    for job in jobs:
        with suppress(OSError, psutil.Error):
            for holder in holders(job.lock):
                holder.send_signal(signal.SIGTERM)
                holder.send_signal(signal.SIGCONT)
    for job in jobs:
        job.wait()
