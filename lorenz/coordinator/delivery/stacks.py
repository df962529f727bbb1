"""What an issue has of its blockers: the work that it may start on, and the order in which they land."""

from lorenz.coordinator.delivery import readiness
from lorenz.coordinator.state import State
from lorenz.model.issue import Blocker, Issue, is_cancellation, state_key
from lorenz.model.settings import TrackerSettings
from lorenz.model.task import Task
from lorenz.model.workspaces import Change


def is_finished(state: State, blocker: Blocker, tracker: TrackerSettings) -> bool:
    """Whether a blocker is finished. Its state's type counts too, as the workflow can't name other teams' states."""
    name = blocker.state or ""
    if tracker.is_terminal(name):
        return True
    is_review_state = tracker.review_state and state_key(name) == state_key(tracker.review_state)
    if blocker.state_type not in ("completed", "canceled") or is_review_state or tracker.is_active(name):
        return False
    if blocker.state_type == "canceled" or is_cancellation(name):
        return True
    # An agent may hand off to a state such as Resolved, in which its work still waits for review.
    return state.find_open_task(blocker.id) is None


def open_blockers(state: State, issue: Issue) -> list[Blocker]:
    """The blockers whose work is still to land. That includes a closed one which a person has since approved."""

    def is_open(blocker: Blocker) -> bool:
        task = state.find_open_task(blocker.id)
        if task and task.landed:
            return False
        if task and task.phase == "landing":
            return True
        return not is_finished(state, blocker, state.workflow.tracker)

    return list(filter(is_open, issue.blockers))


def latest_change(state: State, blocker: Blocker) -> Change | None:
    """What the blocker last submitted, even if that has gone back to its agent."""
    delivery, task = state.workflow.delivery, state.find_open_task(blocker.id)
    if delivery is None or not delivery.stack:
        return None
    if task is None or task.chosen is None or not task.chosen.commit:
        return None
    return Change(state.owner_of(task), task.issue.identifier, task.chosen.slot, task.chosen.commit)


def may_start_on(state: State, blocker: Blocker) -> bool:
    if not latest_change(state, blocker):
        return False
    task = state.durable.tasks[blocker.id or ""]
    is_ready = any(each == task.chosen and readiness.has_work(state, task, each) for each in readiness.offered(task))
    built_on = (each for each in open_blockers(state, task.issue) if each.id in task.builds_on)
    has_its_stack = all(latest_change(state, each) for each in built_on)
    if task.phase == "parked" or not has_its_stack:
        return False
    return is_ready or readiness.approved(state, task) is not None


def stack_of(state: State, issue: Issue) -> tuple[Change, ...]:
    """The open blockers' work, and their blockers' before it."""
    stack: list[Change] = []
    seen, to_visit = {issue.id}, [(each, False) for each in reversed(open_blockers(state, issue))]
    while to_visit:  # A chain may be longer than recursion allows.
        blocker, are_its_blockers_done = to_visit.pop()
        if not (change := latest_change(state, blocker)):
            continue
        if are_its_blockers_done:
            stack.append(change)
        elif change.owner.issue_id not in seen:
            seen.add(change.owner.issue_id)
            below = open_blockers(state, state.durable.tasks[change.owner.issue_id].issue)
            to_visit += [(blocker, True), *((each, False) for each in reversed(below))]
    return tuple(stack)


def commits_of(stack: tuple[Change, ...]) -> tuple[str, ...]:
    return tuple(change.commit for change in stack)


def in_landing_order(state: State, tasks: list[Task]) -> list[Task]:
    """The tasks, each after its blockers. One with an open blocker that is not among them is left out."""
    waiting = {task.issue.id: {each.id for each in open_blockers(state, task.issue)} for task in tasks}
    dependents: dict[str | None, list[Task]] = {}
    for task in tasks:
        for blocker_id in waiting[task.issue.id]:
            dependents.setdefault(blocker_id, []).append(task)
    ordered = [task for task in tasks if not waiting[task.issue.id]]
    for task in ordered:  # It grows as it is read.
        for dependent in dependents.get(task.issue.id, ()):
            waiting[dependent.issue.id].discard(task.issue.id)
            if not waiting[dependent.issue.id]:
                ordered.append(dependent)
    return ordered


def name_of(blocker: Blocker) -> str:
    return blocker.identifier or blocker.id or "an issue"
