"""Switching to a changed workflow, wholly or not at all. Live runs keep the one that they started with."""

from lorenz.coordinator.draft import Draft
from lorenz.coordinator.events import WorkflowLoaded, WorkflowRejected, WorkflowsRestored
from lorenz.coordinator.records.delivery import ForgeWatch
from lorenz.coordinator.state import LOOKUP, POLL
from lorenz.coordinator.workflow.sources import masked
from lorenz.model.settings import Workflow


def on_loaded(draft: Draft, event: WorkflowLoaded) -> None:
    if event.workflow != draft.state.workflow or draft.state.reload_error:
        draft.log("workflow_reloaded", event.workflow.path)
        for notice in event.notices:
            draft.log("workflow_notice", notice)
    draft.state.reload_error = None
    _apply(draft, event.workflow)


def on_rejected(draft: Draft, event: WorkflowRejected) -> None:
    draft.state.reload_error = draft.redact(event.error)  # Each poll logs it.
    draft.state.loading = False
    draft.poll_soon()


def on_restored(draft: Draft, event: WorkflowsRestored) -> None:
    for error in event.errors:
        draft.log("workflow_notice", f"a live run's workflow no longer loads, so the current one applies: {error}")
    draft.state.older_workflows |= {workflow.digest: workflow for workflow in event.workflows}
    _apply(draft, event.workflows[0])


def _apply(draft: Draft, workflow: Workflow) -> None:
    state, durable = draft.state, draft.durable
    known = state.older_workflows | {state.workflow.digest: state.workflow}
    kept = {run.workflow for run in durable.runs.values()} - {workflow.digest}
    for role, name in (("tracker_provider", workflow.tracker.provider), ("worker_pool_driver", workflow.worker.driver)):
        is_plugin_file = "#" in name
        was_loaded = durable.totals.workflow and name in (state.workflow.tracker.provider, state.workflow.worker.driver)
        if is_plugin_file and not was_loaded:
            draft.log(f"{role}_loaded", name)
    if workflow.tracker != state.workflow.tracker:
        draft.change_polling(candidates={}, unreadable={})
        state.requests.pop(POLL, None)  # The old tracker may never answer.
        if lookup := state.requests.pop(LOOKUP, None):
            state.to_confirm = state.to_confirm.union(getattr(lookup.message, "ids", ()))
    if workflow.forge != state.workflow.forge or workflow.workspace != state.workflow.workspace:
        state.forge, state.forge_retries = ForgeWatch(), {}
    state.workflow, state.loading, state.demand_changed = workflow, False, True
    state.older_workflows = {digest: known[digest] for digest in kept & known.keys()}
    durable.sources = {each.digest: masked(each) for each in (workflow, *state.older_workflows.values())}
    draft.change_totals(workflow=workflow.digest)
    draft.poll_soon()
