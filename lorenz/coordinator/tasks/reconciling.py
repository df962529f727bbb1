"""Bringing tasks and their runs in line with what the tracker says now."""

from msgspec.structs import replace

from lorenz.coordinator.delivery import readiness
from lorenz.coordinator.dispatch.gates import unwanted
from lorenz.coordinator.draft import Draft
from lorenz.coordinator.forge import endings
from lorenz.coordinator.runs import watching
from lorenz.coordinator.state import Reading
from lorenz.coordinator.tasks import announcements, comments, follow_ups, lifecycle, moving, parking, phases
from lorenz.model.issue import Issue, is_cancellation, state_key
from lorenz.model.settings import TrackerSettings
from lorenz.model.task import Task
from lorenz.model.time import DAY_MS, Timer

MISSING_MS = 60_000  # A rebase or a sync takes a card away for a moment.
MISSING_IN_REVIEW_MS = 3 * DAY_MS  # Longer, since no poll would list an inactive issue that came back.
UNLISTED_MS = 60_000


def reconcile(draft: Draft, readings: dict[str, Reading], tracker: TrackerSettings) -> None:
    for issue_id, reading in readings.items():
        task = draft.durable.tasks.get(issue_id)
        # A read that began before the latest need for one may miss what caused that need.
        is_fresh = issue_id not in draft.state.to_confirm
        if task and task.is_open:
            _reconcile_open(draft, task, reading, tracker, is_fresh)
        task = draft.durable.tasks.get(issue_id)
        if task and not task.is_open and isinstance(reading, Issue) and is_fresh:
            _reconcile_finished(draft, task, reading, tracker)
        if isinstance(reading, Issue) and not tracker.is_terminal(reading.state):
            _park_if_held(draft, reading)


def _is_wanted(draft: Draft, issue: Issue, tracker: TrackerSettings) -> bool:
    return not unwanted(draft.state, issue, tracker)


def _park_if_held(draft: Draft, issue: Issue) -> None:
    if reason := follow_ups.pop_park_reason(draft, issue.id):
        lifecycle.open_task(draft, issue)
        parking.park(draft, issue.id, reason)


def _reconcile_finished(draft: Draft, task: Task, issue: Issue, tracker: TrackerSettings) -> None:
    if _is_wanted(draft, issue, tracker):
        _reconcile_open(draft, lifecycle.open_task(draft, issue), issue, tracker, is_fresh=True)
        return
    # What a missing issue last looked like decides how it is reopened, so that is kept.
    is_same_card = not (task.missing or lifecycle.is_another_card(task, issue))
    if is_same_card and issue.state != task.issue.state and tracker == draft.state.workflow.tracker:
        draft.change_task(issue.id, issue=issue)


def _reconcile_open(draft: Draft, task: Task, reading: Reading, tracker: TrackerSettings, is_fresh: bool) -> None:
    state, issue_id = draft.state, task.issue.id
    runs = state.runs_of(issue_id)
    is_replaced = isinstance(reading, Issue) and lifecycle.is_another_card(task, reading)
    if is_replaced:
        reading = None
    if isinstance(reading, Issue):
        comments.check_for_new(draft, reading)
    # Its runs keep the tracker that they started with.
    applies = is_fresh and tracker == (state.workflow_of(runs[0]) if runs else state.workflow).tracker
    if applies and isinstance(reading, Issue):
        _on_found(draft, task, reading, tracker)
    for run in runs:
        watching.on_read(draft, draft.durable.runs[run.id], reading, tracker, is_fresh)
    if not applies or isinstance(reading, str):
        return
    if reading is None and task.missing is None:
        is_handed_in = task.phase in readiness.HANDED_IN
        draft.change_task(issue_id, missing=draft.timer(MISSING_IN_REVIEW_MS if is_handed_in else MISSING_MS))
    task = draft.durable.tasks[issue_id]
    if not (runs or state.is_wrapping_up(issue_id) or readiness.may_have_landed(state, task)):
        _reconcile_idle(draft, task, reading, is_replaced)


def _on_found(draft: Draft, before: Task, issue: Issue, tracker: TrackerSettings) -> None:
    task = draft.change_task(issue.id, issue=issue, missing=None)
    if before.missing:
        draft.poll_soon()
    if issue.blockers != before.issue.blockers:
        draft.state.next_survey = Timer()  # It may need a restack.
    if readiness.may_have_landed(draft.state, task):
        return
    was_moved = state_key(issue.state) != state_key(before.issue.state)
    task = _follow_approval(draft, task, was_moved)
    if was_moved and task.returning and not tracker.is_active(issue.state):
        task = draft.change_task(issue.id, returning=(), obstacle=None)  # A person has decided otherwise.
    if task.phase == "parked" and was_moved:
        agent_may_have_moved_it = any(run.may_have_moved_its_issue for run in draft.state.runs_of(issue.id))
        if not (agent_may_have_moved_it and tracker.is_active(issue.state)):
            parking.unpark(draft, issue.id, f"moved to {issue.state}", renews=not agent_may_have_moved_it)
    if not tracker.is_active(issue.state) and draft.state.is_ready_to_move(task):
        draft.change_task(issue.id, handed_back=True)  # The move was made, and its answer lost.
    if tracker.is_active(issue.state) and not readiness.has_approval(task):
        if task.handed_back or task.returning:
            lifecycle.send_back(draft, draft.durable.tasks[issue.id])
        if task.handed_back or task.phase == "review":
            phases.settle(draft, issue.id, f"it was sent back to {issue.state}")
    if _is_wanted(draft, issue, tracker):
        parking.enforce_budget(draft, draft.durable.tasks[issue.id])
    if task.phase == "landing":
        draft.change_queue(confirmed=draft.state.queue.confirmed | {issue.id})


def _follow_approval(draft: Draft, task: Task, was_moved: bool) -> Task:
    """A person's approval holds while the issue stays where the first read after it found it."""
    issue, chosen = task.issue, task.chosen
    if chosen is None or chosen.approval is None:
        return task
    approval, was_canceled = chosen.approval, was_moved and is_cancellation(issue.state)
    if approval.state is None and not was_canceled:
        pinned = replace(chosen, approval=replace(approval, state=issue.state))
        return draft.change_slot(issue.id, chosen.slot, submission=pinned)
    is_unmoved = approval.state is not None and state_key(approval.state) == state_key(issue.state)
    return task if is_unmoved else lifecycle.withdraw_approvals(draft, issue.id)


def _reconcile_idle(draft: Draft, task: Task, issue: Issue | None, is_replaced: bool) -> None:
    """For a task with no run, whose issue has just been read."""
    issue_id, tracker = task.issue.id, draft.state.workflow.tracker
    why = watching.why_unwanted(draft.state, issue, tracker)
    # With `delivery`, an agent finishes nothing, and other events say what became of its work.
    may_announce = task.just_succeeded and not draft.state.workflow.delivery
    if issue and may_announce and not tracker.is_active(issue.state):
        announcements.notify(draft, "issue_finished", issue, f"moved to {issue.state}")
    if why and why.reason != "terminal" and any(slot.retry for slot in task.slots.values()):
        draft.log("run_reconciled", f"{task.issue.identifier} {why.reason}", issue_id)
    _drop_needless_retries(draft, task, is_wanted=why is None)
    task = draft.change_task(issue_id, just_succeeded=False)
    is_to_land = task.phase == "landing" and readiness.has_approval(task)
    is_in_use = task.attached or task.returning or is_to_land
    is_gone_for_good = task.missing and (is_replaced or task.missing.is_due(draft.now))
    if issue and tracker.is_terminal(issue.state) and not is_in_use:
        if not endings.must_read_first(draft, task):
            lifecycle.close_finished(draft, task)
    elif is_gone_for_good:
        lifecycle.close_missing(draft, task)
    else:
        phases.settle(draft, issue_id, why.detail if why else "it waits for its next run")
        if issue and task.returning:
            moving.move_back(draft, task)
        elif why is None:
            moving.move_if_ready(draft, task)


def _drop_needless_retries(draft: Draft, task: Task, is_wanted: bool) -> None:
    polling, size = draft.state.polling, draft.state.size_for(task.issue)
    is_unlisted = task.issue.id not in polling.candidates and not polling.error
    for index, slot in task.slots.items():
        # The tracker may hold an active issue back from its candidates, for a reason of its own.
        is_long_overdue = slot.retry and (polling.last_at or 0) > slot.retry.due_at + UNLISTED_MS
        is_held_back = is_unlisted and is_long_overdue
        if not is_wanted or index >= size or is_held_back:
            draft.change_slot(task.issue.id, index, retry=None, attempt=0, error=None)
            draft.state.demand_changed |= bool(slot.retry and slot.location and slot.location.worker.host)
