"""From candidate to claim: reserve a seat, lease a worker, read the issue once more, record the run."""

import posixpath
from functools import partial

from msgspec.structs import replace

from lorenz.coordinator import accounts
from lorenz.coordinator.draft import Draft
from lorenz.coordinator.gates import Floor, first_refusal, plan
from lorenz.coordinator.state import Cursor, Reservation, Run, Site, seat
from lorenz.model.issue import Issue
from lorenz.model.messages import POOL, TRACKER, Acknowledge
from lorenz.model.routing import agent_for, agent_routes
from lorenz.model.runs import Worker
from lorenz.model.settings import TrackerSettings, Workflow
from lorenz.model.state_paths import workspace_name
from lorenz.model.workers import Demand, Lease, Placement, Want

DEMAND = "demand"


def choose(draft: Draft) -> None:
    state = draft.state
    state.no_place = {}
    planned = list(plan(state, draft.now))
    draft.change_polling(eligible=sum(bool(slots) for _, slots, _ in planned))
    if state.options.dry_run:
        draft.log("dry_run", f"eligible={state.polling.eligible} candidates={len(planned)}")
        return
    state.demand_changed |= bool(state.pool_full)
    for issue, slots, refusal in planned:
        if refusal and refusal.reason == "parked" and issue.id not in draft.books.parked:
            draft.confirm(issue.id)  # Its allowance is used up, and a fresh read parks it.
        for slot in slots:
            state.reservations[seat(issue.id, slot)] = Reservation(issue=issue, slot=slot, at=draft.now)
            state.demand_changed = True


def advance(draft: Draft) -> None:
    state = draft.state
    if not state.demand_changed or DEMAND in state.questions or state.options.dry_run:
        return
    state.demand_changed = False
    held = {seat(run.issue.id, run.slot): Lease(run.site.worker, run.issue.id) for run in draft.books.runs.values()}
    wanted = []
    for key, reservation in state.reservations.items():
        issue, retry = reservation.issue, draft.books.retries.get(key)
        if reservation.worker:
            held[key] = Lease(reservation.worker, issue.id)
        else:
            wanted.append(Want(key, issue.id, issue.labels, retry.site.worker.host if retry else None))
    demand = partial(
        Demand,
        settings=state.workflow.worker,
        held=held,
        wanted=tuple(wanted),
        tidying=tuple(chore.site.worker for chore in draft.books.chores.values()),
        revisited=tuple(retry.site.worker for retry in draft.books.retries.values() if retry.site.worker.host),
        poisoned=dict(state.poisoned),
        closing=state.closing,
    )
    draft.ask(DEMAND, POOL, lambda id: demand(id=id))


def on_placement(draft: Draft, answer: Placement) -> None:
    state = draft.state
    topic, demand = draft.answered(answer.id)
    if not topic:
        return
    if state.pool_full and not answer.full:
        draft.poll_soon()
    state.pool_full, state.workers, state.pool_closed = answer.full, answer.workers, answer.closed
    state.poisoned = {run: poison for run, poison in state.poisoned.items() if run not in demand.poisoned}
    for key in (want.seat for want in demand.wanted):
        if (reservation := state.reservations.get(key)) is None:
            continue
        issue = reservation.issue
        if worker := answer.granted.get(key):
            state.reservations[key] = replace(reservation, worker=worker)
            draft.log("run_reserving", f"{issue.identifier} slot={reservation.slot}", issue.id)
            draft.confirm(issue.id)
        elif no_place := answer.refused.get(key):
            del state.reservations[key]
            state.no_place[issue.id] = no_place
            cause = "" if no_place.reason == "worker_host_capacity" else f" ({no_place.reason}: {no_place.detail})"
            draft.log("dispatch_skipped", f"{issue.identifier} worker_host_capacity{cause}", issue.id)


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


def root_on(worker: Worker, workflow: Workflow) -> str:
    return (worker.host and workflow.workspace.remote_root) or workflow.workspace.root


def site_for(workflow: Workflow, issue: Issue, worker: Worker, slot: int | None = None) -> Site:
    root = root_on(worker, workflow)
    if workflow.workspace.isolation == "none":
        return Site(worker, root, None, root)
    folder = posixpath.join(root, workspace_name(issue.identifier))
    return Site(worker, root, folder, folder if slot is None else posixpath.join(folder, str(slot)))


def _claim(draft: Draft, issue: Issue, slot: int, size: int, worker: Worker) -> None:
    workflow, books = draft.state.workflow, draft.books
    retry = books.retries.pop(seat(issue.id, slot), None)
    site = site_for(workflow, issue, worker, slot if size > 1 or workflow.worker.runs_per_worker > 1 else None)
    # A disposable worker takes its workspaces along when it goes.
    earlier = (*retry.earlier_sites, retry.site) if retry and not workflow.worker.disposable else ()
    same_place = retry and (retry.site.worker.host, retry.site.workspace) == (worker.host, site.workspace)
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
        conversation=retry.conversation if retry and same_place else None,
        inbox=books.mail.pop(issue.id, ()),
        earlier_sites=tuple(old for old in earlier if (old.worker.host, old.folder) != (worker.host, site.folder)),
    )
    books.runs[run.id] = run
    accounts.on_claim(draft, run)
    if issue.issue_event_cursor is not None:
        books.cursors.setdefault(issue.id, Cursor(issue.issue_event_cursor, issue.issue_event_cursor))
    if len({*(named := agent_routes(issue, workflow)).values()}) > 1:
        conflict = ", ".join(f"{route}={kind}" for route, kind in named.items())
        draft.log("poll_error", f"{issue.identifier} agent_route_conflict ({conflict})", issue.id)
    draft.log("run_started", f"{issue.identifier} slot={slot}", issue.id)
    draft.send(TRACKER, Acknowledge(workflow.tracker, issue))
