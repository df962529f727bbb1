"""Which slot gets which worker, which waits, and why the others get none. Planning changes no machine."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import count

from lorenz.model.runs import Worker
from lorenz.model.workers import LeaseRequest, PlacementRefusal
from lorenz.pool.draft import Draft
from lorenz.pool.spending import reached_cap
from lorenz.pool.state import LOCAL, Machine
from lorenz.pool.statuses import capacity_of, status_of

POOL = "worker.worker_pool"
SETTLE_MS = 3000  # How long new hosts get to answer, so that the quickest doesn't take every run.
ANYONE = LeaseRequest("", "")


@dataclass
class Plan:
    """The outcome of placing the slots that want a worker."""

    granted: dict[str, Worker] = field(default_factory=dict)
    refused: dict[str, PlacementRefusal] = field(default_factory=dict)
    to_start: list[LeaseRequest] = field(default_factory=list)  # Each needs a new machine.
    awaited: set[str] = field(default_factory=set)  # Machines that a slot was given, or waits for.
    full: PlacementRefusal | None = None


@dataclass
class _Candidate:
    """A machine that takes runs or soon will, as it fills up."""

    capacity: int
    issues: list[str]
    worker: Worker | None = None
    ready: bool = False
    trouble: str | None = None


def plan(draft: Draft, wanted: list[LeaseRequest]) -> Plan:
    """Place the slots in the order in which they are given."""
    state, result, occupancy = draft.state, Plan(), _Occupancy(draft, wanted)
    for want in wanted:
        deadline = state.waiting_since[want.slot_key] + state.pool_settings.acquire_timeout_ms
        is_late = deadline <= state.clock
        candidate = occupancy.find(want, is_late)
        if isinstance(candidate, PlacementRefusal):
            result.refused[want.slot_key] = candidate
        elif is_late and not candidate.ready:
            detail = f"no {state.source.driver} worker was ready within {state.pool_settings.acquire_timeout_ms} ms"
            detail += f": {candidate.trouble}" if candidate.trouble else ""
            fix = f"If workers take that long to start, raise {POOL}.acquire_timeout_ms, or {POOL}.warm."
            result.refused[want.slot_key] = PlacementRefusal("worker_acquire_timeout", detail, fix)
        else:
            if occupancy.take(candidate, want) and state.source.disposable:
                result.to_start.append(want)
            if candidate.worker:
                result.awaited.add(candidate.worker.id)
            if candidate.worker and candidate.ready:
                result.granted[want.slot_key] = candidate.worker
            else:
                draft.wake_at(deadline)
    spare = occupancy.find(ANYONE, is_late=True)
    result.full = spare if isinstance(spare, PlacementRefusal) else None
    return result


def occupied(draft: Draft) -> int:
    return sum(draft.is_in_use(it) for it in draft.machines if it.source.driver == draft.state.source.driver)


def start_refusal(draft: Draft) -> PlacementRefusal | None:
    """Why no more workers can be had for now."""
    state = draft.state
    if state.source.options.get("listen") and state.worker_agents and state.worker_agents.error:
        return PlacementRefusal(
            "worker_driver_error", state.worker_agents.error, "Check the `listen` address of the workers entry."
        )
    return state.start_failure


class _Occupancy:
    """The room on each machine, which shrinks as a plan places slots."""

    def __init__(self, draft: Draft, wanted: list[LeaseRequest]) -> None:
        self._draft, self._state = draft, draft.state
        self._spend_cap = reached_cap(draft)
        self._occupied = occupied(draft)
        self._wanted_hosts = Counter(want.affinity_host for want in wanted)
        self._candidates: list[_Candidate] = []
        self._closed: list[_Candidate] = []  # They take no runs, but those that they have count against the caps.
        self._settling = False
        for machine in draft.machines:
            self._survey(machine)
        self._local_ids = (name for number in count(1) if (name := f"local-{number}") not in draft.state.machines)

    def _survey(self, machine: Machine) -> None:
        draft, worker_agent = self._draft, self._draft.worker_agent_of(machine)
        is_leaving = machine.retiring or (worker_agent and worker_agent.draining)
        is_open = machine.phase in ("starting", "ready") and not is_leaving
        is_absent = bool(worker_agent and not worker_agent.online)
        ready = machine.phase == "ready" and not is_absent
        issues = list(draft.leases.get(machine.id, ()))
        candidate = _Candidate(capacity_of(draft, machine), issues, machine.worker, ready, machine.trouble)
        if is_open and not ready and not machine.source.disposable:
            self._settling |= not draft.is_due(machine.born_at + SETTLE_MS)
            is_open = not is_absent
        (self._candidates if is_open else self._closed).append(candidate)

    def find(self, want: LeaseRequest, is_late: bool) -> _Candidate | PlacementRefusal:
        state = self._state
        if self._spend_cap:
            return self._spend_cap
        cannot_wait = is_late and want.slot_key
        awaits_new_hosts = self._settling and not cannot_wait
        if not state.listed or awaits_new_hosts:
            return self._driver_error(state.list_error) if state.list_error else _Candidate(0, [])
        candidates = [candidate for candidate in self._candidates if len(candidate.issues) < candidate.capacity]
        if not state.source.disposable and self._occupied >= state.settings.max_workers:
            candidates = [candidate for candidate in candidates if candidate.issues]
        if not (candidates := candidates or self._new()):
            return self._why_none()

        everywhere = (*self._candidates, *self._closed)
        most = state.pool_settings.max_concurrent_tunnels
        if most and sum(bool(candidate.issues) and _may_tunnel(candidate) for candidate in everywhere) >= most:
            candidates = [candidate for candidate in candidates if candidate.issues or not _may_tunnel(candidate)]
            if not candidates:
                detail = f"{most} hosts have a tunnel open, and no room"
                return PlacementRefusal("worker_tunnel_cap", detail, f"Raise {POOL}.max_concurrent_tunnels.")
        most = state.pool_settings.max_workers_per_issue
        if most and sum(want.issue_id in candidate.issues for candidate in everywhere) >= most:
            candidates = [candidate for candidate in candidates if want.issue_id in candidate.issues]
            if not candidates:
                detail = f"the issue holds the {most} worker(s) that it may"
                return PlacementRefusal("worker_issue_cap", detail, f"Raise {POOL}.max_workers_per_issue.")
        return min(candidates, key=lambda candidate: self._rank(candidate, want, is_late))

    def take(self, candidate: _Candidate, want: LeaseRequest) -> bool:
        """True if its machine is yet to be made."""
        self._wanted_hosts[want.affinity_host] -= 1
        if not candidate.capacity:
            return False
        is_new = not any(candidate is known for known in self._candidates)
        was_in_use = self._state.source.disposable or candidate.issues
        if is_new or not was_in_use:
            self._occupied += 1
        self._candidates += [candidate] if is_new else []
        candidate.issues.append(want.issue_id)
        return is_new

    def _rank(self, candidate: _Candidate, want: LeaseRequest, is_late: bool) -> tuple[bool, bool, int]:
        """Lowest is best. A retry prefers the host that has its workspace, and other slots avoid that host."""
        host = candidate.worker.host if candidate.worker else ""
        has_its_workspace = bool(host) and host == want.affinity_host
        is_preferred = has_its_workspace and (candidate.ready or not is_late)
        return not is_preferred, not candidate.ready, len(candidate.issues) + self._wanted_hosts[host]

    def _new(self) -> list[_Candidate]:
        state = self._state
        if self._occupied >= state.settings.max_workers or state.closing_since is not None:
            return []
        if state.source == LOCAL:
            return [_Candidate(1, [], Worker(next(self._local_ids)), ready=True)]
        return (
            [_Candidate(state.settings.runs_per_worker, [])]
            if state.source.disposable and not start_refusal(self._draft)
            else []
        )

    def _why_none(self) -> PlacementRefusal:
        state, driver = self._state, self._state.source.driver
        machines = [machine for machine in self._draft.machines if machine.source.driver == driver]
        is_at_max = self._occupied >= state.settings.max_workers
        if (failure := start_refusal(self._draft)) and len(self._candidates) < state.settings.max_workers:
            return failure
        if stuck := [machine.trouble for machine in machines if machine.phase == "destroying" and machine.failures]:
            return self._driver_error(f"a worker that could not be destroyed is in the way: {stuck[0]}")
        shown = [status_of(self._draft, machine) for machine in machines if driver != "local"]
        down = [f"{it.worker.host or it.worker.id} is {it.state}: {it.detail}" for it in shown if it.detail]
        is_down = [status.state in ("set aside", "offline") for status in shown]
        if not is_at_max and not shown:
            fix = "Run `lorenz workers invite NAME`, and `lorenz worker` there." if driver == "agent" else None
            return PlacementRefusal("worker_unreachable", f"the {driver} driver has no workers", fix)
        if not is_at_max and all(is_down):
            fix = {
                "agent": "Start `lorenz worker` there.",
                "static-ssh": "`lorenz doctor --live` tries each host.",
            }.get(driver, "See the events `worker_pool_*`.")
            return PlacementRefusal("worker_unreachable", "; ".join(down[:3]), f"{fix} Lorenz keeps trying.")
        if is_at_max:
            detail, fix = f"all {self._occupied} {driver} workers are busy", f"Raise {POOL}.max."
        else:
            detail, fix = f"no {driver} worker has room", "Add a machine, or allow more runs on each."
        return PlacementRefusal(
            "worker_host_capacity", "; ".join([detail, *down[:3]]), None if driver == "local" else fix
        )

    def _driver_error(self, error: str | None) -> PlacementRefusal:
        return PlacementRefusal(
            "worker_driver_error", str(error), f"Repair that, and the {self._state.source.driver} driver goes on."
        )


def _may_tunnel(candidate: _Candidate) -> bool:
    return candidate.worker is None or candidate.worker.is_ssh_host
