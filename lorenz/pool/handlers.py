"""What a driver's answer, a Demand or the Dispatcher's list means for the machines."""

import re
from collections.abc import Sequence

import msgspec

from lorenz.model.runs import Worker
from lorenz.model.worker_agents import Agents
from lorenz.model.workers import Demand, PlacementRefusal, WorkerFailure
from lorenz.pool.draft import Draft
from lorenz.pool.state import LOCAL, Call, DriverAnswered, Machine, PoolSettings, Source

FORGIVE_MS = 600_000  # A host that has behaved for this long starts again at the shortest wait.


def on_demand(draft: Draft, demand: Demand) -> None:
    state, was_leased = draft.state, draft.leases
    state.knows_leases |= state.demand is not None or not demand.wanted
    if state.demand is None:
        for survivor in draft.machines:
            draft.put(survivor, since=state.clock)
    if state.demand is None or demand.settings != state.settings:
        _on_settings(draft, demand)
    state.demand, state.answer = demand, None
    state.waiting_since = {want.slot_key: state.waiting_since.get(want.slot_key, state.clock) for want in demand.wanted}
    if demand.closing and state.closing_since is None:
        state.closing_since = state.clock
    elif not demand.closing:
        state.closing_since = None
    draft.recount()
    for lease in demand.held.values():
        if (worker := lease.worker).id not in state.machines:
            _mark_id_as_used(draft, worker.id)
            is_remote = worker.host or worker.is_worker_agent or worker.is_ssh_host
            add(draft, worker, Source() if is_remote else LOCAL)
    for machine in draft.machines:
        if machine.id in draft.leases and not machine.used:
            draft.put(machine, used=True)
        elif machine.id in was_leased and machine.id not in draft.leases and machine.phase == "ready":
            draft.put(machine, since=state.clock)
    for run, failure in demand.worker_failures.items():
        if run not in state.failures_seen:
            _on_failure(draft, failure)
    state.failures_seen = frozenset(demand.worker_failures)


def _on_settings(draft: Draft, demand: Demand) -> None:
    state, settings = draft.state, demand.settings
    state.settings, state.pool_settings = settings, msgspec.convert(settings.pool, PoolSettings)
    source = LOCAL if settings.driver == "local" else Source(settings.driver, settings.options, settings.disposable)
    if source != state.source:
        state.source, state.listed, state.list_error, state.next_list = source, source == LOCAL, None, 0
        state.start_failure, state.start_failures, state.next_agent_list = None, 0, 0


def add(draft: Draft, worker: Worker, source: Source) -> Machine:
    now = draft.state.clock
    needs_probe = source.driver and (source.disposable or worker.is_ssh_host)
    machine = Machine(id=worker.id, source=source, worker=worker, born_at=now, since=now)
    return draft.put(machine, phase="starting" if needs_probe else "ready")


def _mark_id_as_used(draft: Draft, worker_id: str) -> None:
    """An id is never used twice, even if the pool's file was lost."""
    draft.state.last_number = max(draft.state.last_number, _number(worker_id))


def _number(worker_id: str) -> int:
    numbered = re.fullmatch(r"worker-(\d{1,15})", worker_id)
    return int(numbered[1]) if numbered else 0


def _on_failure(draft: Draft, failure: WorkerFailure) -> None:
    machine, why = draft.state.machines.get(failure.worker.id), f"{failure.fault}: {failure.detail}"
    if machine is None or machine.phase in ("aside", "destroying") or machine.source == LOCAL:
        return
    if machine.source.disposable:
        retire(draft, machine, why, "degraded")
    elif failure.fault == "setup":
        _set_aside(draft, machine, why)
    elif not draft.worker_agent_of(machine):  # A worker agent's connection shows whether it is well.
        # Its other runs may be well, so a probe decides.
        draft.put(machine, phase="starting", since=draft.state.clock, trouble=why)


def retire(draft: Draft, machine: Machine, why: str, event: str | None = None) -> None:
    """Give the machine no new runs. It is dropped or destroyed once it has no jobs."""
    if not machine.retiring:
        draft.put(machine, retiring=why)
        if event:
            draft.log(event, f"{machine.id} {why}")


def retire_as_lost(draft: Draft, machine: Machine, why: str, event: str) -> None:
    """Retire it, and probe it once more, since its driver may know the cause, such as an eviction."""
    if not (machine.retiring or draft.is_calling(machine.id)):
        draft.call("probe", machine)
    retire(draft, machine, why, event)


def _set_aside(draft: Draft, machine: Machine, why: str) -> None:
    if (machine.phase, machine.trouble) != ("aside", why):
        draft.log("degraded", f"{machine.id} is set aside: {why}")
    has_recovered = machine.phase != "aside" and draft.state.clock - machine.due > FORGIVE_MS
    failures = 1 if has_recovered else machine.failures + 1
    draft.put(machine, phase="aside", trouble=why, failures=failures, due=draft.after_backoff(failures))


def on_worker_agents(draft: Draft, agents: Agents) -> None:
    state = draft.state
    state.worker_agents = agents
    draft.recount()
    if state.source.driver == "agent":
        # A disposable machine joins as a worker agent too, but belongs to the driver that made it.
        taken = {
            name for it in draft.machines if it.source.disposable for name in (it.id, it.worker and it.worker.host)
        }
        _on_permanent(draft, [Worker(name, name, "agent") for name in draft.worker_agents if name not in taken])
        state.listed = True


def on_answer(draft: Draft, answer: DriverAnswered) -> None:
    state = draft.state
    if (call := state.calls.pop(answer.call, None)) is None:
        return  # It came too late. If it made a machine, a listing will find that.
    if call.verb == "workers":
        _on_listing(draft, call, answer)
    elif (machine := state.machines.get(call.machine)) is None:
        return
    elif call.verb == "probe":
        _on_probe(draft, machine, answer)
    elif call.verb == "destroy" and answer.error:
        if answer.error != machine.trouble:
            draft.log("destroy_failed", f"{machine.id} {answer.error}")
        failures = machine.failures + 1
        draft.put(machine, trouble=answer.error, failures=failures, due=draft.after_backoff(failures))
    elif call.verb == "destroy":
        del state.machines[machine.id]
    elif answer.error:
        fix = f"Repair that. Lorenz keeps asking the {call.source.driver} driver."
        event = "provision_failed" if state.waiting_since else "warm_provision_failed"
        _fail_start(draft, machine, event, PlacementRefusal("worker_driver_error", answer.error, fix))
    else:
        draft.put(machine, worker=answer.workers[0], since=state.clock)


def _fail_start(draft: Draft, machine: Machine, event: str, failure: PlacementRefusal) -> None:
    state = draft.state
    retire(draft, machine, failure.detail, event)
    if machine.source == state.source and not state.start_failure:  # Those that started together fail as one.
        state.start_failure, state.start_failures = failure, state.start_failures + 1
        state.next_start = draft.after_backoff(state.start_failures)


def _on_probe(draft: Draft, machine: Machine, answer: DriverAnswered) -> None:
    state, worker_agent = draft.state, draft.worker_agent_of(machine)
    error = answer.error
    if not error and worker_agent and not worker_agent.online:
        error = f"`lorenz worker` is offline: {worker_agent.detail}"
    machine = draft.put(machine, probed_at=state.clock)
    if machine.phase == "aside" and state.clock < machine.due:
        return  # It was set aside while this probe was on its way.
    if machine.retiring:
        if answer.error and answer.permanent:
            draft.log("probe_failed", f"{machine.id} {answer.error}")
    elif not error:
        if machine.phase == "aside":
            draft.log("recovered", f"{machine.id} takes runs again")
        if machine.phase != "ready":
            draft.put(machine, phase="ready", since=state.clock, trouble=None)
            state.start_failures = state.start_failures if state.start_failure else 0
    elif not machine.source.disposable:
        _set_aside(draft, machine, error)
    elif machine.phase == "ready":
        retire(draft, machine, error, "probe_failed")
    elif answer.permanent or state.clock - machine.since >= state.pool_settings.acquire_timeout_ms:
        fix = "Repair that, or raise worker.worker_pool.acquire_timeout_ms if it needed more time."
        failure = PlacementRefusal("worker_driver_error" if answer.permanent else "worker_unreachable", error, fix)
        _fail_start(draft, machine, "worker_unready", failure)
    else:
        pause = min(max((state.clock - machine.since) // 4, 250), 5000)
        draft.put(machine, trouble=error, due=state.clock + pause)


def _on_listing(draft: Draft, call: Call, answer: DriverAnswered) -> None:
    state = draft.state
    if call.source != state.source:
        return
    if answer.error and answer.error != state.list_error:
        draft.log("list_failed" if state.listed else "hydrate_list_failed", answer.error)
    state.list_error, state.next_list = answer.error, state.clock + state.pool_settings.reap_interval_ms
    if answer.error:
        return
    if state.source.disposable:
        _on_disposable(draft, call, answer.workers)
    else:
        _on_permanent(draft, answer.workers)
    state.listed = True


def _on_permanent(draft: Draft, workers: Sequence[Worker]) -> None:
    state, listed = draft.state, {worker.id for worker in workers}
    for worker in workers:
        known = state.machines.get(worker.id)
        if known is None or not known.source.driver:
            add(draft, worker, state.source)
        elif not known.source.disposable:
            draft.put(known, source=state.source, worker=worker, retiring=None)
    for machine in draft.machines:
        if machine.source == state.source and machine.id not in listed:
            retire(draft, machine, "its driver no longer lists it")


def _on_disposable(draft: Draft, call: Call, workers: Sequence[Worker]) -> None:
    state = draft.state
    for worker in workers:
        _mark_id_as_used(draft, worker.id)
        known = state.machines.get(worker.id)
        was_destroyed_meanwhile = known is None and worker.id in call.known
        if was_destroyed_meanwhile or (known and known.source.driver):
            continue
        machine = add(draft, worker, state.source)
        # An earlier process gave it up, and its call to destroy it may still be on its way.
        was_dropped = 0 < _number(worker.id) <= state.inherited_number
        if (state.listed or was_dropped) and not known:
            retire(draft, machine, "it has this pool's label, but is not on record", "reconcile_destroy_unknown")
        else:
            draft.log("adopted", worker.id)
    for missing in sorted(call.expected - {worker.id for worker in workers}):
        if (lost := state.machines.get(missing)) and lost.phase != "destroying":
            retire_as_lost(
                draft, lost, "it has vanished", "reconcile_missing" if state.listed else "hydrate_orphan_dropped"
            )
