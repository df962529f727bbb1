"""From candidate to claim: reserve a slot, lease a worker, read the issue once more, record the run."""

from functools import partial

from msgspec.structs import replace

from lorenz.coordinator.delivery import checks
from lorenz.coordinator.dispatch import budgets, claims
from lorenz.coordinator.dispatch.gates import first_refusal, plan, reviewer_refusal
from lorenz.coordinator.dispatch.occupancy import Occupancy
from lorenz.coordinator.draft import Draft
from lorenz.coordinator.records.jobs import WorkspaceJob, WrapUp
from lorenz.coordinator.records.runs import Reservation
from lorenz.coordinator.state import Reading, State, slot_key
from lorenz.model.issue import Issue
from lorenz.model.messages import POOL
from lorenz.model.runs import REVIEWER, THIS_MACHINE
from lorenz.model.settings import TrackerSettings
from lorenz.model.workers import Demand, Lease, LeaseRequest, Placement

DEMAND = "demand"


def choose(draft: Draft) -> None:
    """Reserve a slot for each candidate that passes the gates."""
    state = draft.state
    state.unplaced = {}
    planned = list(plan(state, draft.now))
    draft.change_polling(eligible=sum(bool(slots) for _, slots, _ in planned))
    if state.options.dry_run:
        draft.log("dry_run", f"eligible={state.polling.eligible} candidates={len(planned)}")
        return
    state.demand_changed |= bool(state.pool_full)
    for issue, slots, refusal in planned:
        task = state.find_open_task(issue.id)
        is_parked = task and task.phase == "parked"
        was_inactive = task and (task.phase in ("review", "landing") or task.missing)
        if refusal and refusal.reason == "parked" and not is_parked:
            draft.confirm(issue.id)  # Its allowance is used up, and a fresh read parks it.
        elif was_inactive:
            state.to_refresh |= {issue.id}  # It is back, though it may have to wait for a slot.
        for slot in slots:
            state.reservations[slot_key(issue.id, slot)] = Reservation(issue=issue, slot=slot, at=draft.now)
            state.demand_changed = True


def advance(draft: Draft) -> None:
    """Tell the Pool which workers are in use and which are wanted, if that has changed."""
    state = draft.state
    if not state.demand_changed or DEMAND in state.requests:
        return
    state.demand_changed = False
    held = {
        slot_key(run.issue.id, run.slot): Lease(run.location.worker, run.issue.id)
        for run in draft.durable.runs.values()
    }
    for job in checks.jobs(state).values():
        if job.location.worker != THIS_MACHINE:
            held[checks.LEASE] = Lease(job.location.worker, checks.LEASE)
    # The merge queue's check gets a worker first, since all that waits to land waits for it.
    needs_worker = checks.needs_job(state) and state.workflow.worker.driver != "local"
    wanted = [LeaseRequest(checks.LEASE, checks.LEASE, affinity_host=state.queue.last_host)] if needs_worker else []
    for key, reservation in state.reservations.items():
        issue = reservation.issue
        if reservation.worker:
            held[key] = Lease(reservation.worker, issue.id)
        else:
            wanted.append(LeaseRequest(key, issue.id, issue.labels, last_host(state, issue.id, reservation.slot)))
    retrying = (slot for task in state.open_tasks() for slot in task.slots.values() if slot.retry)
    demand = partial(
        Demand,
        settings=state.workflow.worker,
        held=held,
        wanted=tuple(wanted),
        in_use_by_jobs=tuple(job.location.worker for job in _jobs_that_hold_workers(state)),
        revisited=tuple(slot.location.worker for slot in retrying if slot.location and slot.location.worker.host),
        worker_failures=dict(state.worker_failures),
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
    state.worker_failures = {
        run: failure for run, failure in state.worker_failures.items() if run not in demand.worker_failures
    }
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


def claim_confirmed(draft: Draft, readings: dict[str, Reading], tracker: TrackerSettings) -> None:
    """Claim each reservation that has a worker, if its issue still passes the gates as it was just read."""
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
                claims.claim_for_reviewer(draft, issue, reservation.worker)
            else:
                claims.claim(draft, issue, reservation.slot, occupancy.size(issue), reservation.worker)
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
