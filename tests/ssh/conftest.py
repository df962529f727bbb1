from contextlib import ExitStack, closing

import pytest

from lorenz.hosts.open import open_host
from lorenz.model.runs import Worker
from lorenz.model.settings import WorkerSettings
from tests.support.sshd import Relay, Sshd


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def make_sshd(stack, monkeypatch):
    """The latest one's client settings are in force, in place of this machine's."""
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)

    def make(*settings, **options):
        server = stack.enter_context(Sshd(*settings, **options))
        monkeypatch.setenv("LORENZ_SSH_CONFIG", str(server.client_config))
        return server

    return make


@pytest.fixture
def sshd(make_sshd):
    return make_sshd()


@pytest.fixture
def connect(stack):
    def connect(destination, *, seconds=30, **options):
        worker = Worker("worker-1", destination, "ssh")
        return stack.enter_context(closing(open_host(worker, WorkerSettings(ssh_timeout_ms=seconds * 1000), **options)))

    return connect


@pytest.fixture
def host(sshd, connect):
    return connect(sshd.destination)


@pytest.fixture
def relay(stack, sshd):
    relay = stack.enter_context(Relay(sshd.port))
    sshd.known_hosts.write_text(f"[127.0.0.1]:{relay.port} {sshd.host_key}\n")
    relay.destination = f"127.0.0.1:{relay.port}"
    return relay
