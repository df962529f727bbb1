"""Closing a run whose processes are gone: its record, its usage, and what its slot's next run starts with."""

from lorenz.coordinator.delivery import reviewing, rounds, stacks
from lorenz.coordinator.dispatch import accounts, budgets
from lorenz.coordinator.draft import Draft
from lorenz.coordinator.effects import Record
from lorenz.coordinator.records.jobs import WrapUp
from lorenz.coordinator.records.runs import Run
from lorenz.coordinator.runs import handoffs, reports
from lorenz.coordinator.state import backoff_ms
from lorenz.coordinator.tasks import conversation, messages, parking, pausing, phases
from lorenz.coordinator.views.runs import run_record
from lorenz.model.jobs import WrapUpResult
from lorenz.model.messages import EndedJob, Report
from lorenz.model.runs import Ending, Progress
from lorenz.model.task import Submission
from lorenz.model.time import Timer
from lorenz.model.workers import WorkerFailure

CONTINUATION_DELAY_MS = 1000
RECONNECT_MS = 2000


def close_run(draft: Draft, run: Run, job: EndedJob, unattended: bool = False) -> None:
    """`unattended`: it ended while no Coordinator watched, as at a reboot."""
    state, durable, issue = draft.state, draft.durable, run.issue
    if report := _last_report(draft, run, job):
        run = reports.record_report(draft, run, report)
        handoffs.on_checked(draft, run, report.checked)
    state.sessions.pop(run.id, None)
    handoffs.settle(draft, durable.runs[run.id])
    run = durable.runs.pop(run.id)
    ending = report.ending if report and report.ending else _lost(draft, run, job)
    record = run_record(run, report, ending)

    run_ms = durable.totals.run_ms + max(ending.at - run.started_at, 0)
    draft.change_totals(usage=durable.totals.usage + record.progress.usage, run_ms=run_ms)
    draft.effects.append(Record(record))
    if ending.outcome == "success":
        draft.log("run_completed", f"{issue.identifier} turns={record.progress.turn_count}", issue.id)
    else:
        draft.log(f"run_{ending.outcome}", f"{issue.identifier} {ending.error}", issue.id)
    accounts.on_ending(draft, run, ending)
    if ending.worker_fault:
        state.worker_failures[run.id] = WorkerFailure(run.location.worker, ending.worker_fault, ending.error or "")
    if run.role == "reviewer":
        reviewing.on_run_ended(draft, run, ending)
    else:
        budgets.count_run(draft, run, record)
        _update_task(draft, run, ending, record.progress, report, unattended)
    how = run.stop.reason if run.stop and run.has_concluded else ending.outcome
    phases.settle(draft, issue.id, f"{run.id} ended: {ending.error or how}")
    draft.confirm(issue.id)
    draft.poll_soon()
    state.demand_changed = True


def _update_task(
    draft: Draft, run: Run, ending: Ending, progress: Progress, report: Report | None, unattended: bool
) -> None:
    """Update the slot and the task from an author's run that has ended."""
    issue = run.issue
    if ending.outcome == "success":
        draft.change_task(issue.id, just_succeeded=True)
    _pass_on_conversation(draft, run, ending, progress)
    _pass_on_work(draft, run, ending, progress, report)
    messages.recall_finished_slots(draft, issue.id)
    pausing.on_run_ended(draft, run, has_had_a_turn=progress.turn_count > 0)
    _schedule_retry(draft, run, ending, at_once=unattended and ending.interrupted)
    if ending.needs_person and run.stack and progress.workspace_path is None:
        # It may mend itself when its blockers land. If the cause is another, a start without them meets that again.
        draft.change_task(issue.id, unstackable=stacks.commits_of(run.stack))
    elif ending.needs_person:
        parking.park(draft, issue.id, ending.error or "")
    rounds.on_run_ended(draft, run, ending)


def _last_report(draft: Draft, run: Run, job: EndedJob) -> Report | None:
    session = draft.state.sessions.get(run.id)
    found = (report for report in (job.report, session and session.report) if report)
    own = (report for report in found if run.token_hash in ("", report.token_hash))
    return max(own, key=lambda report: (report.ending is not None, report.seq), default=None)


def _lost(draft: Draft, run: Run, job: EndedJob) -> Ending:
    """The ending of a run whose Session died before it could report one."""
    at = min(max(job.last_seen_at, run.started_at), draft.now)
    error = draft.redact(f"session_lost: the run's Session {job.cause}")
    return Ending("canceled" if run.stop and not run.stop.after_turn else "failed", at, error, interrupted=True)


def _pass_on_conversation(draft: Draft, run: Run, ending: Ending, progress: Progress) -> None:
    """Keep the conversation for the slot's next run, or drop it.

    If it is dropped, the next run is again given the messages that were in no turn that ended well.
    """
    issue_id, task = run.issue.id, draft.durable.tasks[run.issue.id]
    has_handed_off = task.slot(run.slot).finished or task.handed_back or bool(run.stop and run.stop.hands_back)
    was_cut_off = ending.interrupted or ending.limit  # By no fault of the agent's.
    if not progress.turns_started:
        # It passes on the conversation that it was given, unless that may be what made it fail.
        is_suspect = progress.executor_pid and ending.outcome in ("failed", "stalled")
        if not is_suspect or was_cut_off:
            return
    elif has_handed_off or run.has_concluded or was_cut_off:
        changes = {"agent_kind": run.agent_kind, "conversation": progress.session_id, "heard": run.heard}
        draft.change_slot(issue_id, run.slot, **changes)
        return
    draft.change_slot(issue_id, run.slot, conversation=None, heard=0)


def _pass_on_work(draft: Draft, run: Run, ending: Ending, progress: Progress, report: Report | None) -> None:
    issue_id, workflow = run.issue.id, draft.state.workflow_of(run)
    task, has_workspace = draft.durable.tasks[issue_id], progress.workspace_path is not None
    result = report.result if report else None
    if not isinstance(result, WrapUpResult):
        was_killed = not (report and report.ending)
        result = WrapUpResult(owes_after_run=has_workspace and was_killed, owes_work=has_workspace)
    if result.work:
        draft.change_slot(issue_id, run.slot, work=result.work)
    has_moved_its_issue = run.stop and run.stop.hands_back
    was_checked = run.submitted or run.moved_to
    if has_moved_its_issue and not was_checked and not task.slot(run.slot).finished:
        commit = result.work.commit if result.work else None
        submission = Submission(
            slot=run.slot,
            commit=commit,
            verified=False,
            state=run.issue.state,
            at=draft.now,
            run_number=run.number,
            stacked_on=stacks.commits_of(run.stack),
        )
        draft.change_slot(issue_id, run.slot, submission=submission, sent_back=False)
        conversation.record_submission(draft, issue_id, submission, run.agent_kind, "")
    after_run = result.owes_after_run and "after_run" in workflow.hooks.scripts
    must_bring_work_home = result.owes_work and workflow.workspace.repo
    if after_run or must_bring_work_home:
        wrap_up = WrapUp(
            issue=run.issue,
            owner=draft.state.owner_of(task),
            location=run.location,
            earlier=task.slot(run.slot).earlier_location_on(run.location.worker.host),
            slot=run.slot,
            size=run.size,
            run_number=run.number,
            after_run=after_run,
            submitted=run.submitted,
            # A host that is known to be away must not hold up a run on another.
            retry=draft.timer(RECONNECT_MS) if ending.worker_fault == "unreachable" else None,
        )
        draft.add_job(wrap_up)


def _schedule_retry(draft: Draft, run: Run, ending: Ending, at_once: bool) -> None:
    if ending.outcome == "success":
        attempt, wait = 1, CONTINUATION_DELAY_MS
    elif ending.outcome == "canceled" or ending.limit:
        attempt, wait = run.attempt, 0
    else:
        attempt = run.attempt + 1
        wait = backoff_ms(attempt, draft.state.workflow.profile(run.issue.state).max_retry_backoff_ms)
    error = None if ending.outcome in ("success", "canceled") else ending.error
    is_finished = draft.durable.tasks[run.issue.id].slot(run.slot).finished
    was_stopped_for_good = run.stop is not None and not run.stop.resume
    needs_none = is_finished or (was_stopped_for_good and error is None)
    retry = None if needs_none else Timer(min(ending.at, draft.now), 0 if at_once else wait)
    draft.change_slot(run.issue.id, run.slot, attempt=attempt, retry=retry, error=error)
