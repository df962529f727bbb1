"""What the Dispatcher is told about each kind of job."""

import posixpath

from lorenz.coordinator.state import Job, Notification, Removal, Run, State
from lorenz.model.issue import Issue, is_cancellation
from lorenz.model.jobs import JobSpec, NotifySpec, RemovalSpec, RunSpec, WrapUpSpec
from lorenz.model.settings import Workflow
from lorenz.model.workspaces import CheckoutSpec, FinishedBlocker, Owner


def run_spec(state: State, run: Run) -> RunSpec:
    workflow, task = state.workflow_of(run), state.durable.tasks[run.issue.id]
    slot, owner = task.slot(run.slot), state.owner_of(task)
    is_same_agent = slot.agent_kind == run.agent_kind
    return RunSpec(
        id=run.id,
        workflow=workflow,
        issue=run.issue,
        owner=owner,
        slot=run.slot,
        ensemble_size=run.size,
        attempt=run.attempt,
        location=run.location,
        earlier=slot.earlier_location_on(run.location.worker.host),
        checkout=_checkout(state, workflow, run.issue, owner, run.slot, run.size, run.number),
        conversation=slot.conversation if is_same_agent else None,
        heard=slot.heard,
        sent_back=slot.sent_back,
    )


def job_spec(state: State, key: str, job: Job) -> JobSpec:
    workflow, issue = state.workflow, job.issue
    if isinstance(job, Notification):
        folder = posixpath.dirname(workflow.path)
        return NotifySpec(
            id=key,
            issue=issue,
            owner=job.owner,
            hooks=workflow.hooks,
            folder=folder,
            event=job.event,
            secrets=workflow.secrets,
        )
    if isinstance(job, Removal):
        return RemovalSpec(
            id=key,
            issue=issue,
            owner=job.owner,
            location=job.location,
            checkout=_checkout(state, workflow, issue, job.owner, slot=0, size=1, run_number=0),
            hooks=workflow.hooks,
            sandbox=workflow.sandbox,
            secrets=workflow.secrets,
            workers=workflow.worker,
            keep_days=workflow.retention.workspace_days,
        )
    return WrapUpSpec(
        id=key,
        issue=issue,
        owner=job.owner,
        location=job.location,
        checkout=_checkout(state, workflow, issue, job.owner, job.slot, job.size, job.run_number),
        hooks=workflow.hooks,
        sandbox=workflow.sandbox,
        secrets=workflow.secrets,
        workers=workflow.worker,
        earlier=job.earlier,
        slot=job.slot,
        after_run=job.after_run,
        submitted=job.submitted,
    )


def _checkout(
    state: State, workflow: Workflow, issue: Issue, owner: Owner, slot: int, size: int, run_number: int
) -> CheckoutSpec | None:
    settings = workflow.workspace
    if settings.repo is None:
        return None
    return CheckoutSpec(
        owner=owner,
        identifier=issue.identifier,
        slot=slot,
        ensemble_size=size,
        source=settings.repo,
        base=settings.base,
        copy=settings.copy,
        blockers=_finished_blockers(issue, workflow),
        run_number=run_number,
        state_folder=state.project.state_folder,
        ledger=state.project.ledger,
    )


def _finished_blockers(issue: Issue, workflow: Workflow) -> tuple[FinishedBlocker, ...]:
    finished = (each for each in issue.blockers if each.state and workflow.tracker.is_terminal(each.state))
    wanted = (each for each in finished if each.state_type != "canceled" and not is_cancellation(each.state or ""))
    return tuple(FinishedBlocker(each.id, each.identifier or each.id) for each in wanted if each.id)
