"""An issue moves on when its last slot has handed off.

That slot's own call usually makes the move. Lorenz makes it if that run is gone, or the slots chose different states.
"""

from lorenz.coordinator.draft import Draft
from lorenz.coordinator.state import State
from lorenz.coordinator.tasks import parking
from lorenz.model.messages import TRACKER, IssueMoved, MoveIssue
from lorenz.model.task import Task


def topic(issue_id: str) -> str:
    """Of the question, whoever makes the move."""
    return f"move of {issue_id}"


def destination(state: State, task: Task) -> str:
    """If any slot wants a review, the issue is not finished."""
    chosen = [slot.submission.state for slot in task.slots.values() if slot.finished and slot.submission]
    return min(chosen, key=state.workflow.tracker.is_terminal)


def move_if_ready(draft: Draft, task: Task) -> None:
    """For a task with no run, whose issue has just been read and is still active."""
    state, issue_id = draft.state, task.issue.id
    if state.is_ready_to_move(task) and task.phase != "parked" and topic(issue_id) not in state.questions:
        to = destination(state, task)
        draft.ask(topic(issue_id), TRACKER, lambda id: MoveIssue(id, state.workflow.tracker, issue_id, to))


def on_moved(draft: Draft, answer: IssueMoved) -> None:
    _, request = draft.answered(answer.id)
    task = request and draft.durable.tasks.get(request.issue_id)
    if not (task and task.is_open):
        return
    if answer.error:
        cause = f"its work is done, but it could not be moved to {request.state}: {answer.error}"
        parking.park(draft, task.issue.id, f"{cause}. `lorenz move {task.issue.identifier} STATE` names another state")
    else:
        draft.change_task(task.issue.id, handed_back=True)
        draft.confirm(task.issue.id)
