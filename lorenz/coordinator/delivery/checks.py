"""The job that checks a batch. It runs on a worker like any run, since that is where the project's tools are."""

from msgspec.structs import replace

from lorenz.coordinator.delivery import queue
from lorenz.coordinator.dispatch.locations import location_for
from lorenz.coordinator.draft import REPEAT_MS, Draft
from lorenz.coordinator.records.durable import BATCH
from lorenz.coordinator.records.jobs import MergeCheck
from lorenz.coordinator.state import READ_AGAIN_MS, State
from lorenz.model.jobs import CheckResult
from lorenz.model.messages import DISPATCHER, EndedJob, EndJob
from lorenz.model.runs import THIS_MACHINE, Worker
from lorenz.model.workers import Placement

FOLDER = "lorenz-landing"
LEASE = "landing"  # The check's key among the Pool's leases. It can't equal a slot's key.
MAX_TRIES = 3


def advance(draft: Draft) -> None:
    state = draft.state
    for key, job in jobs(state).items():
        is_wanted = job.commit == _commit_to_check(state) and state.intent != "stop"
        is_running = key in (state.live_jobs or ())
        if is_running and not is_wanted and state.queue.end_again.is_due(draft.now):
            draft.change_queue(end_again=draft.timer(REPEAT_MS))
            draft.send(DISPATCHER, EndJob(key))
    if not (needs_job(state) and state.queue.retry.is_due(draft.now)):
        return
    if state.workflow.worker.driver == "local":  # It needs no lease, and does not count as a run.
        _start(draft, THIS_MACHINE)
    else:
        draft.change_queue(retry=draft.timer(READ_AGAIN_MS))
        state.demand_changed = True


def jobs(state: State) -> dict[str, MergeCheck]:
    return {key: job for key, job in state.durable.jobs.items() if isinstance(job, MergeCheck)}


def needs_job(state: State) -> bool:
    """Whether to start a check now. Only one runs at a time, since they share a folder."""
    return _commit_to_check(state) is not None and state.intent in ("run", "drain") and not jobs(state)


def on_placement(draft: Draft, answer: Placement) -> None:
    """Handle the Pool's answer to a Demand that asked for a worker for the check."""
    batch, refusal = draft.durable.batch, answer.refused.get(LEASE)
    if worker := answer.granted.get(LEASE):
        draft.state.demand_changed = True
        if needs_job(draft.state):
            _start(draft, worker)
    elif batch and refusal and refusal.reason not in ("worker_host_capacity", "worker_tunnel_cap"):
        queue.hold(draft, batch.members, f"no worker can check it: {refusal.detail}. {refusal.fix or ''}".strip())


def on_ended(draft: Draft, job: MergeCheck, ended: EndedJob) -> None:
    state, batch, report = draft.state, draft.durable.batch, ended.report
    state.demand_changed |= bool(job.location.worker.host)
    if not batch or job.commit != _commit_to_check(state):
        return
    if report and isinstance(report.result, CheckResult):
        queue.on_checked(draft, batch, report.result.failure and draft.redactor().code(report.result.failure))
    elif batch.tries + 1 >= MAX_TRIES:
        fault = report.ending.error if report and report.ending else f"its process {ended.cause}"
        queue.hold(draft, batch.members, f"the merge could not be checked: {fault}")
        queue.give_up(draft)
    elif state.intent != "stop":
        draft.durable.batches[BATCH] = replace(batch, tries=batch.tries + 1)
        draft.change_queue(retry=draft.timer(REPEAT_MS))


def _commit_to_check(state: State) -> str | None:
    if not (batch := state.durable.batch):
        return None
    return {"checking": batch.merge.tip, "checking base": batch.merge.base}.get(batch.stage)


def _start(draft: Draft, worker: Worker) -> None:
    state, batch, commit = draft.state, draft.durable.batch, _commit_to_check(draft.state)
    assert batch and commit
    issue_id, member = next(reversed(batch.members.items()))  # The hooks and the trace need an issue.
    task, location = draft.durable.tasks[issue_id], location_for(state.workflow, FOLDER, worker)
    owner = state.owner_of(task)
    draft.change_queue(last_host=worker.host)
    draft.add_job(MergeCheck(issue=task.issue, owner=owner, location=location, slot=member.slot, commit=commit))
