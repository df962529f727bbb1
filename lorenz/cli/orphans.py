"""Runs that go on while their workflow has no daemon."""

import signal
import time
from contextlib import suppress
from pathlib import Path

import click
import psutil

from actors.jobs import Job, jobs_in
from actors.locks import holders
from actors.watch import KILLED_FOR_SILENCE, TICK_SECONDS, Watch
from lorenz.model.console import say
from lorenz.model.state_paths import StatePaths


def orphans_of(workflow: Path) -> list[Job]:
    return [job for job in jobs_in(StatePaths(workflow.resolve()).jobs) if job.is_live()]


def stop_orphans(jobs: list[Job]) -> None:
    """Each ends in order, and leaves its result for the next daemon. With no Dispatcher, the stuck are ours to kill."""
    for job in jobs:
        _ask_to_stop(job)
    watches = [Watch(job) for job in jobs]
    while any(job.is_live() for job in jobs):
        time.sleep(TICK_SECONDS)
        for watch in watches:
            if watch.tick():
                watch.job.kill()
                say(f"{watch.job.folder.name} {KILLED_FOR_SILENCE}.")
    for job in jobs:
        job.wait()


def _ask_to_stop(job: Job) -> None:
    with suppress(FileNotFoundError):  # The job has ended, and its folder is gone.
        for holder in holders(job.lock):
            try:
                holder.send_signal(signal.SIGTERM)
                holder.send_signal(signal.SIGCONT)
            except psutil.NoSuchProcess:
                continue
            except psutil.AccessDenied:
                raise click.ClickException(
                    f"{job.folder.name} (pid {holder.pid}) is another user's process. Run `lorenz stop` as that user."
                ) from None
