"""When the daemon may exit: after a stop, a drain, or the work of `--once`."""

from actors.link import SUPERVISOR
from actors.tree import Finished
from lorenz.coordinator.delivery import progress
from lorenz.coordinator.dispatch import polling
from lorenz.coordinator.draft import Draft
from lorenz.coordinator.state import State
from lorenz.model import messages


def wants_to_exit(state: State) -> bool:
    return state.intent != "run" or state.has_polled_once


def may_exit(state: State, now: int) -> bool:
    """A stop waits only for runs and for jobs that save work. A drain waits for all that needs no person."""
    if not wants_to_exit(state):
        return False
    if state.given_up:
        return True
    if state.durable.runs or state.live_jobs or state.launches:
        return False
    if state.intent == "stop":
        return not any(state.must_end_before_a_stop(job) for job in state.ready_jobs().values())
    can_deliver = not (state.polling.error or state.storage_error)
    if can_deliver and progress.is_busy(state, now):
        return False
    is_moving = any(isinstance(each.message, messages.MoveIssue) for each in state.requests.values())
    is_using_tracker = is_moving or state.durable.comments or polling.is_reading(state)
    return not (state.reservations or state.ready_jobs() or is_using_tracker)


def finish(draft: Draft) -> None:
    """Tell the supervisor, once. Only `--once` can end with a status that says it failed."""
    state = draft.state
    if not state.finished:
        state.finished = True
        has_failed = bool(state.polling.error or state.storage_error or state.forge.error)
        draft.send(SUPERVISOR, Finished(int(state.intent == "run" and has_failed)))
