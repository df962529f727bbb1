"""The drivers that make no real machine."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lorenz.pool.drivers.addresses import addresses
from lorenz.sdk import DriverContext, OptionError, Worker, WorkerDriver
from lorenz.workflow import provider_keys
from lorenz.workflow.provider_keys import BuiltIn


class Local(WorkerDriver):
    """The pool makes up a worker on this machine for each run, so that it can answer at once."""

    disposable = False

    def workers(self, context: DriverContext) -> Sequence[Worker]:
        return ()


class WorkerAgents(Local, BuiltIn):
    """The Dispatcher holds the links of worker agents, and tells the pool of them."""

    schema = provider_keys.WORKER_AGENTS

    def configure(self, options: dict[str, Any], folder: Path) -> dict[str, Any]:
        return addresses(options)


class StaticSsh(WorkerDriver, BuiltIn):
    schema = provider_keys.STATIC_SSH
    disposable = False

    def configure(self, options: dict[str, Any], folder: Path) -> dict[str, Any]:
        if not (hosts := options.get("ssh_hosts")):
            raise OptionError("ssh_hosts", "static_ssh_hosts_required: list them, as in `ssh_hosts: [me@build-1]`")
        for host in hosts:
            if len(host.split()) != 1 or host.strip().startswith("-"):
                raise OptionError("ssh_hosts", f"invalid_ssh_destination: {host!r}. Write [user@]host[:port]")
        return {"ssh_hosts": list(dict.fromkeys(host.strip() for host in hosts))}

    def workers(self, context: DriverContext) -> Sequence[Worker]:
        return [Worker(host, host, "ssh") for host in context.options["ssh_hosts"]]


class Fake(WorkerDriver):
    """For trying the pool's settings. Its workers pass every probe, and can run nothing."""

    def __init__(self) -> None:
        self._made: dict[str, Worker] = {}

    def workers(self, context: DriverContext) -> Sequence[Worker]:
        return list(self._made.values())

    def provision(self, worker_id: str, labels: Sequence[str], context: DriverContext) -> Worker:
        return self._made.setdefault(worker_id, Worker(worker_id, f"fake://{worker_id}", "ssh"))

    def probe(self, worker: Worker, context: DriverContext) -> None:
        pass

    def destroy(self, worker_id: str, context: DriverContext) -> None:
        self._made.pop(worker_id, None)


local, agent, static_ssh, fake = Local(), WorkerAgents(), StaticSsh(), Fake()
