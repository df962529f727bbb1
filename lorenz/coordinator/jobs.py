"""Having the Dispatcher start runs and chores, and closing them when it has seen them gone."""

from itertools import islice

from msgspec.structs import replace

from lorenz.coordinator import accounts, budgets, running
from lorenz.coordinator.draft import REPEAT_MS, Draft, Record
from lorenz.coordinator.order import CONTINUATION_DELAY_MS, backoff_ms
from lorenz.coordinator.state import Chore, Retry, Run, Timer, seat
from lorenz.coordinator.views import run_record
from lorenz.model.messages import DISPATCHER, Census, ChoreSpec, EndedJob, Forget, RunSpec, TakeCensus
from lorenz.model.runs import Ending
from lorenz.model.workers import Poison

CHORES_AT_ONCE = 8
FORKS_AT_ONCE = 16  # Until they report. More would only starve the services that start them.
CENSUS_MS = 2000


def take_census(draft: Draft) -> None:
    state = draft.state
    is_busy = state.live_jobs is None or state.live_jobs or draft.books.runs or draft.books.chores
    if is_busy and state.next_census.is_due(draft.now):
        state.next_census = draft.timer(REPEAT_MS if state.live_jobs is None else CENSUS_MS)
        draft.send(DISPATCHER, TakeCensus(tuple(run.id for run in draft.books.runs.values() if run.token_hash)))


def advance(draft: Draft) -> None:
    state, books = draft.state, draft.books
    if state.options.dry_run:
        return
    pending = [run for run in books.runs.values() if not run.token_hash]
    forked_here = [run.id for run in pending if run.site.worker.via != "agent"][:FORKS_AT_ONCE]
    unstarted = [*forked_here, *(run.id for run in pending if run.site.worker.via == "agent")]
    chores = [key for key in islice(books.chores, CHORES_AT_ONCE) if state.intent != "stop" or key in state.launches]
    for key in (*unstarted, *chores):
        if key not in (state.live_jobs or ()) and state.launches.get(key, Timer()).is_due(draft.now):
            state.launches[key] = draft.timer(CENSUS_MS)
            spec = (
                _run_spec(draft, books.runs[key]) if key in books.runs else _chore_spec(draft, key, books.chores[key])
            )
            draft.send(DISPATCHER, spec)


def on_census(draft: Draft, census: Census) -> None:
    state, books = draft.state, draft.books
    had_strangers, is_first = bool(state.strangers()), state.live_jobs is None
    state.live_jobs = frozenset(census.live)
    _skip_used_ids(draft, [*census.live, *(job.id for job in census.ended)])
    for job in census.ended:
        if run := books.runs.get(job.id):
            _close_run(draft, run, job, unattended=is_first)
        elif chore := books.chores.pop(job.id, None):
            _close_chore(draft, chore, job)
        state.launches.pop(job.id, None)
    if state.options.dry_run:
        # Its plan must know which claims are dead, but the next real daemon is the one to close them.
        draft.effects, books.chores, state.to_confirm = [], {}, frozenset()
    elif census.ended:
        draft.send(DISPATCHER, Forget(tuple(job.id for job in census.ended)))
    if had_strangers and not state.strangers():
        draft.poll_soon()


def _skip_used_ids(draft: Draft, ids: list[str]) -> None:
    """A new or restored ledger must not give out the id of a job that exists."""
    for kind, _, number in (job.partition("-") for job in ids):
        if kind in ("run", "chore") and number.isdecimal() and int(number) > getattr(draft.books.totals, f"{kind}s"):
            draft.change_totals(**{f"{kind}s": int(number)})


def _run_spec(draft: Draft, run: Run) -> RunSpec:
    return RunSpec(
        id=run.id,
        workflow=draft.state.workflow_of(run),
        issue=run.issue,
        slot=run.slot,
        ensemble_size=run.size,
        attempt=run.attempt,
        worker=run.site.worker,
        root=run.site.root,
        workspace=run.site.workspace,
        conversation=run.conversation,
    )


def _chore_spec(draft: Draft, key: str, chore: Chore) -> ChoreSpec:
    workflow, site = draft.state.workflow, chore.site
    return ChoreSpec(
        id=key,
        hook=chore.hook,
        hooks=workflow.hooks,
        issue=chore.issue,
        worker=site.worker,
        root=site.root,
        workspace=site.folder if site.folder and chore.hook == "before_remove" else site.workspace,
        secrets=workflow.secrets,
        workers=workflow.worker,
        stdin=chore.stdin,
    )


def _close_chore(draft: Draft, chore: Chore, job: EndedJob) -> None:
    issue, ending = chore.issue, job.report and job.report.ending
    for _, event in sorted(job.report.events.items()) if job.report else ():
        draft.note(event)
    if fault := ending.error if ending else f"its process {job.cause}":
        draft.log(
            "notify_failed" if chore.hook == "notify" else "workspace_cleanup_failed",
            f"{issue.identifier} {fault}",
            issue.id,
        )
    draft.state.demand_changed |= bool(chore.site.worker.host)
    if chore.hook == "after_run":
        draft.confirm(issue.id)
    if issue.id in draft.state.polling.candidates:
        draft.poll_soon()


def _close_run(draft: Draft, run: Run, job: EndedJob, unattended: bool = False) -> None:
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
