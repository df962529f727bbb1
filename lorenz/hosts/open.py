"""Which Host serves a worker."""

import threading
from pathlib import Path

from lorenz.hosts.host import Host
from lorenz.hosts.local import LocalHost
from lorenz.model.runs import Worker
from lorenz.model.settings import WorkerSettings

DRIVERS_WITHOUT_SSH = ("local", "fake", "agent", "kubernetes")


def open_host(
    worker: Worker, settings: WorkerSettings, *, job: Path | None = None, stop_waiting: threading.Event | None = None
) -> Host:
    """It connects at its first use, and the caller closes it.

    `job` is the folder of the job that it works for. Once `stop_waiting` is set, it waits for no outage to end.
    """
    if not worker.is_ssh_host:
        return LocalHost()  # On a worker agent, this code runs on that machine.
    from lorenz.hosts.ssh.host import SshHost  # paramiko is large, and most daemons never need it.

    return SshHost(worker, settings, job, stop_waiting)


def probe(worker: Worker, settings: WorkerSettings) -> None:
    """Log in and start bash. Raises OSError, with the cause and the fix."""
    host = open_host(worker, settings)
    try:
        host.kind("/")
    finally:
        host.close()
