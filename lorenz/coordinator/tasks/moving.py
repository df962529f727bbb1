"""An issue moves on when its last slot has handed off.

That slot's own call usually makes the move. Lorenz makes it if that run is gone, or the slots chose different states.
It also moves an issue back to an active state, when its work is sent back.
"""

from msgspec.structs import replace

from lorenz.coordinator.delivery import readiness
from lorenz.coordinator.draft import Draft
from lorenz.coordinator.effects import Send, SendOnceRecorded
from lorenz.coordinator.state import State
from lorenz.coordinator.tasks import lifecycle, parking
from lorenz.model.messages import TRACKER, IssueMoved, MoveIssue
from lorenz.model.task import Task

BACK = "return of "


def topic(issue_id: str) -> str:
    """The topic of the request that moves the issue, whether a hand-off or Lorenz makes it."""
    return f"move of {issue_id}"


def sending(state: State) -> type[Send]:
    """With `delivery` a move waits for the ledger, since an issue that moved without its submission would not land."""
    return SendOnceRecorded if state.workflow.delivery else Send


def destination(state: State, task: Task) -> str:
    """The state that the slots chose. One that is not terminal wins, so any slot can ask for a review."""
    chosen = [slot.submission.state for slot in task.slots.values() if slot.finished and slot.submission]
    return min(chosen, key=state.workflow.tracker.is_terminal)


def move_if_ready(draft: Draft, task: Task) -> None:
    """For a task with no run, whose issue has just been read and is still active."""
    state, issue_id = draft.state, task.issue.id
    if state.is_ready_to_move(task) and task.phase != "parked" and topic(issue_id) not in state.requests:
        to = destination(state, task)
        draft.ask(
            topic(issue_id), TRACKER, lambda id: MoveIssue(id, state.workflow.tracker, issue_id, to), sending(state)
        )


def move_back(draft: Draft, task: Task) -> None:
    """For a task that is returning and has no run, whose issue has just been read."""
    tracker, issue_id = draft.state.workflow.tracker, task.issue.id
    worked_in = (each.submission.worked_in for each in task.slots.values() if each.submission)
    to = next(filter(tracker.is_active, (*worked_in, *tracker.active_states)), None)
    if to and task.phase != "parked" and BACK + issue_id not in draft.state.requests:
        draft.ask(BACK + issue_id, TRACKER, lambda id: MoveIssue(id, tracker, issue_id, to), SendOnceRecorded)


def on_moved_back(draft: Draft, request: MoveIssue, answer: IssueMoved) -> None:
    task = draft.durable.tasks.get(request.issue_id)
    if not (task and task.returning):
        return
    if answer.error:  # The next poll tries again.
        obstacle = f"it could not be moved back to {request.state}: {answer.error}. Move it to an active state."
        draft.change_task(task.issue.id, obstacle=draft.redact(obstacle))
    else:
        lifecycle.send_back(draft, draft.change_task(task.issue.id, issue=replace(task.issue, state=request.state)))
        draft.confirm(task.issue.id)


def on_moved(draft: Draft, request: MoveIssue, answer: IssueMoved) -> None:
    task = draft.state.find_open_task(request.issue_id)
    if task is None or readiness.may_have_landed(draft.state, task):
        return
    if answer.error:
        cause = f"its work is done, but it could not be moved to {request.state}: {answer.error}"
        parking.park(draft, task.issue.id, f"{cause}. `lorenz move {task.issue.identifier} STATE` names another state")
    else:
        draft.change_task(task.issue.id, handed_back=True)
        draft.confirm(task.issue.id)
