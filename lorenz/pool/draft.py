"""One step's working copy of the state, and the effects so far."""

import copy
from typing import Any

from msgspec.structs import replace

from lorenz.model.messages import COORDINATOR, Notice
from lorenz.model.worker_agents import WorkerAgentInfo
from lorenz.model.workers import Lease
from lorenz.pool.state import Call, Effect, Machine, Send, State, Verb

MAX_BACKOFF_MS = 120_000


class Draft:
    """A copy of the state that handlers may change, with the effects so far and the leases on each machine."""

    def __init__(self, state: State) -> None:
        self.state = state = copy.copy(state)
        state.machines, state.calls, state.wake_at = dict(state.machines), dict(state.calls), None
        self.effects: list[Effect] = []
        self.recount()

    def recount(self) -> None:
        state = self.state
        self.worker_agents = {info.name: info for info in state.worker_agents.agents} if state.worker_agents else {}
        self.leases: dict[str, list[str]] = {}  # Machine -> the issue of each of its leases.
        if state.demand:
            granted = state.answer.granted if state.answer else {}
            fresh = (
                Lease(granted[want.slot_key], want.issue_id) for want in state.demand.wanted if want.slot_key in granted
            )
            for lease in (*state.demand.held.values(), *fresh):
                self.leases.setdefault(lease.worker.id, []).append(lease.issue_id)
        # A run, a wrap-up or a removal is on these. Each may hold work that is nowhere else, so none is destroyed.
        self.has_jobs = {*self.leases, *(worker.id for worker in (state.demand.in_use_by_jobs if state.demand else ()))}

    @property
    def machines(self) -> list[Machine]:
        return list(self.state.machines.values())

    def put(self, machine: Machine, **changes: Any) -> Machine:
        self.state.machines[machine.id] = machine = replace(machine, **changes)
        return machine

    def worker_agent_of(self, machine: Machine) -> WorkerAgentInfo | None:
        """None for a machine that is reached some other way."""
        if not (machine.worker and machine.worker.is_worker_agent):
            return None
        return self.worker_agents.get(machine.worker.host) or WorkerAgentInfo(
            machine.worker.host, detail="it has not joined"
        )

    def is_in_use(self, machine: Machine) -> bool:
        """Whether it counts as spend and against `max`. A disposable machine does until it is destroyed."""
        return machine.source.disposable or machine.id in self.leases

    def is_due(self, at: int) -> bool:
        """Whether that time has come. If not, asking also has the pool woken then."""
        self.wake_at(at)
        return at <= self.state.clock

    def wake_at(self, at: int) -> None:
        if at > self.state.clock:
            self.state.wake_at = min(at, self.state.wake_at or at)

    def after_backoff(self, failures: int) -> int:
        first = self.state.pool_settings.reap_interval_ms
        return self.state.clock + min(first << min(failures - 1, 20), max(first, MAX_BACKOFF_MS))

    def is_calling(self, machine_id: str) -> bool:
        return any(call.machine == machine_id for call in self.state.calls.values())

    def call(self, verb: Verb, machine: Machine | None = None, **details: Any) -> None:
        state, timeout = self.state, self.state.pool_settings.acquire_timeout_ms
        state.last_call += 1
        state.calls[state.last_call] = call = Call(
            id=state.last_call,
            verb=verb,
            source=machine.source if machine else state.source,
            deadline=state.clock + timeout,
            timeout_ms=timeout,
            ssh_timeout_ms=state.settings.ssh_timeout_ms,
            machine=machine.id if machine else "",
            worker=machine.worker if machine else None,
            **details,
        )
        self.wake_at(call.deadline)
        self.effects.append(call)

    def log(self, event: str, message: str) -> None:
        self.effects.append(Send(COORDINATOR, Notice(f"worker_pool_{event}", message)))
