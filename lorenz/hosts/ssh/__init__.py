"""Another machine, as a Host. It needs sshd, bash and the POSIX tools, and nothing of ours."""

from lorenz.hosts.open import open_host
from lorenz.model.runs import Worker
from lorenz.model.settings import WorkerSettings


def probe(worker: Worker, settings: WorkerSettings) -> None:
    """Log in and start bash. Raises OSError, with the cause and the fix."""
    host = open_host(worker, settings)
    try:
        host.kind("/")
    finally:
        host.close()
