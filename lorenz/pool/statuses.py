"""The machines as people see them."""

from lorenz.model.runs import Worker
from lorenz.model.workers import WorkerStatus
from lorenz.pool.draft import Draft
from lorenz.pool.state import Machine


def statuses(draft: Draft) -> tuple[WorkerStatus, ...]:
    return tuple(status_of(draft, machine) for machine in draft.machines if machine.source.driver != "local")


def status_of(draft: Draft, machine: Machine) -> WorkerStatus:
    worker_agent, runs = draft.worker_agent_of(machine), len(draft.leases.get(machine.id, ()))
    detail = machine.trouble if machine.phase != "ready" else None
    is_up = machine.phase == "ready" and (worker_agent is None or worker_agent.online)
    if machine.phase == "destroying":
        name = "stopping"
    elif machine.retiring or (worker_agent and worker_agent.draining):
        name, detail = "draining", machine.retiring or "it takes no new runs"
    elif machine.phase != "ready":
        name = "starting" if machine.phase == "starting" else "set aside"
    elif worker_agent and not worker_agent.online:
        name, detail = "offline", worker_agent.detail
    else:
        name = "busy" if runs else "idle"
    will_be_dropped = machine.source.disposable or machine.retiring
    lasts = is_up and not will_be_dropped
    return WorkerStatus(machine.worker or Worker(machine.id), name, runs, capacity_of(draft, machine), detail, lasts)


def capacity_of(draft: Draft, machine: Machine) -> int:
    worker_agent, most = draft.worker_agent_of(machine), draft.state.settings.runs_per_worker
    if worker_agent is None:
        return most
    is_yet_to_join = machine.source.disposable and not worker_agent.online
    return most if is_yet_to_join else min(worker_agent.slots, most)
