from contextlib import closing

import pytest

from lorenz.hosts.open import open_host
from lorenz.model.runs import Worker
from lorenz.model.settings import WorkerSettings


@pytest.fixture
def connect(stack):
    def connect(destination, *, seconds=30, **options):
        worker = Worker("worker-1", destination, "ssh")
        return stack.enter_context(closing(open_host(worker, WorkerSettings(ssh_timeout_ms=seconds * 1000), **options)))

    return connect


@pytest.fixture
def host(sshd, connect):
    return connect(sshd.destination)
