"""Asking a driver. It blocks, so each call has a thread of its own."""

from pathlib import Path

import msgspec

from lorenz.hosts.open import probe
from lorenz.ledger import invites
from lorenz.model.plugin_bugs import describe_bug, require_instance
from lorenz.model.runs import Worker
from lorenz.model.settings import WorkerSettings
from lorenz.pool.state import Call, DriverAnswered
from lorenz.sdk import DriverContext, WorkerError
from lorenz.workflow.plugins import PluginError, worker_driver

TIMEOUT_SHARE = 0.9  # A driver gives up just before the pool does, as it can say better why.


class Context(DriverContext):
    """What a driver is given for one call."""

    def __init__(self, call: Call, owner: str, state: Path) -> None:
        self.options, self.owner, self.timeout_seconds = (
            call.source.options,
            owner,
            call.timeout_ms * TIMEOUT_SHARE / 1000,
        )
        self._state = state
        self._ssh = WorkerSettings(
            ssh_timeout_ms=max(min(call.ssh_timeout_ms, int(call.timeout_ms * TIMEOUT_SHARE)), 1)
        )

    def log_in(self, worker: Worker) -> None:
        try:
            probe(worker, self._ssh)
        except OSError as error:
            raise WorkerError(str(error)) from None

    def join_token(self, worker_id: str) -> str:
        address = self.options.get("advertise") or self.options["listen"]
        return invites.invite(self._state, self.name(worker_id), address)

    def revoke(self, worker_id: str) -> None:
        if self.name(worker_id) in invites.invited(self._state):
            invites.revoke(self._state, self.name(worker_id))


def carry_out(call: Call, owner: str, state: Path) -> DriverAnswered:
    try:
        workers = _ask(call, Context(call, owner, state))
        # Through JSON, which is how they will travel and be stored, so that a wrong type is the driver's error.
        return DriverAnswered(call.id, msgspec.json.decode(msgspec.json.encode(workers), type=tuple[Worker, ...]))
    except WorkerError as error:
        return DriverAnswered(call.id, error=str(error) or repr(error), permanent=error.permanent)
    except (OSError, PluginError, invites.InviteError) as error:
        return DriverAnswered(call.id, error=str(error) or repr(error))
    except Exception as error:  # A driver's bug must cost a worker, not the pool.
        return DriverAnswered(
            call.id, error=f"the {call.source.driver} driver's {call.verb} failed: {describe_bug(error)}"
        )


def _ask(call: Call, context: Context) -> list[Worker]:
    driver = worker_driver(call.source.driver)
    if call.verb == "workers":
        return list(driver.workers(context))
    if call.verb == "provision":
        worker = require_instance(driver.provision(call.machine, call.labels, context), Worker, "provision")
        if worker.id != call.machine:
            raise WorkerError(f"the {call.source.driver} driver was asked for {call.machine}, but made {worker.id}")
        return [worker]
    if call.verb == "destroy":
        driver.destroy(call.machine, context)
        context.revoke(call.machine)
    elif call.worker:
        driver.probe(call.worker, context)
    return []
