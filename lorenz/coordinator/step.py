"""The Coordinator's one transition. It reads no clock, disk or socket, so a history replays exactly."""

from actors.link import SUPERVISOR
from actors.tree import Finished, Tree
from actors.wire import Message, Tick
from lorenz.coordinator import (
    accounts,
    budgets,
    commands,
    handoffs,
    hearing,
    jobs,
    orders,
    parking,
    polling,
    questions,
    reloading,
    running,
    starting,
    sweeping,
)
from lorenz.coordinator.draft import Draft, Effect
from lorenz.coordinator.events import StorageChanged, WorkflowLoaded, WorkflowRejected, WorkflowSaved, WorkflowsRestored
from lorenz.coordinator.state import State
from lorenz.ledger.event_log import crash_event
from lorenz.model import messages, workers
from lorenz.model.operator import Command


def step(state: State, event: Message, now: int) -> tuple[State, list[Effect]]:
    draft = Draft(state, now)
    _handle(draft, event)
    _advance(draft)
    return draft.state, draft.effects


def _handle(draft: Draft, event: Message) -> None:
    match event:
        case messages.Report():
            running.on_report(draft, event)
        case Tick():
            for failure in questions.repeat(draft):
                _handle(draft, failure)
            polling.on_tick(draft)
            running.on_tick(draft)
            budgets.on_tick(draft)
            accounts.on_tick(draft)
        case messages.Fetched():
            polling.on_fetched(draft, event)
        case messages.TrackerChanged():
            polling.on_push(draft)
        case messages.Refresh():
            polling.on_refresh(draft)
        case messages.CommentsFetched():
            hearing.on_comments(draft, event)
        case messages.NotePosted():
            parking.on_posted(draft, event)
        case messages.Handoff():
            handoffs.on_handoff(draft, event)
        case messages.ToolResult():
            handoffs.on_moved(draft, event)
        case workers.PoolChanged():
            draft.state.demand_changed = True
        case workers.Placement():
            starting.on_placement(draft, event)
        case messages.Census():
            jobs.on_census(draft, event)
        case messages.Workspaces():
            sweeping.on_workspaces(draft, event)
        case messages.Authorize():
            running.on_authorize(draft, event)
        case messages.CallEnded():
            running.on_call_ended(draft, event)
        case messages.Notice():
            draft.log(event.type, event.message, event.issue_id)
        case Command():
            commands.on_command(draft, event)
        case WorkflowSaved():
            draft.state.loading = True
        case WorkflowLoaded():
            reloading.on_loaded(draft, event)
        case WorkflowRejected():
            reloading.on_rejected(draft, event)
        case WorkflowsRestored():
            reloading.on_restored(draft, event)
        case StorageChanged():
            _on_storage(draft, event.error)
        case Tree():
            _on_tree(draft, event)


def _advance(draft: Draft) -> None:
    """Do whatever the state now calls for. Since it looks at the state alone, a lost effect is simply done again."""
    state = draft.state
    jobs.take_census(draft)
    if state.live_jobs is None:
        return  # Nothing starts until it is known what is alive.
    if not state.loading:
        polling.advance(draft)
        hearing.advance(draft)
        parking.advance(draft)
        sweeping.advance(draft)
        if not state.closing and _is_finished(state):
            state.closing = state.demand_changed = True
        starting.advance(draft)
        jobs.advance(draft)
    if state.closing and (state.pool_closed or state.options.dry_run) and not state.finished:
        state.finished = True
        draft.send(
            SUPERVISOR, Finished(int(state.intent == "run" and bool(state.polling.error or state.storage_error)))
        )


def _is_finished(state: State) -> bool:
    if state.intent == "run" and not (state.options.once and state.polling.count):
        return False
    if state.options.dry_run:
        return True
    if state.books.runs or state.live_jobs or state.launches:
        return False
    if state.intent == "stop":
        return True
    return not (state.reservations or state.books.chores or state.books.notes or polling.is_reading(state))


def _on_tree(draft: Draft, tree: Tree) -> None:
    state, seen = draft.state, draft.books.totals.last_crash_at
    for service in tree.services:
        if service.last_crash and service.last_crash.at > seen:
            draft.note(crash_event(service, draft.redact), to_file=False)  # The supervisor has written it.
            draft.change_totals(last_crash_at=max(service.last_crash.at, draft.books.totals.last_crash_at))
            if service.name == messages.TRACKER:
                draft.poll_soon()  # A poll is what makes the new one watch for changes.
            state.demand_changed |= service.name == messages.POOL
    state.intent = tree.intent
    if tree.intent != "run" and state.reservations:
        state.reservations, state.demand_changed = {}, True
    if tree.intent == "stop" and not state.options.dry_run:
        for run in list(draft.books.runs.values()):
            orders.stop(draft, run, messages.Stop("the daemon was stopped"))


def _on_storage(draft: Draft, error: str | None) -> None:
    draft.state.storage_error = error
    draft.log("storage_error" if error else "storage_recovered", error or "the ledger is written again")
    draft.poll_soon()
