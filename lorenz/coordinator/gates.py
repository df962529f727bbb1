"""Why an issue may or may not start. Dispatch, the dashboard and `lorenz why` all ask these same gates."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from lorenz.coordinator import budgets
from lorenz.coordinator.state import Retry, State, seat
from lorenz.model.issue import Issue, state_key
from lorenz.model.routing import agent_for, ensemble_size, routes
from lorenz.model.settings import TrackerSettings
from lorenz.model.snapshot import Reason
from lorenz.model.time import iso

NAMED_BLOCKERS = 10


class Refusal(NamedTuple):
    reason: Reason
    detail: str
    fix: str | None = None


class Floor:
    """Which seats are taken, as the gates need to see it."""

    def __init__(self, state: State, now: int, ignoring_reservations: bool = False) -> None:
        self.state, self.workflow, self.now = state, state.workflow, now
        self.in_use = 0
        self.in_state: Counter[str] = Counter()
        self.taken: dict[str, set[int]] = defaultdict(set)
        self.strangers = state.strangers()
        self.tidying = state.tidying()
        self.kinds: set[str] = set()  # Of the agents that are about to start.
        self._sizes = {run.issue.id: run.size for run in state.books.runs.values()}
        for run in state.books.runs.values():
            self._count(run.issue, run.slot)
        for reservation in () if ignoring_reservations else state.reservations.values():
            self.take(reservation.issue, reservation.slot)
        self.has_workers = ignoring_reservations  # Those that are being confirmed have their leases.

    def take(self, issue: Issue, slot: int) -> None:
        self._count(issue, slot)
        if self.state.books.holds:
            self.kinds.add(agent_for(issue, self.workflow).kind)

    def _count(self, issue: Issue, slot: int) -> None:
        self.in_use += 1
        self.in_state[state_key(issue.state)] += 1
        self.taken[issue.id].add(slot)

    def size(self, issue: Issue) -> int:
        """Live runs fix it, since their folders are laid out for it."""
        return self._sizes.get(issue.id) or ensemble_size(issue, self.workflow)

    def free_slots(self, issue: Issue) -> list[int]:
        return [slot for slot in range(self.size(issue)) if slot not in self.taken.get(issue.id, ())]

    def backoff(self, issue: Issue, slot: int) -> Retry | None:
        retry = self.state.books.retries.get(seat(issue.id, slot))
        return retry if retry and not retry.timer.is_due(self.now) else None

    def ready_slots(self, issue: Issue) -> list[int]:
        return [slot for slot in self.free_slots(issue) if not self.backoff(issue, slot)]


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


def _blockers(issue: Issue, tracker: TrackerSettings) -> Refusal | None:
    still_open = [blocker for blocker in issue.blockers if not (blocker.state and tracker.is_terminal(blocker.state))]
    if issue.state_type != "unstarted" or not still_open:
        return None
    named, others = still_open[:NAMED_BLOCKERS], still_open[NAMED_BLOCKERS:]
    names = ", ".join(f"{each.identifier or each.id or 'an issue'} ({each.state or 'state unknown'})" for each in named)
    more = f" and {len(others)} more" if others else ""
    return Refusal("blocked", f"it is blocked by {names}{more}", "Finish what blocks it, or remove the link.")


def _parked(issue: Issue, floor: Floor) -> Refusal | None:
    park = floor.state.books.parked.get(issue.id)
    if reason := park.reason if park else budgets.exhausted(floor.state, issue):
        return Refusal("parked", reason, f"Run `lorenz retry {issue.identifier}`, or change its state.")
    return None


def _slot(issue: Issue, floor: Floor) -> Refusal | None:
    return None if floor.free_slots(issue) else Refusal("running", "it is running")


def _retry(issue: Issue, floor: Floor) -> Refusal | None:
    waiting = [retry for slot in floor.free_slots(issue) if (retry := floor.backoff(issue, slot))]
    if not waiting or floor.ready_slots(issue):
        return None
    retry = min(waiting, key=lambda retry: retry.timer.due_at)
    cause = f"the last run failed: {retry.error}" if retry.error else "the last run ended with the issue still active"
    detail = f"attempt {retry.attempt} is due at {iso(retry.timer.due_at)}; {cause}"
    return Refusal("retry_not_due", detail, f"Wait, or run `lorenz retry {issue.identifier}`.")


def _workspace(issue: Issue, floor: Floor) -> Refusal | None:
    if issue.id in floor.tidying:
        return Refusal("workspace_busy", "its last run's workspace is being cleaned up")
    if floor.strangers:
        return Refusal("workspace_busy", f"{', '.join(sorted(floor.strangers))}, unknown to the ledger, must end first")
    return None


def _daemon(_: Issue, floor: Floor) -> Refusal | None:
    if floor.state.intent != "run":
        return Refusal("stopping", "the daemon is stopping", "Start it again.")
    if floor.state.storage_error:
        return Refusal(
            "storage_error", floor.state.storage_error, "Mend that, as by freeing space; Lorenz then goes on."
        )
    if floor.state.books.totals.paused:
        return Refusal("paused", "new runs are paused", "Run `lorenz resume`.")
    return None


def _daily_budget(_: Issue, floor: Floor) -> Refusal | None:
    if spent := budgets.day_is_spent(floor.state, floor.now):
        return Refusal("daily_budget", spent, "Wait for the next UTC day, or raise the cap.")
    return None


def _account(issue: Issue, floor: Floor) -> Refusal | None:
    holds = floor.state.books.holds
    if not holds or not (hold := holds.get(kind := agent_for(issue, floor.workflow).kind)):
        return None
    if not hold.timer.is_due(floor.now):
        detail = f"{kind} is paused until {iso(hold.timer.due_at)}: {hold.reason}"
        return Refusal("agent_paused", detail, "Wait, or run `lorenz resume` once the account works again.")
    if hold.probe or kind in floor.kinds:
        return Refusal("agent_paused", f"one run is finding out whether {kind} works again after: {hold.reason}")
    return None


def _global_cap(_: Issue, floor: Floor) -> Refusal | None:
    if floor.in_use < (cap := floor.workflow.max_concurrent_agents):
        return None
    detail = f"{floor.in_use} of {cap} slots are in use"
    return Refusal("global_concurrency_cap", detail, "Wait for a run to end, or raise agent.max_concurrent_agents.")


def _state_cap(issue: Issue, floor: Floor) -> Refusal | None:
    cap, in_use = floor.workflow.profile(issue.state).state_cap, floor.in_state[state_key(issue.state)]
    if cap is None or in_use < cap:
        return None
    fix = f"Wait for one to end, or raise status_overrides.{issue.state}.agent.max_concurrent_agents."
    return Refusal("local_concurrency_cap", f'{in_use} of {cap} slots for "{issue.state}" are in use', fix)


def _workers(issue: Issue, floor: Floor) -> Refusal | None:
    no_place = floor.state.pool_full or floor.state.no_place.get(issue.id)
    if no_place is None or floor.has_workers:
        return None
    return Refusal(no_place.reason, no_place.detail, no_place.fix)


class Gate(NamedTuple):
    name: str
    setting: str | None
    passing: str
    check: Callable[[Issue, Floor], Refusal | None]
    counts_places: bool = False


def _on_tracker(check: Callable[[Issue, TrackerSettings], Refusal | None]) -> Callable[[Issue, Floor], Refusal | None]:
    return lambda issue, floor: check(issue, floor.workflow.tracker)


GATES = (
    Gate("state", "tracker.active_states", "its state is active", _on_tracker(_state)),
    Gate("assignee", "tracker.assignee", "no assignee filter excludes it", _on_tracker(_assignee)),
    Gate("route", "tracker.dispatch", "it is routed here", _on_tracker(_route)),
    Gate("blockers", "tracker.terminal_states", "no blocker holds it back", _on_tracker(_blockers)),
    Gate("parked", "budget", "it is not parked", _parked),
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


def unwanted(issue: Issue, tracker: TrackerSettings) -> Refusal | None:
    """The gates that a run must keep passing."""
    return _state(issue, tracker) or _assignee(issue, tracker) or _route(issue, tracker) or _blockers(issue, tracker)


def first_refusal(issue: Issue, floor: Floor) -> Refusal | None:
    return next(filter(None, (gate.check(issue, floor) for gate in GATES)), None)


def plan(state: State, now: int) -> Iterator[tuple[Issue, list[int], Refusal | None]]:
    """For each candidate, in order: the slots that would start now, or else why none would."""
    floor = Floor(state, now)
    last = {key: place for hold in state.books.holds.values() for place, key in enumerate(hold.refused, 1)}
    for issue in sorted(state.polling.candidates.values(), key=lambda issue: last.get(issue.id, 0)):
        slots = []
        while not (refusal := first_refusal(issue, floor)):
            slots.append(floor.ready_slots(issue)[0])
            floor.take(issue, slots[-1])
        yield issue, slots, None if slots else refusal
