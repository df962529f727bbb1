"""From candidate to claim: reserve a seat, lease a worker, read the issue once more, record the run."""

import posixpath

from msgspec.structs import replace

from lorenz.coordinator.draft import Draft
from lorenz.coordinator.gates import Floor, first_refusal, plan
from lorenz.coordinator.state import Reservation, Run, Site, seat
from lorenz.model.issue import Issue
from lorenz.model.messages import POOL, TRACKER, Acknowledge, Demand, Placement, Want
from lorenz.model.places import workspace_name
from lorenz.model.routing import agent_for, agent_routes
from lorenz.model.runs import Worker
from lorenz.model.settings import TrackerSettings, Workflow

DEMAND = "demand"


def choose(draft: Draft) -> None:
    state = draft.state
    planned = list(plan(state, draft.now))
    draft.change_polling(eligible=sum(bool(slots) for _, slots, _ in planned))
    if state.options.dry_run:
        draft.log("dry_run", f"eligible={state.polling.eligible} candidates={len(planned)}")
        return
    state.demand_changed |= bool(state.pool_full)
    for issue, slots, _ in planned:
        for slot in slots:
            state.reservations[seat(issue.id, slot)] = Reservation(issue=issue, slot=slot, at=draft.now)
            state.demand_changed = True


def advance(draft: Draft) -> None:
    state = draft.state
    if not state.demand_changed or DEMAND in state.questions or state.options.dry_run:
        return
    state.demand_changed = False
    held = {seat(run.issue.id, run.slot): run.site.worker for run in draft.books.runs.values()}
    held |= {key: reservation.worker for key, reservation in state.reservations.items() if reservation.worker}
    last_hosts = {key: retry.site.worker.host for key, retry in draft.books.retries.items()}
    wanted = tuple(Want(key, last_hosts.get(key)) for key in state.reservations if key not in held)
    draft.ask(DEMAND, POOL, lambda id: Demand(id, state.workflow.worker, held, wanted))


def on_placement(draft: Draft, answer: Placement) -> None:
    state = draft.state
    topic, demand = draft.answered(answer.id)
    if not topic:
        return
    if state.pool_full and not answer.full:
        draft.poll_soon()
    state.pool_full = answer.full
    for key in (want.seat for want in demand.wanted):
        if (reservation := state.reservations.get(key)) is None:
            continue
        issue = reservation.issue
        if worker := answer.granted.get(key):
            state.reservations[key] = replace(reservation, worker=worker)
            draft.log("run_reserving", f"{issue.identifier} slot={reservation.slot}", issue.id)
            draft.confirm(issue.id)
        else:
            del state.reservations[key]
            draft.log("dispatch_skipped", f"{issue.identifier} worker_host_capacity", issue.id)


def confirm(draft: Draft, readings: dict[str, Issue | str | None], tracker: TrackerSettings) -> None:
    """A reading is the issue, or why it could not be read, or None if it is gone."""
    state = draft.state
    floor = Floor(state, draft.now, ignoring_reservations=True)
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
        elif (refusal := first_refusal(issue, floor)) or reservation.slot not in floor.ready_slots(issue):
            why = refusal.detail if refusal else "its slot is no longer free"
            draft.log("dispatch_skipped", f"{name} stale_before_dispatch ({why})", issue_id)
            freed = True
        else:
            _claim(draft, issue, reservation.slot, floor.size(issue), reservation.worker)
            floor.take(issue, reservation.slot)
            continue
        state.demand_changed = True
    if freed and not state.options.once:
        choose(draft)


def site_for(workflow: Workflow, issue: Issue, worker: Worker, slot: int | None = None) -> Site:
    root = workflow.workspace.root
    if workflow.workspace.isolation == "none":
        return Site(worker, root, None, root)
    folder = posixpath.join(root, workspace_name(issue.identifier))
    return Site(worker, root, folder, folder if slot is None else posixpath.join(folder, str(slot)))


def _claim(draft: Draft, issue: Issue, slot: int, size: int, worker: Worker) -> None:
    workflow, books = draft.state.workflow, draft.books
    retry = books.retries.pop(seat(issue.id, slot), None)
    site = site_for(workflow, issue, worker, slot if size > 1 or workflow.worker.runs_per_worker > 1 else None)
    draft.change_totals(runs=books.totals.runs + 1)
    run = Run(
        id=f"run-{books.totals.runs}",
        issue=issue,
        slot=slot,
        size=size,
        attempt=retry.attempt if retry else 0,
        agent_kind=agent_for(issue, workflow).kind,
        workflow=workflow.digest,
        site=site,
        started_at=draft.now,
        conversation=retry.conversation if retry and retry.site.workspace == site.workspace else None,
        inbox=books.mail.pop(issue.id, ()),
    )
    books.runs[run.id] = run
    if len({*(named := agent_routes(issue, workflow)).values()}) > 1:
        conflict = ", ".join(f"{route}={kind}" for route, kind in named.items())
        draft.log("poll_error", f"{issue.identifier} agent_route_conflict ({conflict})", issue.id)
    draft.log("run_started", f"{issue.identifier} slot={slot}", issue.id)
    draft.send(TRACKER, Acknowledge(workflow.tracker, issue))
