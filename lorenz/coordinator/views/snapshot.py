"""A snapshot of the Coordinator's state, for the dashboards and the API."""

from collections import Counter, defaultdict

from msgspec import Struct
from msgspec.structs import replace

from lorenz.coordinator.dispatch import budgets, starting
from lorenz.coordinator.dispatch.gates import plan
from lorenz.coordinator.dispatch.occupancy import Occupancy
from lorenz.coordinator.records.runs import Reservation, Run
from lorenz.coordinator.runs import approvals
from lorenz.coordinator.state import POLL, State, slot_key
from lorenz.coordinator.views.explaining import DRY_RUN, ELIGIBLE, task_status
from lorenz.coordinator.views.runs import run_record
from lorenz.model.routing import agent_for, unknown_route
from lorenz.model.runs import RunRecord
from lorenz.model.snapshot import (
    Asking,
    DispatchPause,
    IssueRef,
    Parked,
    PollStatus,
    Reserving,
    Retrying,
    Snapshot,
    Waiting,
)
from lorenz.model.task_status import TaskStatus
from lorenz.model.time import DAY_MS
from lorenz.sandbox.protection import describe_protection


class Storage(Struct, frozen=True):
    """Counts and times of the ledger's writes, which the API shows."""

    hydrated_at: int
    transactions_applied: int = 0
    last_operation: str | None = None
    last_checkpoint_at: int | None = None


def snapshot(state: State, now: int, storage: Storage) -> Snapshot:
    durable, workflow, polling = state.durable, state.workflow, state.polling
    reports = {key: session.report for key, session in state.sessions.items()}
    running = sorted((run_record(run, reports.get(run.id)) for run in durable.runs.values()), key=_by_start)
    checking, waiting = POLL in state.requests, _waiting(state, now)
    return Snapshot(
        at=now,
        tracker=workflow.tracker.name,
        board_url=workflow.board_url,
        has_delivery=workflow.delivery is not None,
        forge=workflow.forge.provider.rpartition("#")[2] if workflow.forge else None,
        forge_error=state.forge.error,
        agent_kind=workflow.base.kind,
        max_concurrent_agents=workflow.max_concurrent_agents,
        log_file=workflow.log_file,
        stopping=state.intent != "run",
        paused=durable.totals.paused,
        poll=PollStatus(
            checking,
            len(polling.candidates),
            polling.eligible,
            polling.last_at,
            None if checking or state.options.once else max(polling.next.due_at, polling.last_at or now),
            polling.error,
        ),
        reload_error=state.reload_error,
        protection=describe_protection(state.workflow),
        storage_error=state.storage_error,
        running=tuple(running),
        reserving=tuple(_reserving(state, each) for each in state.reservations.values()),
        retrying=_retrying(state),
        waiting=waiting,
        tasks=_tasks(state, waiting, now),
        usage=sum((run.progress.usage for run in running), durable.totals.usage),
        seconds_running=(durable.totals.run_ms + sum(max(now - run.started_at, 0) for run in running)) / 1000,
        rate_limits=state.rate_limits,
        recent_events=state.recent_events,
        hydrated_at=storage.hydrated_at,
        transactions_applied=storage.transactions_applied,
        last_operation=storage.last_operation,
        last_checkpoint_at=storage.last_checkpoint_at,
        review_state=workflow.tracker.review_state,
        active_states=workflow.tracker.active_states,
        terminal_states=workflow.tracker.terminal_states,
        parked=tuple(Parked(it.issue.ref, it.cause, it.since) for it in durable.tasks.values() if it.phase == "parked"),
        approvals=tuple(
            Asking(run.issue.ref, run.id, each)
            for run in durable.runs.values()
            for each in approvals.open_for(state, run)
        ),
        holds=_holds(state, now),
        workers=state.workers,
    )


def _holds(state: State, now: int) -> tuple[DispatchPause, ...]:
    backoffs = state.durable.account_backoffs.items()
    holds = [DispatchPause(kind, backoff.reason, backoff.timer.due_at) for kind, backoff in backoffs]
    if spent := budgets.day_is_spent(state, now):
        holds.append(DispatchPause("daily budget", spent, (now // DAY_MS + 1) * DAY_MS))
    return tuple(holds)


def _by_start(run: RunRecord) -> tuple[int, int, str]:
    return run.started_at, len(run.id), run.id


def _tasks(state: State, waiting: tuple[Waiting, ...], now: int) -> tuple[TaskStatus, ...]:
    """The open tasks, and the issues that wait for their first run."""
    runs: dict[str, list[Run]] = defaultdict(list)
    for run in state.durable.runs.values():
        runs[run.issue.id].append(run)
    statuses = {task.issue.id: task_status(state, task, runs[task.issue.id], now) for task in state.open_tasks()}
    for issue in (each.issue for each in state.reservations.values()):
        statuses.setdefault(issue.id, TaskStatus(issue=issue.ref, phase="queued", detail="it is starting"))
    for entry in waiting:
        status = statuses.get(entry.issue.id) or TaskStatus(issue=entry.issue, phase="queued", detail="")
        if entry.reason == "malformed" and status.phase not in ("queued", "working"):
            statuses[entry.issue.id] = replace(status, detail=entry.detail, needs_you=True)
        elif status.phase == "queued" and not status.obstacle:
            task = state.durable.tasks.get(entry.issue.id)
            is_in_a_round = task and any(slot.returned for slot in task.slots.values())
            detail = (
                f"{entry.detail}. It went back to its agent, since {task.last_round}"
                if task and is_in_a_round
                else entry.detail
            )
            statuses[entry.issue.id] = replace(status, detail=detail, needs_you=entry.reason == "malformed")
    return tuple(statuses.values())


def _reserving(state: State, reservation: Reservation) -> Reserving:
    issue, index = reservation.issue, reservation.slot
    task = state.durable.tasks.get(issue.id)
    attempt, host = task.slot(index).attempt if task else 0, starting.last_host(state, issue.id, index)
    return Reserving(issue.ref, max(index, 0), attempt, host, reservation.at)


def _retrying(state: State) -> tuple[Retrying, ...]:
    return tuple(
        Retrying(task.issue.ref, index, it.attempt, it.retry.due_at, it.error, at.worker.host, at.workspace)
        for task in state.open_tasks()
        if task.phase != "parked"
        for index, it in task.slots.items()
        if it.retry and (at := it.location) and slot_key(task.issue.id, index) not in state.reservations
    )


def _waiting(state: State, now: int) -> tuple[Waiting, ...]:
    busy = Occupancy(state, now).taken
    otherwise = DRY_RUN if state.options.dry_run else ELIGIBLE
    waiting = [
        Waiting(issue.ref, *(why or otherwise)[:2]) for issue, _, why in plan(state, now) if issue.id not in busy
    ]
    unreadable = state.polling.unreadable.items()
    return (
        *waiting,
        *(Waiting(IssueRef(key, key, key, ""), "malformed", why) for key, why in unreadable if key not in busy),
    )


def dry_run_plan(state: State, now: int) -> list[str]:
    lines = [f"Dry run: {state.polling.eligible} of {len(state.polling.candidates)} candidates would start."]
    for issue, slots, refusal in plan(state, now):
        kinds = Counter(agent_for(issue, state.workflow, slot).kind for slot in slots)
        starts = f"would start {', '.join(f'{count} x {kind}' for kind, count in kinds.items())}"
        starts += f"; {remark}" if (remark := unknown_route(issue, state.workflow)) else ""
        lines.append(f"  {issue.identifier}: {f'{refusal.reason}: {refusal.detail}' if refusal else starts}")
    lines += [f"  {key}: malformed: {fault}" for key, fault in state.polling.unreadable.items()]
    return lines + [f"  {cause}" for cause in state.polling.skipped.values()]
