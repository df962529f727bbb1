"""Closing a run whose processes are gone: its record, its accounts, and the retry that it leaves."""

from msgspec.structs import replace

from lorenz.coordinator import accounts, budgets, running
from lorenz.coordinator.draft import Draft, Record
from lorenz.coordinator.state import Chore, Retry, Run, Timer, backoff_ms, seat
from lorenz.coordinator.views import run_record
from lorenz.model.messages import EndedJob
from lorenz.model.runs import Ending
from lorenz.model.workers import Poison

CONTINUATION_DELAY_MS = 1000


def close_run(draft: Draft, run: Run, job: EndedJob, unattended: bool = False) -> None:
    """`unattended`: it ended while no Coordinator watched, as at a reboot."""
    state, books, issue = draft.state, draft.books, run.issue
    contact = state.contacts.pop(run.id, None)
    reports = [report for report in (job.report, contact and contact.report) if report]
    reports = [report for report in reports if run.token_hash in ("", report.token_hash)]
    report = max(reports, key=lambda report: (report.ending is not None, report.seq), default=None)
    if report:
        run = running.absorb(draft, run, report)
    ending = report.ending if report and report.ending else _lost(draft, run, job)
    record = run_record(run, report, ending)

    del books.runs[run.id]
    run_ms = books.totals.run_ms + max(ending.at - run.started_at, 0)
    draft.change_totals(usage=books.totals.usage + record.progress.usage, run_ms=run_ms)
    draft.effects.append(Record(record))
    if ending.outcome == "success":
        draft.log("run_completed", f"{issue.identifier} turns={record.progress.turn_count}", issue.id)
    else:
        draft.log(f"run_{ending.outcome}", f"{issue.identifier} {ending.error}", issue.id)

    budgets.count_run(draft, run, record)
    accounts.on_ending(draft, run, ending)
    if ending.worker_fault:
        state.poisoned[run.id] = Poison(run.site.worker, ending.worker_fault, ending.error or "")

    if unheard := {*books.mail.get(issue.id, ()), *run.inbox}:
        books.mail[issue.id] = tuple(sorted(unheard, key=lambda said: said.number))
    lost_its_hook = not (report and report.ending) and record.progress.workspace_path
    if lost_its_hook and "after_run" in state.workflow.hooks.scripts:
        draft.add_chore(Chore("after_run", issue, run.site))
    # A run that was cut off before its first prompt passes on the conversation that it was given.
    conversation = record.progress.session_id if record.progress.turns_started else run.conversation
    retry = _retry(draft, run, ending, conversation if ending.interrupted or ending.limit else None)
    at_once = unattended and ending.interrupted
    books.retries[seat(issue.id, run.slot)] = replace(retry, timer=draft.timer(0)) if at_once else retry
    draft.confirm(issue.id)
    draft.poll_soon()
    state.demand_changed = True


def _lost(draft: Draft, run: Run, job: EndedJob) -> Ending:
    at = min(max(job.last_seen_at, run.started_at), draft.now)
    error = draft.redact(f"session_lost: the run's Session {job.cause}")
    return Ending("canceled" if run.stop and not run.stop.after_turn else "failed", at, error, interrupted=True)


def _retry(draft: Draft, run: Run, ending: Ending, conversation: str | None) -> Retry:
    if ending.outcome == "success":
        attempt, wait = 1, CONTINUATION_DELAY_MS
    elif ending.outcome == "canceled" or ending.limit:
        attempt, wait = run.attempt, 0
    else:
        attempt = run.attempt + 1
        wait = backoff_ms(attempt, draft.state.workflow.profile(run.issue.state).max_retry_backoff_ms)
    return Retry(
        issue=run.issue,
        slot=run.slot,
        attempt=attempt,
        timer=Timer(min(ending.at, draft.now), wait),
        site=run.site,
        error=None if ending.outcome in ("success", "canceled") else ending.error,
        conversation=conversation,
        stopped=run.stop is not None,
        succeeded=ending.outcome == "success",
        earlier_sites=run.earlier_sites,
    )
