"""The Coordinator's only entry point for decisions. It reads no clock, disk or socket, so tests can replay it."""

from actors.tree import Tree
from actors.wire import Message, Tick
from lorenz.coordinator import dry_run, exiting, resending
from lorenz.coordinator.delivery import approving, landed, progress, queue, reviewing, surveying
from lorenz.coordinator.dispatch import accounts, budgets, polling, starting
from lorenz.coordinator.draft import Draft
from lorenz.coordinator.effects import Effect
from lorenz.coordinator.events import (
    StorageChanged,
    TasksRecalled,
    WorkflowLoaded,
    WorkflowRejected,
    WorkflowSaved,
    WorkflowsRestored,
)
from lorenz.coordinator.forge import answers
from lorenz.coordinator.jobs import launching, sweeping
from lorenz.coordinator.runs import handoffs, orders, reports
from lorenz.coordinator.state import State
from lorenz.coordinator.tasks import announcements, commands, comments, follow_ups, lifecycle, moving, pausing
from lorenz.coordinator.workflow import reloading
from lorenz.ledger.event_log import crash_event
from lorenz.model import delivery, messages, workers
from lorenz.model.forge_requests import ForgeAnswer
from lorenz.model.operator import Command, Land


def step(state: State, event: Message, now: int) -> tuple[State, list[Effect]]:
    """The state after the event, and what the actor must do. The given state is left unchanged."""
    draft = Draft(state, now)
    if state.options.dry_run:
        dry_run.handle(draft, event, as_usual=_handle)
        dry_run.advance(draft)
        return draft.state, dry_run.harmless(draft.effects)
    _handle(draft, event)
    asks_for_a_read = draft.state.to_confirm != state.to_confirm
    if asks_for_a_read or not _is_routine(state, event):
        _advance(draft)
    return draft.state, draft.effects


def _is_routine(state: State, event: Message) -> bool:
    """Whether the next Tick is soon enough for what may follow from it.

    Every run sends these all the time, and `_advance` looks at every task. So their cost would grow with the square of
    the number of runs.
    """
    if isinstance(event, messages.Report):
        session = state.sessions.get(event.run)
        is_first_or_checked = session is None or event.checked != session.report.checked
        return not (is_first_or_checked or event.between_turns or event.approvals)
    return isinstance(event, messages.Authorize)


def _handle(draft: Draft, event: Message) -> None:
    match event:
        case messages.Report():
            reports.on_report(draft, event)
        case Tick():
            lifecycle.on_tick(draft)
            for failure in resending.resend(draft):
                _handle(draft, failure)
            polling.on_tick(draft)
            reports.on_tick(draft)
            budgets.on_tick(draft)
            accounts.on_tick(draft)
            launching.on_tick(draft)
        case messages.Fetched():
            polling.on_fetched(draft, event)
        case messages.TrackerChanged():
            polling.on_push(draft, event)
        case messages.Refresh():
            polling.on_refresh(draft)
        case messages.CommentsFetched():
            comments.on_comments(draft, event)
        case messages.NotePosted():
            announcements.on_posted(draft, event)
        case messages.Handoff():
            handoffs.on_handoff(draft, event)
        case messages.ToolResult():
            handoffs.on_tool_result(draft, event)
        case messages.IssueMoved():
            _on_moved(draft, event)
        case messages.AskQuestion():
            pausing.on_question(draft, event)
        case messages.AwaitParts():
            pausing.on_split(draft, event)
        case messages.GiveVerdict():
            reviewing.on_verdict(draft, event)
        case Land():
            approving.on_land(draft, event)
        case delivery.Surveyed():
            surveying.on_surveyed(draft, event)
        case delivery.BatchMerged():
            queue.on_merged(draft, event)
        case delivery.Published():
            queue.on_published(draft, event)
        case ForgeAnswer():
            answers.on_answer(draft, event)
        case TasksRecalled():
            lifecycle.on_recalled(draft, event)
        case workers.PoolChanged():
            draft.state.demand_changed = True
        case workers.Placement():
            starting.on_placement(draft, event)
        case messages.LiveJobs():
            launching.on_live_jobs(draft, event)
        case messages.Workspaces():
            sweeping.on_workspaces(draft, event)
        case messages.Authorize():
            reports.on_authorize(draft, event)
        case messages.FileIssue():
            follow_ups.on_file(draft, event)
        case messages.CallEnded():
            reports.on_call_ended(draft, event)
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


def _on_moved(draft: Draft, answer: messages.IssueMoved) -> None:
    topic, request = draft.answered(answer.id)
    if topic.startswith(landed.TOPIC):
        landed.on_moved(draft, request, answer)
    elif topic.startswith(moving.BACK):
        moving.on_moved_back(draft, request, answer)
    elif topic and not handoffs.on_moved(draft, request, answer):
        moving.on_moved(draft, request, answer)


def _advance(draft: Draft) -> None:
    """Start whatever the state now calls for. It looks only at the state, so a lost effect is produced again."""
    state = draft.state
    launching.ask_for_jobs(draft)
    if state.live_jobs is None:
        return  # Nothing starts until it is known what is alive.
    if not state.loading:
        progress.advance(draft)
        polling.advance(draft)
        comments.advance(draft)
        announcements.advance(draft)
        sweeping.advance(draft)
        if not state.closing and exiting.may_exit(state, draft.now):
            state.closing = state.demand_changed = True
        starting.advance(draft)
        launching.advance(draft)
    if state.closing and state.pool_closed:
        exiting.finish(draft)


def _on_tree(draft: Draft, tree: Tree) -> None:
    state, seen = draft.state, draft.durable.totals.last_crash_at
    for service in tree.services:
        if service.last_crash and service.last_crash.at > seen:
            draft.add_event(crash_event(service, draft.redact), to_file=False)  # The supervisor has written it.
            draft.change_totals(last_crash_at=max(service.last_crash.at, draft.durable.totals.last_crash_at))
            if service.name == messages.TRACKER:
                draft.poll_soon()  # A poll is what makes the new one watch for changes.
            state.demand_changed |= service.name == messages.POOL
    state.intent = tree.intent
    if tree.intent != "run" and state.reservations:
        state.reservations, state.demand_changed = {}, True
    if tree.intent == "stop":
        for run in list(draft.durable.runs.values()):
            orders.stop(draft, run, messages.Stop("the daemon was stopped", resume=True))


def _on_storage(draft: Draft, error: str | None) -> None:
    draft.state.storage_error = error
    draft.log("storage_error" if error else "storage_recovered", error or "the ledger is written again")
    draft.poll_soon()
