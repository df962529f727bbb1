"""What the Dispatcher is told about each kind of job."""

import posixpath

from msgspec.structs import replace

from lorenz.coordinator.delivery import stacks
from lorenz.coordinator.records.jobs import Job, MergeCheck, Notification, Removal
from lorenz.coordinator.records.runs import Run
from lorenz.coordinator.state import State
from lorenz.model.issue import Blocker, Issue, is_cancellation
from lorenz.model.jobs import Candidate, CheckSpec, JobSpec, NotifySpec, RemovalSpec, RunSpec, WrapUpSpec
from lorenz.model.settings import Workflow
from lorenz.model.task import Task
from lorenz.model.workspaces import Change, CheckoutSpec, FinishedBlocker, Owner


def run_spec(state: State, run: Run) -> RunSpec:
    workflow, task = state.workflow_of(run), state.durable.tasks[run.issue.id]
    slot, owner = task.slot(run.slot), state.owner_of(task)
    is_same_agent = slot.agent_kind == run.agent_kind
    checkout = checkout_spec(state, workflow, run.issue, owner, run.slot, run.size, run.number)
    if checkout and run.shown:
        checkout = replace(checkout, slot=run.shown[0].slot, shown=run.shown)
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
        checkout=checkout and replace(checkout, stack=run.stack),
        conversation=slot.conversation if is_same_agent else None,
        heard=slot.heard,
        sent_back=slot.sent_back,
        waited_for=slot.waited_for,
        to_review=tuple(_candidate(task, change) for change in run.shown),
    )


def _candidate(task: Task, change: Change) -> Candidate:
    submission = task.slot(change.slot).submission
    summary, verified = (submission.summary, submission.verified) if submission else ("", False)
    return Candidate(change.slot, change.commit, summary, verified)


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
    if isinstance(job, MergeCheck):
        checkout = checkout_spec(state, workflow, issue, job.owner, job.slot, size=1, run_number=0)
        shown = (Change(job.owner, issue.identifier, job.slot, job.commit),)
        return CheckSpec(
            id=key,
            issue=issue,
            owner=job.owner,
            location=job.location,
            checkout=checkout and replace(checkout, shown=shown),
            hooks=workflow.hooks,
            sandbox=workflow.sandbox,
            secrets=workflow.secrets,
            workers=workflow.worker,
            slot=job.slot,
            withheld=_withheld_from_check(state),
        )
    if isinstance(job, Removal):
        return RemovalSpec(
            id=key,
            issue=issue,
            owner=job.owner,
            location=job.location,
            checkout=checkout_spec(state, workflow, issue, job.owner, slot=0, size=1, run_number=0),
            hooks=workflow.hooks,
            sandbox=workflow.sandbox,
            secrets=workflow.secrets,
            workers=workflow.worker,
        )
    return WrapUpSpec(
        id=key,
        issue=issue,
        owner=job.owner,
        location=job.location,
        checkout=checkout_spec(state, workflow, issue, job.owner, job.slot, job.size, job.run_number),
        hooks=workflow.hooks,
        sandbox=workflow.sandbox,
        secrets=workflow.secrets,
        workers=workflow.worker,
        earlier=job.earlier,
        slot=job.slot,
        after_run=job.after_run,
        submitted=job.submitted,
    )


def _withheld_from_check(state: State) -> tuple[str, ...]:
    """The check runs the code of every agent in the batch, so it gets only the credentials that all of them get."""
    workflow, batch = state.workflow, state.durable.batch
    members = [(state.durable.tasks[key], each.slot) for key, each in (batch.members if batch else {}).items()]
    agents = [workflow.base.agents.get(task.slot(slot).agent_kind or "") for task, slot in members]
    given = [set(agent.pass_env) if agent else set() for agent in agents]
    given_to_all = set.intersection(*given) if given else set()
    return tuple(name for name in workflow.credential_env if name not in given_to_all)


def checkout_spec(
    state: State, workflow: Workflow, issue: Issue, owner: Owner, slot: int, size: int, run_number: int
) -> CheckoutSpec | None:
    settings = workflow.workspace
    if settings.repo is None:
        return None
    task = state.durable.tasks.get(issue.id)
    pull = state.pull_of(task) if task and state.owner_of(task) == owner else None
    open_pull = pull if pull and pull.is_open else None
    own_pull = open_pull if open_pull and open_pull.slot == slot else None
    return CheckoutSpec(
        owner=owner,
        identifier=issue.identifier,
        slot=slot,
        ensemble_size=size,
        source=settings.repo,
        base=(open_pull and open_pull.own_base) or settings.base,
        follows_forge=workflow.forge is not None,
        pushed=own_pull.pushed if own_pull else None,
        incoming=pull.incoming if pull and pull.slot == slot else None,
        copy=settings.copy,
        blockers=_finished_blockers(state, issue, workflow),
        run_number=run_number,
        state_folder=state.project.state_folder,
        ledger=state.project.ledger,
    )


def _finished_blockers(state: State, issue: Issue, workflow: Workflow) -> tuple[FinishedBlocker, ...]:
    def is_wanted(blocker: Blocker) -> bool:
        if (task := state.durable.tasks.get(blocker.id or "")) and task.landed:
            return True  # Its issue may not have been moved yet.
        is_canceled = blocker.state_type == "canceled" or is_cancellation(blocker.state or "")
        return stacks.is_finished(state, blocker, workflow.tracker) and not is_canceled

    return tuple(
        FinishedBlocker(each.id, each.identifier or each.id) for each in issue.blockers if each.id and is_wanted(each)
    )
