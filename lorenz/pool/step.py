"""The pool's one transition. It reads no clock, disk or socket, so a history replays exactly.

Workers are granted only in answer to a new Demand. When anything else would change the answer, the pool says so, and
the Coordinator asks again.
"""

from msgspec.structs import replace

from actors.wire import Message
from lorenz.model.messages import COORDINATOR
from lorenz.model.worker_agents import Agents
from lorenz.model.workers import Demand, Placement, PoolChanged
from lorenz.pool import handlers, maintenance, spending
from lorenz.pool.draft import Draft
from lorenz.pool.placement import Plan, plan
from lorenz.pool.state import DriverAnswered, Effect, Saved, Send, SpendCaps, State
from lorenz.pool.statuses import statuses

NOTICE_AGAIN_MS = 2000
SAVE_SPEND_MS = 5000  # What a crash can forget of leased time. A disposable machine's time is never lost.


def step(state: State, event: Message, now: int) -> tuple[State, list[Effect]]:
    draft = Draft(state)
    spending.pass_time(draft, now)
    match event:
        case Demand() if state.answer and event.id == state.answer.id:
            draft.effects.append(Send(COORDINATOR, state.answer))
        case Demand():
            handlers.on_demand(draft, event)
        case DriverAnswered():
            handlers.on_answer(draft, event)
        case Agents():
            handlers.on_worker_agents(draft, event)
    if demand := draft.state.demand:  # Until the first, it knows neither the settings nor the leases.
        maintenance.refresh(draft)
        if draft.state.answer is None:
            _answer(draft, demand)
        _look_ahead(draft, demand)
        _save(draft)
    return draft.state, draft.effects


def _answer(draft: Draft, demand: Demand) -> None:
    state, planned = draft.state, plan(draft, list(demand.wanted))
    state.answer, state.next_notice = Placement(id=demand.id, granted=planned.granted), 0
    draft.recount()
    for worker in planned.granted.values():
        draft.put(state.machines.get(worker.id) or handlers.add(draft, worker, state.source), used=True)
    answered = planned.granted.keys() | planned.refused.keys()
    state.waiting_since = {slot_key: at for slot_key, at in state.waiting_since.items() if slot_key not in answered}
    maintenance.scale(draft, planned)
    state.answer = _placement(draft, demand, planned)
    draft.effects.append(Send(COORDINATOR, state.answer))


def _look_ahead(draft: Draft, demand: Demand) -> None:
    state, last = draft.state, draft.state.answer
    planned = plan(draft, [want for want in demand.wanted if want.slot_key in state.waiting_since])
    maintenance.scale(draft, planned)
    fresh = _placement(draft, demand, planned)
    must_confirm = not state.knows_leases and any(machine.source.disposable for machine in draft.machines)
    has_changed = last and fresh != replace(last, granted={}, refused={})
    if (must_confirm or has_changed) and draft.is_due(state.next_notice):
        state.next_notice = state.clock + NOTICE_AGAIN_MS  # It may get lost.
        draft.wake_at(state.next_notice)
        draft.effects.append(Send(COORDINATOR, PoolChanged()))


def _placement(draft: Draft, demand: Demand, planned: Plan) -> Placement:
    return Placement(
        id=demand.id,
        granted=planned.granted,
        refused=planned.refused,
        full=planned.full,
        workers=statuses(draft),
        closed=_is_closed(draft),
    )


def _is_closed(draft: Draft) -> bool:
    state = draft.state
    if state.closing_since is None:
        return False
    has_driver_answered = state.listed or state.list_error
    may_have_survivors = state.source.disposable and not has_driver_answered
    has_some_to_destroy = any(it.source.disposable and it.id not in draft.has_jobs for it in draft.machines)
    is_drained = not (may_have_survivors or has_some_to_destroy)
    return is_drained or draft.is_due(state.closing_since + state.pool_settings.drain_deadline_ms)


def _save(draft: Draft) -> None:
    state, last = draft.state, draft.state.saved
    if _is_closed(draft):
        state.meter = replace(state.meter, total_ms=0)
    # After a restart each is probed again, so only what a probe can't tell is kept.
    machines = tuple(
        replace(it, phase="starting", since=0, due=0, probed_at=0, failures=0, trouble=None)
        for it in draft.machines
        if it.source.disposable
    )
    is_urgent = (machines, state.last_number) != (last.machines, last.last_number)
    is_urgent |= state.meter.total_ms < last.meter.total_ms
    is_metered = state.pool_settings.spend != SpendCaps() and not state.source.disposable
    if is_urgent or (is_metered and _is_spend_to_be_saved(draft)):
        state.saved = Saved(
            clock=state.clock, wall=state.wall, last_number=state.last_number, meter=state.meter, machines=machines
        )
        draft.effects.insert(0, state.saved)
        if is_metered and spending.running_meters(draft):
            draft.wake_at(state.clock + SAVE_SPEND_MS)


def _is_spend_to_be_saved(draft: Draft) -> bool:
    state, last = draft.state, draft.state.saved
    if state.meter == last.meter and not spending.running_meters(draft):
        return False
    return state.closing_since is not None or draft.is_due(last.clock + SAVE_SPEND_MS)
