"""Why an issue may or may not start. Dispatch, the dashboard and `lorenz why` all ask these same gates."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from lorenz.coordinator.delivery import readiness, stacks
from lorenz.coordinator.dispatch import budgets
from lorenz.coordinator.dispatch.occupancy import Occupancy
from lorenz.coordinator.state import State
from lorenz.model.issue import Blocker, Issue, state_key
from lorenz.model.routing import agent_for, routes
from lorenz.model.runs import REVIEWER
from lorenz.model.settings import TrackerSettings
from lorenz.model.snapshot import Reason
from lorenz.model.task_status import unpark_advice
from lorenz.model.time import iso

NAMED_BLOCKERS = 10


class Refusal(NamedTuple):
    """Why a gate keeps an issue from starting, and what a person can do about it."""

    reason: Reason
    detail: str
    fix: str | None = None


def _state(issue: Issue, tracker: TrackerSettings) -> Refusal | None:
    if tracker.is_active(issue.state):
        return None
    fix = f"Move it to one of: {', '.join(tracker.active_states)}."
    if tracker.is_terminal(issue.state):
        return Refusal("terminal", f'its state "{issue.state}" is terminal', fix)
    return Refusal("inactive", f'its state "{issue.state}" is not active', f"{fix} Or add its state to the setting.")


def _assignee(issue: Issue, tracker: TrackerSettings) -> Refusal | None:
    if issue.assigned_to_worker:
        return None
    if issue.archived:
        return Refusal("unassigned", "it is archived", "Restore it in the tracker.")
    detail = f"it is assigned to {issue.assignee_id or 'nobody'}"
    return Refusal("unassigned", detail, "Assign it to the account that tracker.assignee names.")


def _route(issue: Issue, tracker: TrackerSettings) -> Refusal | None:
    routing = tracker.dispatch
    if routing.accept_unrouted and not (issue.labels or routing.required_labels):
        return None
    labels_had = {label.strip().lower() for label in issue.labels}
    if lacking := " and ".join(f'"{label}"' for label in routing.required_labels if label not in labels_had):
        return Refusal("unrouted", f"it lacks {lacking}, of tracker.dispatch.required_labels", f"Label it {lacking}.")
    labelled = routes(issue, routing)
    named = [route for route in labelled if route]
    served = [route for route in named if routing.only_routes is None or route in routing.only_routes]
    if served or (routing.accept_unrouted and not labelled):
        return None
    accepted = ("<route>",) if routing.only_routes is None else routing.only_routes
    labels = " or ".join(f'"{routing.route_label_prefix}{route}"' for route in accepted)
    fix = f"Label it {labels}." if labels else "tracker.dispatch.only_routes is empty; list a route there."
    if named:
        return Refusal("unrouted", f"it is routed to {', '.join(named)}, which this daemon does not serve", fix)
    if labelled:
        return Refusal("unrouted", f'its label "{routing.route_label_prefix}" names no route', fix)
    return Refusal("unrouted", "it has no route label", f"{fix} Or set tracker.dispatch.accept_unrouted to true.")


def _blocked_by(blockers: list[Blocker]) -> Refusal | None:
    if not blockers:
        return None
    named, others = blockers[:NAMED_BLOCKERS], blockers[NAMED_BLOCKERS:]
    names = ", ".join(f"{stacks.name_of(each)} ({each.state or 'state unknown'})" for each in named)
    more = f" and {len(others)} more" if others else ""
    fix = "Finish what blocks it, or remove the link."
    if completed := next((each.state for each in named if each.state_type == "completed"), None):
        fix += f" If no review is due in that state, add {completed} to tracker.terminal_states."
    return Refusal("blocked", f"it is blocked by {names}{more}", fix)


def _own_blockers(state: State, issue: Issue) -> set[str | None]:
    """The ids of the blockers that are its own parts, or whose work it already builds on."""
    task = state.durable.tasks.get(issue.id)
    return {*task.builds_on, *(part.id for part in state.parts_of(issue.id))} if task else set()


def _blockers(state: State, issue: Issue, tracker: TrackerSettings) -> Refusal | None:
    """The blockers that stop a live run. Its own parts and its stack do not."""
    still_open = [blocker for blocker in issue.blockers if not stacks.is_finished(state, blocker, tracker)]
    if issue.state_type != "unstarted" or not still_open:
        return None
    own = _own_blockers(state, issue)
    return _blocked_by([each for each in still_open if each.id not in own and not stacks.may_start_on(state, each)])


def _open_blockers(state: State, issue: Issue) -> Refusal | None:
    """The blockers that keep a run from starting."""
    if not (still_open := stacks.open_blockers(state, issue)):
        return None
    task, own = state.durable.tasks.get(issue.id), _own_blockers(state, issue)

    def has_its_code(blocker: Blocker) -> bool:
        is_built_on = task is not None and blocker.id in task.builds_on
        return stacks.may_start_on(state, blocker) or (is_built_on and bool(stacks.latest_change(state, blocker)))

    binding = [each for each in still_open if issue.state_type == "unstarted" or each.id in own]
    if refusal := _blocked_by([each for each in binding if not has_its_code(each)]):
        return refusal
    if task is None or not task.unstackable:
        return None
    stack = stacks.stack_of(state, issue)
    if stacks.commits_of(stack) == task.unstackable:
        names = ", ".join(change.identifier for change in stack)
        return Refusal("blocked", f"the work of its blockers ({names}) could not be put together", "Land them.")
    return None


def _blockers_work(issue: Issue, occupancy: Occupancy) -> Refusal | None:
    """Refuses while a blocker is open, or is finished but its work has not reached the home repository yet."""
    if refusal := _open_blockers(occupancy.state, issue):
        return refusal
    if not occupancy.workflow.workspace.repo or issue.id in occupancy.taken:
        return None
    tracker = occupancy.workflow.tracker
    for blocker in issue.blockers:
        if blocker.id in occupancy.unfinished_work and stacks.is_finished(occupancy.state, blocker, tracker):
            return Refusal("blocked", f"the work of {blocker.identifier or blocker.id} has not come home yet")
    return None


def _parked(issue: Issue, occupancy: Occupancy) -> Refusal | None:
    task = occupancy.state.find_open_task(issue.id)
    if reason := occupancy.park_reasons.get(issue.id):
        return Refusal("parked", reason, unpark_advice(issue))
    if task is None or task.missing:
        return None  # The read before a start tells whether it is the same issue.
    reason = task.cause if task.phase == "parked" else budgets.exhausted(occupancy.state, issue)
    return Refusal("parked", reason, unpark_advice(issue)) if reason else None


def _task_is_busy(issue: Issue, occupancy: Occupancy) -> Refusal | None:
    if (task := occupancy.state.find_open_task(issue.id)) is None:
        return None
    if task.attached:
        return Refusal("attached", "a person is working on it with `lorenz attach`", "Leave the agent's program.")
    if task.phase in ("checking", "landing") or task.returning:
        return Refusal("delivering", "its work is being reviewed, landed or sent back")
    if task.phase == "asking" and not occupancy.free_slots(issue):
        return Refusal("asking", "its agent waits for an answer", f"Run `lorenz say {issue.identifier} TEXT`.")
    return None


def _slot(issue: Issue, occupancy: Occupancy) -> Refusal | None:
    if occupancy.free_slots(issue):
        return None
    return Refusal("running", "it is running" if issue.id in occupancy.taken else "its work is being handed on")


def _retry(issue: Issue, occupancy: Occupancy) -> Refusal | None:
    task = occupancy.state.durable.tasks.get(issue.id)
    if not (task and any(slot.retry for slot in task.slots.values())):
        return None
    waiting = [slot for index in occupancy.free_slots(issue) if (slot := occupancy.backoff(issue, index))]
    if not waiting or occupancy.ready_slots(issue):
        return None
    due_at, attempt, error = min((slot.retry.due_at, slot.attempt, slot.error or "") for slot in waiting if slot.retry)
    cause = f"the last run failed: {error}" if error else "the last run ended with the issue still active"
    detail = f"attempt {attempt} is due at {iso(due_at)}; {cause}"
    return Refusal("retry_not_due", detail, f"Wait, or run `lorenz retry {issue.identifier}`.")


def _workspace(issue: Issue, occupancy: Occupancy) -> Refusal | None:
    task = occupancy.state.durable.tasks.get(issue.id)
    if issue.id in occupancy.busy_workspaces:
        return Refusal("workspace_busy", "its last run's workspace is being cleaned up")
    if task and task.is_open and task.missing:
        return Refusal("workspace_busy", "it was gone for a time, and is being read again")
    state = occupancy.state
    if state.reads_forge and not state.forge.has_mirror:
        cause = f": {state.forge.error}" if state.forge.error else " yet"
        return Refusal("workspace_busy", f"the forge's branches have not been read{cause}")
    if unknown := occupancy.unknown_jobs:
        return Refusal("workspace_busy", f"{', '.join(sorted(unknown))}, unknown to the ledger, must end first")
    return None


def _daemon(_: Issue, occupancy: Occupancy) -> Refusal | None:
    if occupancy.state.intent != "run":
        return Refusal("stopping", "the daemon is stopping", "Start it again.")
    if occupancy.state.storage_error:
        return Refusal(
            "storage_error", occupancy.state.storage_error, "Mend that, as by freeing space; Lorenz then goes on."
        )
    if occupancy.state.durable.totals.paused:
        return Refusal("paused", "new runs are paused", "Run `lorenz resume`.")
    return None


def _daily_budget(_: Issue, occupancy: Occupancy) -> Refusal | None:
    if spent := budgets.day_is_spent(occupancy.state, occupancy.now):
        return Refusal("daily_budget", spent, "Wait for the next UTC day, or raise the cap.")
    return None


def _account(issue: Issue, occupancy: Occupancy, slot: int | None = None) -> Refusal | None:
    if not (backoffs := occupancy.state.durable.account_backoffs):
        return None
    slot = next(iter(occupancy.ready_slots(issue)), 0) if slot is None else slot
    kind = agent_for(issue, occupancy.workflow, slot).kind
    if not (backoff := backoffs.get(kind)):
        return None
    if not backoff.timer.is_due(occupancy.now):
        detail = f"{kind} is paused until {iso(backoff.timer.due_at)}: {backoff.reason}"
        return Refusal("agent_paused", detail, "Wait, or run `lorenz resume` once the account works again.")
    if backoff.probe or kind in occupancy.kinds:
        return Refusal("agent_paused", f"one run is finding out whether {kind} works again after: {backoff.reason}")
    return None


def _global_cap(_: Issue, occupancy: Occupancy) -> Refusal | None:
    if occupancy.in_use < (cap := occupancy.workflow.max_concurrent_agents):
        return None
    detail = f"{occupancy.in_use} of {cap} slots are in use"
    return Refusal("global_concurrency_cap", detail, "Wait for a run to end, or raise agent.max_concurrent_agents.")


def _state_cap(issue: Issue, occupancy: Occupancy) -> Refusal | None:
    cap, in_use = occupancy.workflow.profile(issue.state).state_cap, occupancy.in_state[state_key(issue.state)]
    if cap is None or in_use < cap:
        return None
    fix = f"Wait for one to end, or raise status_overrides.{issue.state}.agent.max_concurrent_agents."
    return Refusal("local_concurrency_cap", f'{in_use} of {cap} slots for "{issue.state}" are in use', fix)


def _workers(issue: Issue, occupancy: Occupancy) -> Refusal | None:
    unplaced = occupancy.state.pool_full or occupancy.state.unplaced.get(issue.id)
    if unplaced is None or occupancy.has_workers:
        return None
    return Refusal(unplaced.reason, unplaced.detail, unplaced.fix)


class Gate(NamedTuple):
    """One condition for a start. `passing` is what `lorenz why` prints when it is met."""

    name: str
    setting: str | None
    passing: str
    check: Callable[[Issue, Occupancy], Refusal | None]
    is_about_capacity: bool = False


def _on_tracker(
    check: Callable[[Issue, TrackerSettings], Refusal | None],
) -> Callable[[Issue, Occupancy], Refusal | None]:
    return lambda issue, occupancy: check(issue, occupancy.workflow.tracker)


GATES = (
    Gate("state", "tracker.active_states", "its state is active", _on_tracker(_state)),
    Gate("assignee", "tracker.assignee", "no assignee filter excludes it", _on_tracker(_assignee)),
    Gate("route", "tracker.dispatch", "it is routed here", _on_tracker(_route)),
    Gate("blockers", "tracker.terminal_states", "no blocker holds it back", _blockers_work),
    Gate("parked", "budget", "it is not parked", _parked),
    Gate("task", None, "no person, reviewer or landing is busy with it", _task_is_busy),
    Gate("slot", "agent.ensemble_size", "it has a free slot", _slot, True),
    Gate("retry", "agent.max_retry_backoff_ms", "it waits for no retry", _retry),
    Gate("workspace", "workspace.root", "its workspace is free", _workspace),
    Gate("daemon", None, "the daemon is starting runs", _daemon),
    Gate("daily budget", "budget.daily_tokens, budget.daily_usd", "the day's budget is not spent", _daily_budget),
    Gate("account", None, "its agent's account is not at a limit", _account),
    Gate("global cap", "agent.max_concurrent_agents", "the daemon has a free slot", _global_cap, True),
    Gate(
        "state cap",
        "status_overrides.<state>.agent.max_concurrent_agents",
        "its state has a free slot",
        _state_cap,
        True,
    ),
    Gate("workers", "worker", "a worker has room", _workers, True),
)


def unwanted(state: State, issue: Issue, tracker: TrackerSettings) -> Refusal | None:
    """Why a live run must stop. These are the gates that it has to keep passing."""
    refusal = _state(issue, tracker) or _assignee(issue, tracker) or _route(issue, tracker)
    return refusal or _blockers(state, issue, tracker)


def reviewer_refusal(issue: Issue, occupancy: Occupancy) -> Refusal | None:
    """The gates for a reviewer's start."""
    task = occupancy.state.durable.tasks.get(issue.id)
    is_free = task and task.phase == "checking" and not task.attached
    if not (task and is_free and readiness.to_review(occupancy.state, task)):
        return Refusal("delivering", "its work is not free for a review")
    gates = (_workspace, _daemon, _daily_budget, partial(_account, slot=REVIEWER), _global_cap, _workers)
    return next(filter(None, (gate(issue, occupancy) for gate in gates)), None)


def first_refusal(issue: Issue, occupancy: Occupancy) -> Refusal | None:
    for gate in GATES:
        if refusal := gate.check(issue, occupancy):
            return refusal
    return None


def plan(state: State, now: int) -> Iterator[tuple[Issue, list[int], Refusal | None]]:
    """For each candidate, in order: the slots that would start now, or else why none would."""
    occupancy = Occupancy(state, now)
    last = {
        key: rank for backoff in state.durable.account_backoffs.values() for rank, key in enumerate(backoff.refused, 1)
    }
    for issue in sorted(state.polling.candidates.values(), key=lambda issue: last.get(issue.id, 0)):
        slots = []
        while not (refusal := first_refusal(issue, occupancy)):
            slots.append(occupancy.ready_slots(issue)[0])
            occupancy.take(issue, slots[-1])
        yield issue, slots, None if slots else refusal
