"""Having the Dispatcher start jobs, and closing them when it has seen them gone."""

from collections import Counter
from itertools import islice

from msgspec.structs import replace

from lorenz.coordinator.draft import REPEAT_MS, Draft
from lorenz.coordinator.effects import SendOnceRecorded
from lorenz.coordinator.jobs import results, specs
from lorenz.coordinator.records.jobs import Job, MergeCheck, Notification, Removal, WorkspaceJob, WrapUp
from lorenz.coordinator.runs import endings
from lorenz.coordinator.state import State
from lorenz.model.messages import DISPATCHER, Forget, ListJobs, LiveJobs
from lorenz.model.time import Timer

AT_ONCE: dict[type[Job], int] = {WrapUp: 8, Removal: 4, Notification: 4, MergeCheck: 1}
FORKS_AT_ONCE = 16  # Sessions that are starting and have not reported. More would starve the services.
LIST_JOBS_MS = 2000


def ask_for_jobs(draft: Draft) -> None:
    state = draft.state
    is_busy = state.live_jobs is None or state.live_jobs or draft.durable.runs or state.ready_jobs()
    if is_busy and state.next_job_list.is_due(draft.now):
        state.next_job_list = draft.timer(REPEAT_MS if state.live_jobs is None else LIST_JOBS_MS)
        draft.send(DISPATCHER, ListJobs(tuple(run.id for run in draft.durable.runs.values() if run.token_hash)))


def on_tick(draft: Draft) -> None:
    for key, job in draft.durable.jobs.items():
        if isinstance(job, WorkspaceJob) and job.retry and job.retry.is_due(draft.now):
            draft.put_job(key, replace(job, retry=None))


def advance(draft: Draft) -> None:
    state = draft.state
    for key in (*_runs_to_start(state), *_jobs_to_start(state)):
        if key not in (state.live_jobs or ()) and state.launches.get(key, Timer()).is_due(draft.now):
            state.launches[key] = draft.timer(LIST_JOBS_MS)
            run = draft.durable.runs.get(key)
            spec = specs.run_spec(state, run) if run else specs.job_spec(state, key, draft.durable.jobs[key])
            draft.send(DISPATCHER, spec, SendOnceRecorded)


def _runs_to_start(state: State) -> list[str]:
    # Comments that were made during a review belong in the first prompt.
    pending = [
        run for run in state.durable.runs.values() if not run.token_hash and run.issue.id not in state.unread_comments
    ]
    local = (run.id for run in pending if not run.location.worker.has_remote_sessions)
    remote = (run.id for run in pending if run.location.worker.has_remote_sessions)
    return [*islice(local, FORKS_AT_ONCE), *remote]


def _jobs_to_start(state: State) -> list[str]:
    chosen, counts = [], Counter[type[Job]]()
    for key, job in state.ready_jobs().items():
        counts[type(job)] += 1
        can_wait = state.intent == "stop" and not state.must_end_before_a_stop(job)
        has_room = counts[type(job)] <= AT_ONCE[type(job)]
        if key in state.launches or (has_room and not can_wait):
            chosen.append(key)
    return chosen


def on_live_jobs(draft: Draft, jobs: LiveJobs) -> None:
    state, durable = draft.state, draft.durable
    had_unknown_jobs, is_first = bool(state.unknown_jobs()), state.live_jobs is None
    state.live_jobs, state.given_up = frozenset(jobs.live), jobs.given_up
    _skip_used_ids(draft, [*jobs.live, *(job.id for job in jobs.ended)])
    for job in jobs.ended:
        if run := durable.runs.get(job.id):
            endings.close_run(draft, run, job, unattended=is_first)
        elif other := durable.jobs.pop(job.id, None):
            results.close_job(draft, other, job)
        state.launches.pop(job.id, None)
    if jobs.ended:
        draft.send(DISPATCHER, Forget(tuple(job.id for job in jobs.ended)), SendOnceRecorded)
    if had_unknown_jobs and not state.unknown_jobs():
        draft.poll_soon()


def _skip_used_ids(draft: Draft, ids: list[str]) -> None:
    """A new or restored ledger must not give out the id of a job that exists."""
    for kind, _, number in (job.partition("-") for job in ids):
        used = int(number) if number.isdecimal() else 0
        if kind == "run" and used > draft.durable.totals.runs:
            draft.change_totals(runs=used)
        elif kind == "job" and used > draft.durable.totals.jobs:
            draft.change_totals(jobs=used)
