"""From candidate to claim: reserve a slot, lease a worker, read the issue once more, record the run."""

from functools import partial
from itertools import count
from typing import Any

from msgspec.structs import replace

from lorenz.coordinator.delivery import checks, readiness, stacks
from lorenz.coordinator.dispatch import accounts, budgets
from lorenz.coordinator.dispatch.gates import Occupancy, first_refusal, plan, reviewer_refusal
from lorenz.coordinator.dispatch.locations import earlier_locations, goes_on_in_subfolder, location_for
from lorenz.coordinator.draft import Draft
from lorenz.coordinator.state import Reading, Reservation, Run, State, WorkspaceJob, WrapUp, slot_key
from lorenz.coordinator.tasks import lifecycle, phases
from lorenz.model.issue import Issue
from lorenz.model.messages import POOL, TRACKER, Acknowledge
from lorenz.model.routing import agent_for, agent_routes, unknown_route
from lorenz.model.runs import REVIEWER, THIS_MACHINE, Worker
from lorenz.model.settings import TrackerSettings
from lorenz.model.task import CommentCursor
from lorenz.model.workers import Demand, Lease, Placement, Want
from lorenz.model.workspaces import Change, WorkspaceLocation

DEMAND = "demand"
REVIEW_FOLDER = "lorenz-review"


def choose(draft: Draft) -> None:
    state = draft.state
    state.unplaced = {}
    planned = list(plan(state, draft.now))
    draft.change_polling(eligible=sum(bool(slots) for _, slots, _ in planned))
    if state.options.dry_run:
        draft.log("dry_run", f"eligible={state.polling.eligible} candidates={len(planned)}")
        return
    state.demand_changed |= bool(state.pool_full)
    for issue, slots, refusal in planned:
        task = draft.durable.tasks.get(issue.id)
        if refusal and refusal.reason == "parked" and not (task and task.phase == "parked"):
            draft.confirm(issue.id)  # Its allowance is used up, and a fresh read parks it.
        elif task and task.is_open and (task.phase in ("review", "landing") or task.missing):
            state.to_refresh |= {issue.id}  # It is back, though it may have to wait for a slot.
        for slot in slots:
            state.reservations[slot_key(issue.id, slot)] = Reservation(issue=issue, slot=slot, at=draft.now)
            state.demand_changed = True


def advance(draft: Draft) -> None:
    state = draft.state
    if not state.demand_changed or DEMAND in state.questions:
        return
    state.demand_changed = False
    held = {
        slot_key(run.issue.id, run.slot): Lease(run.location.worker, run.issue.id)
        for run in draft.durable.runs.values()
    }
    for job in checks.jobs(state).values():
        if job.location.worker != THIS_MACHINE:
            held[checks.LEASE] = Lease(job.location.worker, checks.LEASE)
    # It comes first, since all that waits to land waits for it.
    needs_worker = checks.needs_job(state) and state.workflow.worker.driver != "local"
    wanted = [Want(checks.LEASE, checks.LEASE, affinity_host=state.queue.last_host)] if needs_worker else []
    for key, reservation in state.reservations.items():
        issue = reservation.issue
        if reservation.worker:
            held[key] = Lease(reservation.worker, issue.id)
        else:
            wanted.append(Want(key, issue.id, issue.labels, last_host(state, issue.id, reservation.slot)))
    retrying = (slot for task in state.open_tasks() for slot in task.slots.values() if slot.retry)
    demand = partial(
        Demand,
        settings=state.workflow.worker,
        held=held,
        wanted=tuple(wanted),
        in_use_by_jobs=tuple(job.location.worker for job in _jobs_that_hold_workers(state)),
        revisited=tuple(slot.location.worker for slot in retrying if slot.location and slot.location.worker.host),
        poisoned=dict(state.poisoned),
        closing=state.closing,
    )
    draft.ask(DEMAND, POOL, lambda id: demand(id=id))


def last_host(state: State, issue_id: str, index: int) -> str | None:
    """Where the slot's workspace and conversation are."""
    task = state.durable.tasks.get(issue_id)
    location = task and task.slot(index).location
    return location.worker.host if location else None


def _jobs_that_hold_workers(state: State) -> list[WorkspaceJob]:
    ready = state.ready_jobs()
    jobs = (job for key, job in state.durable.jobs.items() if key in ready or isinstance(job, WrapUp))
    return [job for job in jobs if isinstance(job, WorkspaceJob)]


def on_placement(draft: Draft, answer: Placement) -> None:
    state = draft.state
    topic, demand = draft.answered(answer.id)
    if not topic:
        return
    if state.pool_full and not answer.full:
        draft.poll_soon()
    state.pool_full, state.workers, state.pool_closed = answer.full, answer.workers, answer.closed
    state.poisoned = {run: poison for run, poison in state.poisoned.items() if run not in demand.poisoned}
    for key in (want.slot_key for want in demand.wanted):
        if key == checks.LEASE:
            checks.on_placement(draft, answer)
        if (reservation := state.reservations.get(key)) is None:
            continue
        issue = reservation.issue
        if worker := answer.granted.get(key):
            state.reservations[key] = replace(reservation, worker=worker)
            draft.log("run_reserving", f"{issue.identifier} slot={reservation.slot}", issue.id)
            draft.confirm(issue.id)
        elif unplaced := answer.refused.get(key):
            del state.reservations[key]
            state.unplaced[issue.id] = unplaced
            cause = "" if unplaced.reason == "worker_host_capacity" else f" ({unplaced.reason}: {unplaced.detail})"
            draft.log("dispatch_skipped", f"{issue.identifier} worker_host_capacity{cause}", issue.id)


def confirm(draft: Draft, readings: dict[str, Reading], tracker: TrackerSettings) -> None:
    state = draft.state
    occupancy = Occupancy(state, draft.now, ignoring_reservations=True)
    freed = False
    for key, reservation in list(state.reservations.items()):
        issue_id, name = reservation.issue.id, reservation.issue.identifier
        if not reservation.worker or issue_id not in readings or issue_id in state.to_confirm:
            continue
        if state.loading:
            draft.confirm(issue_id)  # Again, once it is known which workflow is in force.
            continue
        del state.reservations[key]
        issue = readings[issue_id]
        if tracker != state.workflow.tracker:
            draft.log("dispatch_skipped", f"{name} retained_run_ownership", issue_id)
        elif isinstance(issue, str):
            draft.log("dispatch_refresh_failed", f"{name} {issue}", issue_id)
        elif issue is None:
            draft.log("dispatch_skipped", f"{name} missing_before_dispatch", issue_id)
            freed = True
        elif why := _why_not(issue, reservation.slot, occupancy):
            draft.log("dispatch_skipped", f"{name} stale_before_dispatch ({why})", issue_id)
            freed = True
        else:
            if reservation.slot == REVIEWER:
                _claim_for_reviewer(draft, issue, reservation.worker)
            else:
                _claim(draft, issue, reservation.slot, occupancy.size(issue), reservation.worker)
            occupancy.take(issue, reservation.slot)
            continue
        state.demand_changed = True
    if freed and not state.options.once:
        choose(draft)


def _why_not(issue: Issue, slot: int, occupancy: Occupancy) -> str | None:
    if slot == REVIEWER:
        refusal, is_free = reviewer_refusal(issue, occupancy), issue.id not in occupancy.taken
        if overspent := budgets.overspent(occupancy.state, issue):
            return overspent
    else:
        refusal, is_free = first_refusal(issue, occupancy), slot in occupancy.ready_slots(issue)
    if refusal:
        return refusal.detail
    return None if is_free else "its slot is no longer free"


def _drop_postponed_jobs(draft: Draft, run: Run) -> None:
    """The run takes over the workspace that they were waiting to reach."""
    for key, job in list(draft.durable.jobs.items()):
        if not isinstance(job, WorkspaceJob) or (isinstance(job, WrapUp) and job.slot != run.slot):
            continue
        owner = draft.state.owner_of(draft.durable.tasks[run.issue.id])
        if job.owner == owner and job.location.worker.host == run.location.worker.host:
            del draft.durable.jobs[key]


def _claim(draft: Draft, issue: Issue, index: int, size: int, worker: Worker) -> None:
    workflow, task = draft.state.workflow, lifecycle.open_task(draft, issue)
    slot = task.slot(index)
    has_subfolder = size > 1 or workflow.worker.runs_per_worker > 1 or goes_on_in_subfolder(slot)
    location = location_for(workflow, issue.identifier, worker, index if has_subfolder else None)
    stack = stacks.stack_of(draft.state, issue)
    run = _add_run(draft, issue, index, size, location, attempt=slot.attempt, stack=stack)
    earlier = earlier_locations(slot, location, workflow.worker.disposable)
    draft.change_slot(issue.id, index, location=location, earlier_locations=earlier, retry=None, error=None)
    builds_on = tuple(change.owner.issue_id for change in stack)
    position = issue.issue_event_cursor
    cursor = task.cursor or (None if position is None else CommentCursor(position, position))
    draft.change_task(issue.id, issue=issue, size=size, cursor=cursor, builds_on=builds_on, unstackable=())
    _drop_postponed_jobs(draft, run)
    phases.enter(draft, issue.id, "working", f"{run.id} was started")
    if len({*(named := agent_routes(issue, workflow)).values()}) > 1:
        conflict = ", ".join(f"{route}={kind}" for route, kind in named.items())
        draft.log("poll_error", f"{issue.identifier} agent_route_conflict ({conflict})", issue.id)
    if remark := unknown_route(issue, workflow):
        draft.log("agent_route_unknown", f"{issue.identifier} {remark}", issue.id)
    draft.log("run_started", f"{issue.identifier} slot={index}", issue.id)
    draft.send(TRACKER, Acknowledge(workflow.tracker, issue))


def _claim_for_reviewer(draft: Draft, issue: Issue, worker: Worker) -> None:
    state, task = draft.state, draft.durable.tasks[issue.id]
    # Its folder has the lowest free number, so one that a killed reviewer left is soon used again.
    in_use = {run.location.folder for run in draft.durable.runs.values() if run.location.worker.host == worker.host}
    locations = (location_for(state.workflow, f"{REVIEW_FOLDER}-{number}", worker) for number in count(1))
    location = next(each for each in locations if each.folder not in in_use)
    owner, waiting = state.owner_of(task), readiness.to_review(state, task)
    shown = tuple(Change(owner, issue.identifier, each.slot, each.commit or "") for each in waiting)
    _add_run(draft, issue, REVIEWER, task.size, location, attempt=task.spend.failed_reviews, shown=shown)
    draft.log("run_started", f"{issue.identifier} reviewer", issue.id)


def _add_run(draft: Draft, issue: Issue, slot: int, size: int, location: WorkspaceLocation, **details: Any) -> Run:
    workflow, number = draft.state.workflow, draft.durable.totals.runs + 1
    draft.change_totals(runs=number)
    run = draft.durable.runs[f"run-{number}"] = Run(
        id=f"run-{number}",
        issue=issue,
        slot=slot,
        size=size,
        agent_kind=agent_for(issue, workflow, slot).kind,
        workflow=workflow.digest,
        location=location,
        started_at=draft.now,
        started_in=issue.state,
        **details,
    )
    accounts.on_claim(draft, run)
    return run
