"""`step(state, event, seen) -> (state, effects)`. It reads no clock, disk or socket."""

from typing import assert_never

from msgspec.structs import replace

from actors.wire import Tick
from lorenz.model.messages import Checked, Orders
from lorenz.model.runs import Ending
from lorenz.session.protocol import checks, events, messages, reports, stopping, turns
from lorenz.session.protocol.effects import AnswerApprovals, Effect, OpenAgent, PrepareWorkspace, SetUpWorkspace
from lorenz.session.protocol.events import Event, Observation
from lorenz.session.protocol.state import Draft, State


def step(state: State, event: Event, seen: Observation) -> tuple[State, list[Effect]]:
    if state.stage == "ended":
        return state, []  # A later report would hide the one with the ending.
    draft = Draft(replace(state), seen)
    _handle(draft, event)
    checks.advance(draft)
    turns.advance(draft)
    reports.advance(draft)
    return draft.state, draft.effects


def _handle(draft: Draft, event: Event) -> None:
    state = draft.state
    match event:
        case Orders():
            _on_orders(draft, event)
        case Tick():
            stopping.on_tick(draft)
            turns.on_tick(draft)
            reports.on_tick(draft)
        case events.Progressed():
            draft.report(save=event.is_important)
        case events.Terminated():
            stopping.halt(draft, stopping.TERMINATED)
        case events.WorkspacePrepared():
            state.task = event.task
            stopping.unless_stopped(draft, "setting_up", SetUpWorkspace())
        case events.WorkspaceSetUp():
            stopping.unless_stopped(draft, "opening", OpenAgent())
        case events.AgentOpened():
            turns.on_agent_opened(draft, event)
        case events.FilesFetched():
            _on_files(draft, event)
        case events.TurnEnded():
            state.stage, state.last_turn = "turn_ended", event
        case events.Steered():
            messages.on_steered(draft, event)
        case Checked():
            checks.on_checked(draft, event)
        case events.WorkFailed() | events.WorkInterrupted() | events.BudgetSpent():
            stopping.on_failure(draft, event)
        case events.AgentClosed():
            stopping.wrap_up(draft)
        case events.WrappedUp():
            stopping.on_wrapped_up(draft, event)
        case _:
            assert_never(event)


def _on_orders(draft: Draft, orders: Orders) -> None:
    state = draft.state
    state.orders = orders
    reports.on_orders(draft)
    stopping.on_orders(draft)
    checks.on_orders(draft)
    messages.offer(draft)
    if orders.answers and not state.is_interrupted:
        draft.do(AnswerApprovals(orders.answers))
    if state.stage != "unclaimed":
        return
    if state.spec.failure:
        stopping.finish(draft, Ending("failed", draft.seen.now, state.spec.failure))
    else:
        draft.enter("preparing", PrepareWorkspace())


def _on_files(draft: Draft, fetched: events.FilesFetched) -> None:
    draft.state.lacks_files = fetched.is_incomplete
    match fetched.request.purpose:
        case "prompt":
            turns.start(draft, fetched.files)
        case "steering":
            messages.on_files(draft, fetched)
        case "handoff":
            checks.on_files(draft, fetched)
