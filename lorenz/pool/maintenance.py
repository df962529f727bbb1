"""Whatever the state now calls for: listing, retiring, destroying, probing and provisioning."""

from lorenz.model.messages import DISPATCHER
from lorenz.model.worker_agents import ListAgents
from lorenz.pool.draft import Draft
from lorenz.pool.handlers import on_answer, retire, retire_as_lost
from lorenz.pool.placement import Plan, occupied, start_refusal
from lorenz.pool.spending import reached_cap
from lorenz.pool.state import LOCAL, DriverAnswered, Machine, Send

ASK_AGENTS_MS = 2000  # A new Dispatcher listens only once it is asked.


def refresh(draft: Draft) -> None:
    """Expire late calls, ask for new listings, and retire outdated machines. This precedes any grant."""
    state = draft.state
    for call in list(state.calls.values()):
        if draft.is_due(call.deadline):
            late = f"the {call.source.driver} driver's {call.verb} call took over {call.timeout_ms} ms"
            on_answer(draft, DriverAnswered(call.id, error=late))
    if state.start_failure and draft.is_due(state.next_start):
        state.start_failure = None
    _ask_for_lists(draft)
    cap = reached_cap(draft)
    for machine in draft.machines:
        if machine.source != state.source:
            retire(draft, machine, "the workflow names another driver, or other options")
        elif machine.source.disposable and not machine.retiring:
            worker_agent = draft.worker_agent_of(machine)
            if cap or state.closing_since is not None:
                retire(draft, machine, cap.detail if cap else "the daemon is stopping")
            elif machine.worker is None and not draft.is_calling(machine.id):
                retire(draft, machine, "the pool was restarted while it was being made")
            elif machine.used and draft.is_due(machine.born_at + state.pool_settings.ttl_ms):
                retire(draft, machine, "it is older than ttl_ms")
            elif worker_agent and not worker_agent.online and machine.phase == "ready":
                # It gets as long to reconnect as a new machine gets to start.
                draft.put(machine, phase="starting", since=state.clock, due=0)
            elif worker_agent and worker_agent.draining:
                retire_as_lost(draft, machine, "its `lorenz worker` takes no more runs", "degraded")


def _ask_for_lists(draft: Draft) -> None:
    state = draft.state
    # The gateway has one address. Moving it would cut a disposable worker off before its work has come home.
    busy = [machine.source for machine in draft.machines if machine.source.disposable and machine.id in draft.has_jobs]
    sources = (*busy, state.source, *(machine.source for machine in draft.machines))
    listen = next((source.options["listen"] for source in sources if source.options.get("listen")), None)
    if listen != state.listen or (listen and draft.is_due(state.next_agent_list)):
        state.listen, state.next_agent_list = listen, state.clock + ASK_AGENTS_MS
        draft.effects.append(Send(DISPATCHER, ListAgents(listen)))
        if listen:
            draft.wake_at(state.next_agent_list)
    if state.source.driver not in ("local", "agent") and not draft.is_calling("") and draft.is_due(state.next_list):
        made = (machine.id for machine in draft.machines if machine.worker and machine.source == state.source)
        draft.call("workers", known=frozenset(state.machines), expected=frozenset(made))


def scale(draft: Draft, plan: Plan) -> None:
    """Provision, probe and destroy machines, to suit the plan."""
    state = draft.state
    needed = draft.has_jobs | plan.awaited
    if state.source.disposable:
        _reap(draft, needed)
        _provision(draft, plan)
    for machine in draft.machines:
        if machine.source.disposable and machine.retiring:
            if machine.id not in needed and state.knows_leases:
                _destroy(draft, machine)
        elif machine.retiring or machine.source == LOCAL:
            if machine.id not in draft.has_jobs:
                del state.machines[machine.id]
        elif machine.worker and not draft.is_calling(machine.id):
            _probe(draft, machine)


def _staying(draft: Draft) -> list[Machine]:
    return [machine for machine in draft.machines if machine.source == draft.state.source and not machine.retiring]


def _reap(draft: Draft, needed: set[str]) -> None:
    """Retire machines that are spare or too old, the longest idle first. `min` and `warm` are kept."""
    state, staying = draft.state, _staying(draft)
    revisited = {worker.id for worker in state.demand.revisited} if state.demand else set()
    settings, left = state.pool_settings, len(staying)
    for machine in sorted(staying, key=lambda machine: machine.since):
        if machine.id in needed or machine.phase != "ready":
            continue
        if left > state.settings.max_workers:
            why = "max was lowered"
        elif draft.is_due(machine.born_at + settings.ttl_ms):
            why = "it is older than ttl_ms"
        elif machine.id in revisited:
            continue
        elif left > max(settings.min, settings.warm) and draft.is_due(machine.since + settings.idle_reap_ms):
            why = "it was idle for idle_reap_ms"
        else:
            continue
        retire(draft, machine, why)
        left -= 1


def _provision(draft: Draft, plan: Plan) -> None:
    state, cap = draft.state, reached_cap(draft)
    orders = [want.labels for want in plan.to_start]
    short = max(state.pool_settings.min, state.pool_settings.warm) - len(_staying(draft)) - len(orders)
    if cap and short > 0 and not state.top_up_blocked:
        draft.log("topup_budget_blocked", cap.detail)
    state.top_up_blocked = bool(cap and short > 0)
    may_start_more = not cap and not start_refusal(draft) and state.closing_since is None
    if state.listed and may_start_more:
        orders += [()] * min(short, state.settings.max_workers - occupied(draft) - len(orders))
    for labels in orders:
        state.last_number += 1
        while f"worker-{state.last_number}" in state.machines:  # A host from before a reload may have this name.
            state.last_number += 1
        machine = Machine(id=f"worker-{state.last_number}", source=state.source, born_at=state.clock, since=state.clock)
        draft.call("provision", draft.put(machine), labels=labels)


def _destroy(draft: Draft, machine: Machine) -> None:
    state = draft.state
    if machine.phase != "destroying":
        for call in list(state.calls.values()) if state.closing_since is not None else ():
            if (call.machine, call.verb) == (machine.id, "probe"):
                del state.calls[call.id]  # A stop has no time for it.
        if draft.is_calling(machine.id):
            return
        machine = draft.put(machine, phase="destroying", due=0, failures=0, trouble=machine.retiring)
    if not draft.is_calling(machine.id) and draft.is_due(machine.due):
        draft.call("destroy", machine)


def _probe(draft: Draft, machine: Machine) -> None:
    settings = draft.state.pool_settings
    if machine.source.driver == "agent":  # Its connection shows whether it is up, so it is not probed.
        if machine.phase != "ready" and draft.is_due(machine.due):
            draft.put(machine, phase="ready", since=draft.state.clock, trouble=None)
        return
    pause = settings.stale_heartbeat_ms if machine.id in draft.leases else settings.reap_interval_ms
    if draft.is_due(machine.probed_at + pause if machine.phase == "ready" else machine.due):
        draft.call("probe", machine)
