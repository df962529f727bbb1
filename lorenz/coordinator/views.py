"""Questions that change nothing."""

from msgspec import Struct
from msgspec.structs import replace

from lorenz.coordinator import approvals, budgets
from lorenz.coordinator.gates import GATES, Floor, Refusal, plan
from lorenz.coordinator.state import Run, State
from lorenz.model.issue import Issue
from lorenz.model.messages import Report
from lorenz.model.operator import Explanation, Found, Verdict
from lorenz.model.routing import agent_for
from lorenz.model.runs import Ending, RunRecord
from lorenz.model.snapshot import (
    CAPACITY_LABELS,
    Asking,
    Holding,
    IssueRef,
    Parked,
    PollStatus,
    Reserving,
    Retrying,
    Snapshot,
    Waiting,
)

DRY_RUN = Refusal("dry_run", "it would start now, but this is a dry run", "Start the daemon without --dry-run.")
ELIGIBLE = Refusal("eligible", "it passes every gate, and starts at the next poll")


class Storage(Struct, frozen=True):
    hydrated_at: int
    transactions_applied: int = 0
    last_operation: str | None = None
    last_checkpoint_at: int | None = None


def run_record(run: Run, report: Report | None, ending: Ending | None = None) -> RunRecord:
    progress = replace(report.progress, usage=run.progress.usage) if report else run.progress
    return RunRecord(
        id=run.id,
        issue_id=run.issue.id,
        issue_identifier=run.issue.identifier,
        issue_title=run.issue.title,
        issue_url=run.issue.url,
        state=run.issue.state,
        slot_index=run.slot,
        ensemble_size=run.size,
        agent_kind=run.agent_kind,
        retry_attempt=run.attempt,
        worker_host=run.site.worker.host,
        started_at=run.started_at,
        progress=progress,
        ending=ending,
        usage_partial=ending is not None and progress.turns_started > progress.turn_count,
        session_pid=report.pid if report else None,
    )


def snapshot(state: State, now: int, storage: Storage) -> Snapshot:
    books, workflow, polling = state.books, state.workflow, state.polling
    reports = {key: contact.report for key, contact in state.contacts.items()}
    running = sorted((run_record(run, reports.get(run.id)) for run in books.runs.values()), key=_by_start)
    checking = "poll" in state.questions
    return Snapshot(
        at=now,
        tracker=workflow.tracker.name,
        board_url=workflow.board_url,
        agent_kind=workflow.base.kind,
        max_concurrent_agents=workflow.max_concurrent_agents,
        log_file=workflow.log_file,
        stopping=state.intent != "run",
        paused=books.totals.paused,
        poll=PollStatus(
            checking,
            len(polling.candidates),
            polling.eligible,
            polling.last_at,
            None if checking or state.options.once else max(polling.next.due_at, polling.last_at or now),
            polling.error,
        ),
        reload_error=state.reload_error,
        storage_error=state.storage_error,
        running=tuple(running),
        reserving=tuple(_reserving(state, key) for key in state.reservations),
        retrying=_retrying(state),
        waiting=_waiting(state, now),
        usage=sum((run.progress.usage for run in running), books.totals.usage),
        seconds_running=(books.totals.run_ms + sum(max(now - run.started_at, 0) for run in running)) / 1000,
        rate_limits=state.rate_limits,
        recent_events=state.recent_events,
        hydrated_at=storage.hydrated_at,
        transactions_applied=storage.transactions_applied,
        last_operation=storage.last_operation,
        last_checkpoint_at=storage.last_checkpoint_at,
        active_states=workflow.tracker.active_states,
        terminal_states=workflow.tracker.terminal_states,
        parked=tuple(Parked(_ref(park.issue), park.reason, park.at) for park in books.parked.values()),
        approvals=tuple(
            Asking(_ref(run.issue), run.id, each)
            for run in books.runs.values()
            for each in approvals.open_for(state, run)
        ),
        holds=_holds(state, now),
        workers=state.workers,
    )


def explain(state: State, issue: Issue, now: int) -> Explanation:
    floor = Floor(state, now)
    refusals = [gate.check(issue, floor) for gate in GATES]
    runs = state.runs_of(issue.id)
    if runs or issue.id in floor.taken:
        # Its own run fills a slot under each cap, which is no refusal.
        refusals = [None if each and each.reason in (*CAPACITY_LABELS, "running") else each for each in refusals]
    has_seat = "it has its place already" if issue.id in floor.taken else None
    verdicts = tuple(
        Verdict(gate.name, gate.setting, False, refusal.detail, refusal.fix)
        if refusal
        else Verdict(gate.name, gate.setting, True, (gate.counts_places and has_seat) or gate.passing)
        for gate, refusal in zip(GATES, refusals, strict=True)
    )
    verdict = next(filter(None, refusals), None) or _unhindered(state, issue)
    if runs and not (verdict.reason == "parked" and all(run.stop for run in runs)):
        verdict = Refusal("running", "; ".join(_describe(state, run) for run in runs))
    return Explanation(*verdict, verdicts)


def find(state: State, name: str) -> Found:
    known = state.polling.candidates | state.issues_in_hand()
    by_identifier = {issue.identifier.casefold(): issue for issue in known.values()}
    issue = known.get(name) or by_identifier.get(name.casefold())
    identifiers = tuple(each.identifier for each in known.values())
    workflow = next((state.workflow_of(run) for run in state.runs_of(issue.id if issue else name)), state.workflow)
    return Found(issue, identifiers, workflow.tracker, workflow.secrets)


def _unhindered(state: State, issue: Issue) -> Refusal:
    if state.options.dry_run:
        return DRY_RUN
    if held := [each for each in state.reservations.values() if each.issue.id == issue.id]:
        if any(each.worker for each in held):
            return Refusal("eligible", "it is starting, after one more read from the tracker")
        news = "; ".join(it.detail for it in state.workers if it.state == "starting" and it.detail)
        return Refusal("worker_host_capacity", f"it waits for a worker{f': {news}' if news else ''}"[:1000])
    if state.polling.error:
        return Refusal("eligible", f"it passes every gate, but the last poll failed: {state.polling.error}")
    if state.polling.count and issue.id not in state.polling.candidates:
        fix = "Run `lorenz refresh`. If it stays unlisted, check the tracker's scope: project, query, label."
        return Refusal("eligible", "it passes every gate, but the tracker's last list of candidates left it out", fix)
    return ELIGIBLE


def _describe(state: State, run: Run) -> str:
    doing = "is working on it"
    away = (it for it in state.workers if it.worker.id == run.site.worker.id and it.state == "offline")
    if offline := next(away, None):
        doing = f"is on {offline.worker.host}, which is offline. Unless that returns within the orphan grace, it moves"
    elif run.stop:
        doing = f"is stopping ({run.stop.reason})"
    elif asking := approvals.open_for(state, run):
        doing = f"waits for `lorenz approve {run.issue.identifier}` or `deny`: {approvals.describe(asking[0])}"
    elif run.check and not run.check.result:
        doing = "waits for hooks.verify before its hand-off"
    elif run.id in state.contacts and state.contacts[run.id].failed_reads:
        doing = "waits between turns, because the tracker cannot be read"
    return f"{run.id} ({run.agent_kind}) {doing}"


def _holds(state: State, now: int) -> tuple[Holding, ...]:
    holds = [Holding(kind, hold.reason, hold.timer.due_at) for kind, hold in state.books.holds.items()]
    if spent := budgets.day_is_spent(state, now):
        holds.append(Holding("daily budget", spent, (now // budgets.DAY_MS + 1) * budgets.DAY_MS))
    return tuple(holds)


def _by_start(run: RunRecord) -> tuple[int, int, str]:
    return run.started_at, len(run.id), run.id


def _ref(issue: Issue) -> IssueRef:
    return IssueRef(issue.id, issue.identifier, issue.title, issue.state, issue.url)


def _reserving(state: State, seat: str) -> Reserving:
    reservation, retry = state.reservations[seat], state.books.retries.get(seat)
    attempt, host = (retry.attempt, retry.site.worker.host) if retry else (0, None)
    return Reserving(_ref(reservation.issue), reservation.slot, attempt, host, reservation.at)


def _retrying(state: State) -> tuple[Retrying, ...]:
    return tuple(
        Retrying(_ref(it.issue), it.slot, it.attempt, it.timer.due_at, it.error, it.site.worker.host, it.site.workspace)
        for seat, it in state.books.retries.items()
        if not (it.stopped or seat in state.reservations or it.issue.id in state.books.parked)
    )


def _waiting(state: State, now: int) -> tuple[Waiting, ...]:
    busy = Floor(state, now).taken
    otherwise = DRY_RUN if state.options.dry_run else ELIGIBLE
    waiting = [
        Waiting(_ref(issue), *(why or otherwise)[:2]) for issue, _, why in plan(state, now) if issue.id not in busy
    ]
    unreadable = state.polling.unreadable.items()
    return (
        *waiting,
        *(Waiting(IssueRef(key, key, key, ""), "malformed", why) for key, why in unreadable if key not in busy),
    )


def dry_run_plan(state: State, now: int) -> list[str]:
    lines = [f"Dry run: {state.polling.eligible} of {len(state.polling.candidates)} candidates would start."]
    for issue, slots, refusal in plan(state, now):
        starts = f"would start {len(slots)} x {agent_for(issue, state.workflow).kind}"
        lines.append(f"  {issue.identifier}: {f'{refusal.reason}: {refusal.detail}' if refusal else starts}")
    return lines + [f"  {key}: malformed: {fault}" for key, fault in state.polling.unreadable.items()]
