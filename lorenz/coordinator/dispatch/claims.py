"""Recording a new run. Its job is started only once that claim is on disk."""

from itertools import count
from typing import Any

from lorenz.coordinator.delivery import readiness, stacks
from lorenz.coordinator.dispatch import accounts
from lorenz.coordinator.dispatch.locations import earlier_locations, goes_on_in_subfolder, location_for
from lorenz.coordinator.draft import Draft
from lorenz.coordinator.records.jobs import WorkspaceJob, WrapUp
from lorenz.coordinator.records.runs import Run
from lorenz.coordinator.tasks import lifecycle, phases
from lorenz.model.issue import Issue
from lorenz.model.messages import TRACKER, Acknowledge
from lorenz.model.routing import agent_for, agent_routes, unknown_route
from lorenz.model.runs import REVIEWER, Worker
from lorenz.model.task import CommentCursor
from lorenz.model.workspaces import Change, WorkspaceLocation

REVIEW_FOLDER = "lorenz-review"


def claim(draft: Draft, issue: Issue, index: int, size: int, worker: Worker) -> None:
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


def claim_for_reviewer(draft: Draft, issue: Issue, worker: Worker) -> None:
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
        started_with_labels=issue.labels,
        **details,
    )
    accounts.on_claim(draft, run)
    return run


def _drop_postponed_jobs(draft: Draft, run: Run) -> None:
    """Drop the jobs that were waiting to reach this workspace, since the run takes it over."""
    for key, job in list(draft.durable.jobs.items()):
        is_of_another_slot = isinstance(job, WrapUp) and job.slot != run.slot
        if not isinstance(job, WorkspaceJob) or is_of_another_slot:
            continue
        owner = draft.state.owner_of(draft.durable.tasks[run.issue.id])
        if job.owner == owner and job.location.worker.host == run.location.worker.host:
            del draft.durable.jobs[key]
