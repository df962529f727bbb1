"""What follows from the end of a job that is no run."""

from msgspec.structs import replace

from lorenz.coordinator.delivery import checks
from lorenz.coordinator.draft import Draft
from lorenz.coordinator.records.jobs import Job, MergeCheck, Notification, Removal, WrapUp
from lorenz.coordinator.state import backoff_ms
from lorenz.coordinator.tasks import phases
from lorenz.model.jobs import NotifyResult, RemovalResult, WrapUpResult
from lorenz.model.messages import EndedJob
from lorenz.model.time import HOUR_MS
from lorenz.model.workspaces import KeptWork

MAX_TRIES = 30  # With the backoff, most of a day.
MAX_TRIES_ON_DISPOSABLE = 3  # Such a machine is more likely gone than away, and costs money while it is held.
MAX_BACKOFF_MS = HOUR_MS


def close_job(draft: Draft, job: Job, ended: EndedJob) -> None:
    issue, report = job.issue, ended.report
    for _, event in sorted(report.events.items()) if report else ():
        draft.add_event(event)
    if isinstance(job, MergeCheck):
        checks.on_ended(draft, job, ended)
        return
    ending, result = (report.ending, report.result) if report else (None, None)
    fault = ending.error if ending else f"its process {ended.cause}"
    if isinstance(job, Notification):
        fault = result.error if isinstance(result, NotifyResult) else fault
        if fault:
            draft.log("notify_failed", f"{issue.identifier} {fault}", issue.id)
        return

    again = job
    if isinstance(result, RemovalResult):
        _record_work(draft, job, result.work)
    elif isinstance(result, WrapUpResult) and isinstance(job, WrapUp):
        _record_work(draft, job, (result.work,) if result.work else ())
        again = replace(job, after_run=result.owes_after_run)
    was_cut_off = ending is None or ending.interrupted
    is_tried_again = fault and was_cut_off and _try_again(draft, again, fault)
    if fault and not is_tried_again:
        kind = "workspace_cleanup_failed" if isinstance(job, Removal) else "work_not_kept"
        draft.log(kind, f"{issue.identifier} {fault}", issue.id)

    draft.state.demand_changed |= bool(job.location.worker.host)
    if draft.state.find_open_task(issue.id):
        phases.settle(draft, issue.id, "its last run has been wrapped up")
        draft.confirm(issue.id)
    if issue.id in draft.state.polling.candidates or isinstance(job, WrapUp):
        draft.poll_soon()  # Also for the issues that it blocks.


def _record_work(draft: Draft, job: WrapUp | Removal, kept: tuple[KeptWork, ...]) -> None:
    task = draft.durable.tasks.get(job.issue.id)
    if task and task.generation == job.owner.generation:
        for work in (work for work in kept if work.slot in task.slots):
            draft.change_slot(job.issue.id, work.slot, work=work)


def _try_again(draft: Draft, job: WrapUp | Removal, fault: str) -> bool:
    tries = job.tries + 1
    if tries >= (MAX_TRIES_ON_DISPOSABLE if draft.state.workflow.worker.disposable else MAX_TRIES):
        return False
    wait = backoff_ms(tries, MAX_BACKOFF_MS)
    draft.log("job_postponed", f"{job.issue.identifier} {fault}. It is tried again in {wait // 1000} s", job.issue.id)
    draft.add_job(replace(job, tries=tries, retry=draft.timer(wait)))
    return True
