"""At the start and every hour, on each machine: remove the workspaces that finished issues still have there."""

from lorenz.coordinator.dispatch.locations import location_for, root_on
from lorenz.coordinator.draft import Draft
from lorenz.coordinator.records.jobs import Removal, WorkspaceJob
from lorenz.model.messages import DISPATCHER, TRACKER, Fetch, Fetched, ListWorkspaces, Workspaces
from lorenz.model.runs import THIS_MACHINE
from lorenz.model.time import HOUR_MS

SWEEP = "sweep"
SWEEP_MS = HOUR_MS


def advance(draft: Draft) -> None:
    state, workflow = draft.state, draft.state.workflow
    if SWEEP in state.requests or workflow.workspace.isolation == "none":
        return
    if state.next_sweep.is_due(draft.now) and state.intent == "run":
        state.swept, state.next_sweep = frozenset(), draft.timer(SWEEP_MS)
    machines = (THIS_MACHINE, *(status.worker for status in state.workers if status.keeps_workspaces))
    if worker := next((worker for worker in machines if worker.host not in state.swept), None):
        state.sweeping, state.swept = (worker, ()), state.swept | {worker.host}
        root, days = root_on(worker, workflow), workflow.retention.workspace_days
        draft.ask(
            SWEEP, DISPATCHER, lambda id: ListWorkspaces(id, root, worker, workflow.worker, state.project.id, days)
        )


def on_workspaces(draft: Draft, answer: Workspaces) -> None:
    state = draft.state
    if not draft.accept_answer(answer.id) or state.sweeping is None:
        return
    if answer.error:
        draft.log("startup_workspace_cleanup_failed", answer.error)
    tracked = state.tracked_issues()
    if found := tuple(each for each in answer.found if each.owner.issue_id not in tracked):
        state.sweeping = state.sweeping[0], found
        ids = tuple(dict.fromkeys(each.owner.issue_id for each in found))
        draft.ask(SWEEP, TRACKER, lambda id: Fetch(id, state.workflow.tracker, ids))


def on_fetched(draft: Draft, request: Fetch, answer: Fetched) -> None:
    state = draft.state
    if answer.error:
        draft.log("startup_workspace_cleanup_failed", answer.error)
    if answer.error or request.tracker != state.workflow.tracker or state.sweeping is None:
        return
    worker, found = state.sweeping
    jobs = (job for job in draft.durable.jobs.values() if isinstance(job, WorkspaceJob))
    held = {*state.tracked_issues(), *(job.issue.id for job in jobs if job.location.worker.host == worker.host)}
    finished = {each.id: each for each in answer.listing.issues if request.tracker.is_terminal(each.state)}
    leftovers = [each for each in found if each.owner.issue_id in finished.keys() - held]
    for folder in leftovers:
        location = location_for(state.workflow, folder.identifier, worker)
        if location.folder:
            draft.add_job(Removal(issue=finished[folder.owner.issue_id], owner=folder.owner, location=location))
    if leftovers:
        draft.log("startup_workspace_cleanup", f"terminal={len(leftovers)}")
