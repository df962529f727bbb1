"""Reading the tracker. A poll lists the active issues, and a lookup reads known issues by id."""

from lorenz.coordinator.dispatch import starting
from lorenz.coordinator.dispatch.gates import unwanted
from lorenz.coordinator.dispatch.ranking import dispatch_order
from lorenz.coordinator.draft import Draft
from lorenz.coordinator.jobs import sweeping
from lorenz.coordinator.state import LOOKUP, POLL, Reading, State, slot_key
from lorenz.coordinator.tasks import follow_ups, parts, reconciling
from lorenz.model.messages import TRACKER, Fetch, Fetched, Refreshing, TrackerChanged
from lorenz.model.settings import TrackerSettings
from lorenz.model.task import Task
from lorenz.model.time import Timer

PROGRESS_MS = 20_000
NEVER_MS = 1 << 50
POLLS_PER_IDLE_READ = 10
IDLE_READ_MS_PER_TASK = 100  # However often the tracker pushes a change.


def on_refresh(draft: Draft) -> None:
    draft.reply(Refreshing(coalesced=POLL in draft.state.requests))
    draft.state.next_idle_read = Timer()
    draft.poll_forge_soon()
    draft.poll_soon()


def on_push(draft: Draft, push: TrackerChanged) -> None:
    if not draft.state.polling.next.is_due(draft.now):
        draft.log("tracker_push", draft.state.workflow.tracker.provider)
    draft.state.to_refresh = draft.state.to_refresh.union(push.issue_ids)
    timer, soonest = draft.state.next_idle_read, IDLE_READ_MS_PER_TASK * len(draft.durable.tasks)
    draft.state.next_idle_read = Timer(timer.since, min(timer.wait, soonest))
    draft.poll_soon()


def on_tick(draft: Draft) -> None:
    state = draft.state
    due = {
        slot_key(task.issue.id, index): (task, slot)
        for task in draft.durable.tasks.values()
        for index, slot in task.slots.items()
        if slot.retry and slot.retry.is_due(draft.now)
    }
    for task, slot in (due[key] for key in sorted(due.keys() - state.announced_due)):
        draft.poll_soon()
        if not (state.options.once or task.phase == "parked"):
            draft.log("retry_timer_due", f"{task.issue.identifier} attempt={slot.attempt}", task.issue.id)
    state.announced_due = frozenset(due)

    if (poll := state.requests.get(POLL)) and state.polling.progress.is_due(draft.now):
        draft.log("poll_progress", f"still polling ({(draft.now - poll.asked_at) // 1000}s elapsed)")
        draft.change_polling(progress=draft.timer(PROGRESS_MS))


def advance(draft: Draft) -> None:
    state = draft.state
    poll_if_due(draft)
    if state.next_idle_read.is_due(draft.now):
        _refresh_idle_tasks(draft)
    if LOOKUP not in state.requests and (state.to_confirm or state.to_refresh):
        _look_up(draft)


def poll_if_due(draft: Draft) -> None:
    state = draft.state
    if POLL not in state.requests and state.polling.next.is_due(draft.now) and not _is_too_early(state):
        _poll(draft)


def _is_too_early(state: State) -> bool:
    """The only poll of `--once` waits for the forge and the jobs that hold workspaces, which keep issues back."""
    if not state.options.once or state.has_polled_once:
        return False
    awaits_forge = state.reads_forge and not state.forge.count and state.intent == "run"
    return awaits_forge or bool(state.busy_workspaces())


def on_fetched(draft: Draft, answer: Fetched) -> None:
    topic, request = draft.answered(answer.id)
    if topic == POLL:
        _on_polled(draft, request, answer)
    elif topic == LOOKUP:
        _on_looked_up(draft, request, answer)
    elif topic == sweeping.SWEEP:
        sweeping.on_fetched(draft, request, answer)


def _poll(draft: Draft) -> None:
    state = draft.state
    if state.reload_error:
        draft.log("workflow_reload_failed", state.reload_error)
    state.to_refresh |= {task.issue.id for task in state.open_tasks() if not _is_idle(state, task)}
    state.to_refresh |= parts.unfinished(state)
    if state.intent != "run" or state.has_polled_once:
        draft.change_polling(next=draft.timer(state.workflow.poll_interval_ms))
        return
    # Whatever asks for a poll from here on gets another one after this.
    draft.change_polling(next=draft.timer(NEVER_MS), progress=draft.timer(PROGRESS_MS))
    draft.ask(POLL, TRACKER, lambda id: Fetch(id, state.workflow.tracker))


def _is_idle(state: State, task: Task) -> bool:
    """Whether the task is read only now and then. There may be thousands, and a poll lists any that turns active."""
    if task.phase in ("working", "parked", "checking") or task.returning or task.issue.id in state.polling.candidates:
        return False
    if task.phase in ("review", "landing"):
        return True
    return not task.missing and unwanted(state, task.issue, state.workflow.tracker) is not None


def _refresh_idle_tasks(draft: Draft) -> None:
    state, tasks = draft.state, draft.state.open_tasks()
    state.to_refresh = state.to_refresh.union(task.issue.id for task in tasks if _is_idle(state, task))
    polls = 1 if state.workflow.delivery else POLLS_PER_IDLE_READ  # A `!land` should not wait long.
    wait = max(polls * state.workflow.poll_interval_ms, IDLE_READ_MS_PER_TASK * len(tasks))
    state.next_idle_read = draft.timer(wait)


def _on_polled(draft: Draft, request: Fetch, answer: Fetched) -> None:
    state = draft.state
    if request.tracker != state.workflow.tracker or state.loading:
        draft.poll_soon()  # The answer is for a workflow that is no longer in force.
        return
    if _is_too_early(state):
        draft.poll_soon()  # A job began while the tracker was asked.
        return
    if state.polling.next != Timer():
        draft.change_polling(next=draft.timer(state.workflow.poll_interval_ms))
    failure = answer.error or answer.listing.error
    error = failure and draft.redact(failure)
    draft.change_polling(count=state.polling.count + 1, last_at=draft.now, error=error, eligible=0)
    if error:
        draft.log("poll_error", error)
    if answer.error:
        return
    for issue_id, fault in answer.listing.unreadable.items():
        if state.polling.unreadable.get(issue_id) != fault:
            draft.log("issue_malformed", fault if issue_id in fault else f"{issue_id} {fault}", issue_id)
    for name, cause in answer.listing.skipped.items():
        if name not in state.polling.skipped:
            draft.log("file_skipped", cause)
    follow_ups.on_listed(draft, answer.listing.issues)
    candidates = {issue.id: issue for issue in sorted(answer.listing.issues, key=dispatch_order)}
    candidates = parts.with_blockers(state, candidates)
    draft.change_polling(candidates=candidates, unreadable=answer.listing.unreadable, skipped=answer.listing.skipped)
    starting.choose(draft)


def _look_up(draft: Draft) -> None:
    state = draft.state
    kept = {run.issue.id: state.workflow_of(run).tracker for run in draft.durable.runs.values()}

    def tracker_of(issue_id: str) -> TrackerSettings:
        return kept.get(issue_id, state.workflow.tracker)

    wanted = sorted(state.to_confirm | state.to_refresh)
    # Trackers take turns, so that none is starved by another's steady needs.
    tracker = tracker_of(wanted[state.requests_made % len(wanted)])
    ids = tuple(issue_id for issue_id in wanted if tracker_of(issue_id) == tracker)
    state.to_confirm, state.to_refresh = state.to_confirm.difference(ids), state.to_refresh.difference(ids)
    draft.ask(LOOKUP, TRACKER, lambda id: Fetch(id, tracker, ids))


def _on_looked_up(draft: Draft, request: Fetch, answer: Fetched) -> None:
    state, ids = draft.state, request.ids or ()
    found = {issue.id: issue for issue in answer.listing.issues}
    error = answer.error or answer.listing.error
    faults = (dict.fromkeys({*ids} - found.keys(), error) if error else {}) | answer.listing.unreadable
    parts.update_states(draft, {issue_id: faults.get(issue_id) or found.get(issue_id) for issue_id in ids})
    found = parts.with_blockers(state, found)
    readings = {issue_id: faults.get(issue_id) or found.get(issue_id) for issue_id in ids}
    for fault in sorted({faults[issue_id] for issue_id in faults.keys() & state.tracked_issues()}):
        draft.log("reconcile_refresh_failed", fault)
    if request.tracker == state.workflow.tracker:
        _update_candidates(draft, readings)
    reconciling.reconcile(draft, readings, request.tracker)
    starting.claim_confirmed(draft, readings, request.tracker)


def _update_candidates(draft: Draft, readings: dict[str, Reading]) -> None:
    old = draft.state.polling.candidates
    changed = {key: read for key, read in readings.items() if not isinstance(read, str) and old.get(key, read) != read}
    if changed:
        is_active = draft.state.workflow.tracker.is_active
        draft.change_polling(
            candidates={key: issue for key, issue in (old | changed).items() if issue and is_active(issue.state)}
        )


def is_reading(state: State) -> bool:
    return bool(state.to_confirm or state.requests.keys() & {POLL, LOOKUP, sweeping.SWEEP})
