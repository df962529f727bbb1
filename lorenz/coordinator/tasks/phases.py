"""A task's phase. `enter` is the only function that changes it, and `TRANSITIONS` lists the changes that it allows."""

from lorenz.coordinator.delivery import readiness
from lorenz.coordinator.draft import Draft
from lorenz.coordinator.state import State
from lorenz.coordinator.tasks import announcements
from lorenz.model.issue import state_key
from lorenz.model.settings import TrackerSettings
from lorenz.model.task import Phase, Task
from lorenz.model.time import Timer

TRANSITIONS: dict[Phase, tuple[Phase, ...]] = {
    "queued": ("working", "asking", "parked", "checking", "review", "landing", "closed"),
    "working": ("queued", "asking", "parked", "checking", "review", "landing"),
    "asking": ("queued", "working", "parked", "checking", "review", "landing", "closed"),
    "parked": ("queued", "working", "asking", "checking", "review", "landing", "closed"),
    "checking": ("queued", "asking", "parked", "review", "landing", "closed"),
    "review": ("queued", "asking", "parked", "checking", "landing", "closed"),
    "landing": ("queued", "asking", "parked", "checking", "review", "landed", "closed"),
    "landed": ("queued",),
    "closed": ("queued", "landing"),
}


class ForbiddenTransition(Exception):
    """A change of phase that `TRANSITIONS` lacks, which is a bug in the Coordinator."""


def enter(draft: Draft, issue_id: str, phase: Phase, cause: str) -> None:
    task = draft.durable.tasks[issue_id]
    if phase == task.phase:
        return
    change = f"{task.issue.identifier} {task.phase} -> {phase}: {cause}"
    if phase not in TRANSITIONS[task.phase]:
        raise ForbiddenTransition(change)
    task = draft.change_task(issue_id, phase=phase, cause=draft.redact(cause), since=draft.now, obstacle=None)
    draft.log("phase_changed", change, issue_id)
    draft.state.next_survey = Timer()
    draft.state.review_retries.pop(issue_id, None)
    if phase == "review" and draft.state.workflow.delivery and not task.missing:
        summary = task.chosen.summary if task.chosen else ""
        announcements.notify(draft, "review_waiting", task.issue, summary or f"it waits in {task.issue.state}")


def settle(draft: Draft, issue_id: str, cause: str) -> None:
    """Put the task in the phase that its runs and its issue call for. One that is parked or finished stays so."""
    task = draft.durable.tasks[issue_id]
    if task.is_open and task.phase != "parked":
        enter(draft, issue_id, phase_by_facts(draft.state, task), cause)


def phase_by_facts(state: State, task: Task) -> Phase:
    """The phase that follows from the task's runs, its submissions and its issue's state."""
    # Work is not ready for review until it has come home.
    is_wrapping_up = task.phase == "working" and state.is_wrapping_up(task.issue.id)
    roles = {run.role for run in state.runs_of(task.issue.id)}
    tracker = state.workflow.tracker
    if is_wrapping_up or "author" in roles:
        return "working"
    if roles:
        return "checking"
    if readiness.may_have_landed(state, task) or readiness.approved(state, task):
        return "landing"
    if readiness.to_review(state, task) or readiness.awaits_forge(state, task):
        return "checking"
    if tracker.is_active(task.issue.state) and any(slot.question for slot in task.slots.values()):
        return "asking"
    return "review" if _awaits_review(task, tracker) else "queued"


def _awaits_review(task: Task, tracker: TrackerSettings) -> bool:
    state = state_key(task.issue.state)
    is_in_waiting_state = not (tracker.is_active(state) or tracker.is_terminal(state))
    if not task.slots or task.returning or not is_in_waiting_state:
        return False
    chosen_by_agents = {state_key(slot.submission.state) for slot in task.slots.values() if slot.submission}
    is_shelved = state == "backlog" and state not in chosen_by_agents
    # An agent that uses the tracker's own program hands back unseen, and only the state's name tells.
    return (task.handed_back and not is_shelved) or "review" in state
