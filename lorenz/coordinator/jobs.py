"""Having the Dispatcher start runs and chores, and closing them when it has seen them gone."""

from itertools import islice

from lorenz.coordinator import endings
from lorenz.coordinator.draft import REPEAT_MS, Draft
from lorenz.coordinator.state import Chore, Run, Timer
from lorenz.model.jobs import JobSpec, NotifySpec, RemovalSpec, RunSpec, WrapUpSpec
from lorenz.model.messages import DISPATCHER, Census, EndedJob, Forget, TakeCensus
from lorenz.model.workspaces import Owner, WorkspaceLocation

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
            endings.close_run(draft, run, job, unattended=is_first)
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
        owner=Owner("", run.issue.id),
        location=WorkspaceLocation(run.site.worker, run.site.root, run.site.folder, run.site.workspace),
        conversation=run.conversation,
    )


def _chore_spec(draft: Draft, key: str, chore: Chore) -> JobSpec:
    workflow, site, issue = draft.state.workflow, chore.site, chore.issue
    owner, location = Owner("", issue.id), WorkspaceLocation(site.worker, site.root, site.folder, site.workspace)
    if chore.hook == "notify":
        return NotifySpec(
            id=key,
            issue=issue,
            hooks=workflow.hooks,
            folder=site.workspace,
            event=chore.stdin,
            secrets=workflow.secrets,
        )
    if chore.hook == "after_run":
        return WrapUpSpec(
            id=key,
            issue=issue,
            owner=owner,
            location=location,
            hooks=workflow.hooks,
            secrets=workflow.secrets,
            workers=workflow.worker,
            slot=0,
            after_run=True,
        )
    return RemovalSpec(
        id=key,
        issue=issue,
        owner=owner,
        location=location,
        hooks=workflow.hooks,
        secrets=workflow.secrets,
        workers=workflow.worker,
        keep_days=7,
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
