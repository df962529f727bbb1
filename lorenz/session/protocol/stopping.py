"""Why and how a run ends: its agent is closed, its work is wrapped up, and a last report says how it went."""

from msgspec.structs import replace

from lorenz.model.jobs import WrapUpResult
from lorenz.model.messages import Stop
from lorenz.model.runs import Ending
from lorenz.session.protocol.effects import CancelCheck, CloseAgent, Effect, Interrupt, WrapUp
from lorenz.session.protocol.events import BudgetSpent, Failure, WorkFailed, WrappedUp
from lorenz.session.protocol.state import WITH_AGENT, Draft, Stage

TICK_MS = 1000
LAST_TURN_TICKS = 120
TERMINATED = Stop("session_lost: its Session got SIGTERM, or its keeper was killed", "failed", resume=True)
SHARE_SPENT = Stop("it had spent its share of what the caps under `budget` leave", resume=True)
LAST_TURN_TOO_LONG = Stop("its last turn took too long")


def halt(draft: Draft, stop: Stop) -> None:
    """The first stop gives the reason. A later one can only make the run end sooner."""
    state = draft.state
    state.stop = state.stop or stop
    if not stop.after_turn and not state.is_interrupted:
        state.is_interrupted = True
        draft.do(Interrupt())
        draft.do(CancelCheck())
    if state.stage == "unclaimed":
        finish(draft)


def on_orders(draft: Draft) -> None:
    state = draft.state
    if state.orders.stop:
        if state.last_turn_ticks is None:
            state.last_turn_ticks = LAST_TURN_TICKS
        halt(draft, state.orders.stop)


def on_tick(draft: Draft) -> None:
    state, grace_ms = draft.state, draft.state.spec.orphan_grace_ms
    if state.unanswered_ticks * TICK_MS >= grace_ms:
        halt(draft, Stop(f"the daemon was away for over {grace_ms}ms (agent.orphan_grace_ms)", resume=True))
    if state.last_turn_ticks is not None:
        state.last_turn_ticks -= 1
        if state.last_turn_ticks <= 0:
            halt(draft, LAST_TURN_TOO_LONG)


def unless_stopped(draft: Draft, stage: Stage, effect: Effect) -> None:
    """Go on to that stage. Even a stop that lets a turn finish lets nothing new begin."""
    if draft.state.stop:
        finish(draft)
    else:
        draft.enter(stage, effect)


def on_failure(draft: Draft, failure: Failure) -> None:
    state = draft.state
    if isinstance(failure, BudgetSpent):
        halt(draft, SHARE_SPENT)
    if not isinstance(failure, WorkFailed):
        finish(draft)
        return
    if state.stage == "wrapping_up":  # The Coordinator then starts a job for it.
        state.ending = failure.ending
        on_wrapped_up(draft, WrappedUp(WrapUpResult(owes_after_run=True, owes_work=True)))
        return
    # A hook or a checkout that the stop cut short did not fail.
    was_cut_short = state.stop and state.stage in ("preparing", "setting_up") and not failure.ending.needs_person
    finish(draft, None if was_cut_short else failure.ending)


def finish(draft: Draft, ending: Ending | None = None) -> None:
    """Begin to end the run: close its agent, then wrap up. With no `ending`, one is made from `state.stop`."""
    draft.state.ending = ending
    if draft.state.stage in WITH_AGENT:
        draft.enter("closing", CloseAgent())
    else:
        wrap_up(draft)


def wrap_up(draft: Draft) -> None:
    stop = draft.state.stop
    draft.do(CancelCheck())
    draft.enter("wrapping_up", WrapUp(commits_leftovers=bool(stop and stop.hands_back)))


def on_wrapped_up(draft: Draft, wrapped_up: WrappedUp) -> None:
    state, now = draft.state, draft.seen.now
    if state.ending:
        state.ending = replace(state.ending, at=now)
    else:
        assert state.stop
        error = None if state.stop.outcome == "success" else state.stop.reason
        state.ending = Ending(state.stop.outcome, now, error, interrupted=state.stop.resume)
    state.stage, state.result = "ended", wrapped_up.result
    draft.report()
