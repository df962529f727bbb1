"""Why an issue runs or waits, and what its task needs."""

from msgspec.structs import replace

from lorenz.coordinator.dispatch.gates import GATES, Gate, Refusal
from lorenz.coordinator.dispatch.occupancy import Occupancy
from lorenz.coordinator.records.runs import Run
from lorenz.coordinator.runs import approvals
from lorenz.coordinator.state import State
from lorenz.coordinator.tasks import parts
from lorenz.coordinator.views.delivery import with_progress
from lorenz.model.issue import Issue
from lorenz.model.operator import Explanation, Found, GateResult
from lorenz.model.routing import unknown_route
from lorenz.model.snapshot import CAPACITY_LABELS
from lorenz.model.task import Task
from lorenz.model.task_status import TaskStatus, status_of

DRY_RUN = Refusal("dry_run", "it would start now, but this is a dry run", "Start the daemon without --dry-run.")
ELIGIBLE = Refusal("eligible", "it passes every gate, and starts at the next poll")


def task_status(state: State, task: Task, runs: list[Run], now: int) -> TaskStatus:
    status = status_of(task, state.workflow.delivery is not None)
    if task.messages:
        unheard = {message.number for index in range(task.size) for message in state.unheard(task, index)}
        status = replace(status, undelivered=tuple(sorted(unheard)))
    if task.attached and not runs:
        return replace(status, detail="a person is working on it with `lorenz attach`", needs_you=False, fix=None)
    if task.phase == "working" or (task.phase == "checking" and runs):
        asks = any(approvals.open_for(state, run) for run in runs)
        detail = "; ".join(_describe(state, run) for run in runs) or "its last run is being wrapped up"
        if any(slot.returned for slot in task.slots.values()):
            detail = f"{detail}. It went back to its agent, since {task.last_round}"
        if questions := [slot.question for slot in task.slots.values() if slot.question]:
            detail = f"{detail}. The agent asks: {questions[0]}"
        is_waiting = any(slot.question and all(run.slot != index for run in runs) for index, slot in task.slots.items())
        return replace(status, detail=detail, needs_you=asks or is_waiting)
    return with_progress(state, task, status, now)


def explain(state: State, issue: Issue, now: int) -> Explanation:
    occupancy, issue = Occupancy(state, now), parts.with_blockers(state, {issue.id: issue})[issue.id]
    refusals = [gate.check(issue, occupancy) for gate in GATES]
    runs = state.runs_of(issue.id)
    if runs or issue.id in occupancy.taken:
        # Its own run fills a slot under each cap, which is no refusal.
        refusals = [None if each and each.reason in (*CAPACITY_LABELS, "running") else each for each in refusals]
    task = state.durable.tasks.get(issue.id)
    if task and task.phase in ("checking", "landing"):  # To move it, as the gate advises, would send the work back.
        refusals = [each._replace(fix=None) if each and each.reason == "inactive" else each for each in refusals]
    is_counted = issue.id in occupancy.taken
    results = tuple(_result(gate, refusal, is_counted) for gate, refusal in zip(GATES, refusals, strict=True))
    decisive = next(filter(None, refusals), None) or _why_not_started(state, issue)
    is_being_parked = decisive.reason == "parked" and all(run.stop for run in runs)
    if runs and not is_being_parked:
        decisive = Refusal("running", "; ".join(_describe(state, run) for run in runs))
    if not (task and task.is_open):
        return Explanation(*decisive, results)
    is_handed_in = task.phase in ("checking", "review", "landing", "parked") or task.returning
    task_says_more = is_handed_in and decisive.reason in ("inactive", "terminal", "delivering")
    if decisive.reason == "asking" or task_says_more:
        status = task_status(state, task, runs, now)
        decisive = decisive._replace(detail=status.detail, fix=status.fix)
    return Explanation(*decisive, results, task.phase)


def _result(gate: Gate, refusal: Refusal | None, is_counted: bool) -> GateResult:
    """`is_counted`: the issue has a run or a reservation, which the caps count."""
    if refusal:
        return GateResult(gate.name, gate.setting, False, refusal.detail, refusal.fix)
    detail = "it has its place already" if gate.is_about_capacity and is_counted else gate.passing
    return GateResult(gate.name, gate.setting, True, detail)


def find(state: State, name: str) -> Found:
    known = state.polling.candidates | state.tracked_issues()
    by_identifier = {issue.identifier.casefold(): issue for issue in known.values()}
    issue = known.get(name) or by_identifier.get(name.casefold())
    identifiers = tuple(each.identifier for each in known.values())
    workflow = next((state.workflow_of(run) for run in state.runs_of(issue.id if issue else name)), state.workflow)
    return Found(issue, identifiers, workflow.tracker, workflow.secrets)


def _why_not_started(state: State, issue: Issue) -> Refusal:
    if state.options.dry_run:
        return DRY_RUN
    if held := [each for each in state.reservations.values() if each.issue.id == issue.id]:
        if any(each.worker for each in held):
            return Refusal("eligible", "it is starting, after one more read from the tracker")
        details = "; ".join(it.detail for it in state.workers if it.state == "starting" and it.detail)
        return Refusal("worker_host_capacity", f"it waits for a worker{f': {details}' if details else ''}"[:1000])
    if state.polling.error:
        return Refusal("eligible", f"it passes every gate, but the last poll failed: {state.polling.error}")
    if state.polling.count and issue.id not in state.polling.candidates:
        fix = "Run `lorenz refresh`. If it stays unlisted, check the tracker's scope: project, query, label."
        return Refusal("eligible", "it passes every gate, but the tracker's last list of candidates left it out", fix)
    return ELIGIBLE


def _describe(state: State, run: Run) -> str:
    doing = "is reviewing it" if run.role == "reviewer" else "is working on it"
    away = (it for it in state.workers if it.worker.id == run.location.worker.id and it.state == "offline")
    if offline := next(away, None):
        doing = f"is on {offline.worker.host}, which is offline. Unless that returns within the orphan grace, it moves"
    elif run.stop and run.stop.after_turn and run.moved_to:
        doing = "has handed its work off, and is finishing its turn"
    elif run.stop:
        doing = f"is stopping ({run.stop.reason})"
    elif asking := approvals.open_for(state, run):
        doing = f"waits for `lorenz approve {run.issue.identifier}` or `deny`: {approvals.describe(asking[0])}"
    elif run.handoff and run.handoff.stage == "checking":
        verifies = "verify" in state.workflow_of(run).hooks.scripts
        doing = "waits for hooks.verify before its hand-off" if verifies else "is handing its work in"
    elif run.handoff and run.handoff.stage == "passed":
        doing = f"waits for the tracker to move it to {run.handoff.state}"
    elif run.id in state.sessions and state.sessions[run.id].failed_reads:
        doing = "waits between turns, because the tracker cannot be read"
    remark = None if run.role == "reviewer" else unknown_route(run.issue, state.workflow_of(run))
    return f"{run.id} ({run.agent_kind}) {doing}" + (f"; {remark}" if remark else "")
