"""Which slots have a run or a reservation."""

from collections import Counter, defaultdict

from lorenz.coordinator.records.jobs import WrapUp
from lorenz.coordinator.state import State
from lorenz.model.issue import Issue, state_key
from lorenz.model.routing import agent_for
from lorenz.model.task import Slot


class Occupancy:
    """A count of the runs and reservations, for the gates. A plan adds to it as it picks issues."""

    def __init__(self, state: State, now: int, ignoring_reservations: bool = False) -> None:
        self.state, self.workflow, self.now = state, state.workflow, now
        self.in_use = 0
        self.in_state: Counter[str] = Counter()
        self.taken: dict[str, set[int]] = defaultdict(set)
        self.unknown_jobs = state.unknown_jobs()
        self.busy_workspaces = state.busy_workspaces()
        wrap_ups = (job for job in state.durable.jobs.values() if isinstance(job, WrapUp))
        self.unfinished_work = {each.issue.id for each in wrap_ups} | {
            run.issue.id for run in state.durable.runs.values()
        }
        self.park_reasons = {
            row.made.id: row.park_reason for row in state.durable.follow_ups.values() if row.made and row.park_reason
        }
        self.kinds: set[str] = set()  # Of the agents that are about to start.
        self._sizes = {run.issue.id: run.size for run in state.durable.runs.values()}
        for run in state.durable.runs.values():
            self._count(run.issue, run.slot)
        for reservation in () if ignoring_reservations else state.reservations.values():
            self.take(reservation.issue, reservation.slot)
        self.has_workers = ignoring_reservations  # Those that are being confirmed have their leases.

    def take(self, issue: Issue, slot: int) -> None:
        self._count(issue, slot)
        if self.state.durable.account_backoffs:
            self.kinds.add(agent_for(issue, self.workflow, slot).kind)

    def _count(self, issue: Issue, slot: int) -> None:
        self.in_use += 1
        self.in_state[state_key(issue.state)] += 1
        self.taken[issue.id].add(slot)

    def size(self, issue: Issue) -> int:
        """How many slots the issue has. It cannot change while a run is live, since the folders depend on it."""
        return self._sizes.get(issue.id) or self.state.size_for(issue)

    def free_slots(self, issue: Issue) -> list[int]:
        """The slots that have no run, have not handed off, and wait for no answer."""
        task, taken = self.state.durable.tasks.get(issue.id), self.taken.get(issue.id, ())
        resting = (
            {index for index, slot in task.slots.items() if slot.finished or slot.question}
            if task and not task.handed_back
            else ()
        )
        return [slot for slot in range(self.size(issue)) if slot not in taken and slot not in resting]

    def backoff(self, issue: Issue, index: int) -> Slot | None:
        """The slot, if its next run is not due."""
        task = self.state.durable.tasks.get(issue.id)
        slot = task and task.slot(index)
        return slot if slot and slot.retry and not slot.retry.is_due(self.now) else None

    def ready_slots(self, issue: Issue) -> list[int]:
        return [slot for slot in self.free_slots(issue) if not self.backoff(issue, slot)]
