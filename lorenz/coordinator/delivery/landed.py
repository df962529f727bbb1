"""After a landing: people are told, the issue is moved to the done state, and its task is finished."""

from msgspec.structs import replace

from lorenz.coordinator.draft import Draft
from lorenz.coordinator.effects import SendOnceRecorded
from lorenz.coordinator.records.delivery import Batch
from lorenz.coordinator.state import State
from lorenz.coordinator.tasks import announcements, conversation, lifecycle
from lorenz.model.issue import is_cancellation
from lorenz.model.messages import TRACKER, IssueMoved, MoveIssue
from lorenz.model.pull import Pull
from lorenz.model.settings import DeliverySettings
from lorenz.model.task import Landed, Task
from lorenz.model.time import Timer

TOPIC = "finish of "
MOVES_AT_ONCE = 4
MOVE_AGAIN_MS = 30_000


def on_landed(draft: Draft, batch: Batch) -> None:
    branch = batch.merge.branch
    for issue_id, member in batch.members.items():
        submission = draft.durable.tasks[issue_id].slot(member.slot).submission
        is_empty = submission is not None and submission.is_empty
        landed = Landed(slot=member.slot, commit=member.merged, branch=branch, is_empty=is_empty)
        _record(draft, issue_id, landed, f"Lorenz has landed this on {landed.where}.")


def on_pull_merged(draft: Draft, task: Task, pull: Pull, commit: str) -> None:
    landed, slot = Landed(slot=pull.slot, commit=commit, branch=pull.base), task.slot(pull.slot)
    announcement = f"This has landed on {landed.where}, through {pull.name}."
    has_unpushed_submission = slot.submission and not slot.submission.has_been(pull.pushed or "")
    if slot.has_moved_on or has_unpushed_submission:
        announcement += " Its agent had later work, which was not merged. That is saved under `refs/lorenz/saved/`."
    _record(draft, task.issue.id, landed, announcement)
    draft.state.next_survey = Timer()  # For those that build on it.


def _record(draft: Draft, issue_id: str, landed: Landed, announcement: str) -> None:
    task = draft.change_task(issue_id, landed=landed, obstacle=None)
    for index, slot in task.slots.items():
        draft.change_slot(issue_id, index, work=slot.work and replace(slot.work, branch=None))
    issue, where = task.issue, landed.where
    draft.log("issue_landed", f"{issue.identifier} on {where}", issue_id)
    conversation.record(draft, issue_id, "landing", conversation.LORENZ, f"On {where}.", slot=landed.slot)
    announcements.post_copy(draft, issue, announcement)
    announcements.notify(draft, "issue_landed", issue, f"landed on {where}", branch=landed.branch, commit=landed.commit)
    draft.poll_soon()


def advance(draft: Draft) -> None:
    state, tracker = draft.state, draft.state.workflow.tracker
    if not (unfinished := [task for task in draft.durable.tasks.values() if task.landed and task.is_open]):
        return
    room = MOVES_AT_ONCE - sum(topic.startswith(TOPIC) for topic in state.requests)
    may_retry = state.queue.move_again.is_due(draft.now)
    for task in (task for task in unfinished if TOPIC + task.issue.id not in state.requests):
        is_done = tracker.is_terminal(task.issue.state) and not is_cancellation(task.issue.state)
        is_move_due = may_retry or not task.obstacle
        if task.missing or is_done:
            lifecycle.close_finished(draft, task)
        elif room > 0 and is_move_due:
            room -= 1
            _move(draft, task)


def is_busy(state: State) -> bool:
    return any(task.landed and task.is_open and not task.obstacle for task in state.durable.tasks.values())


def _move(draft: Draft, task: Task) -> None:
    workflow, issue_id = draft.state.workflow, task.issue.id
    done = (workflow.delivery or DeliverySettings()).done_state
    draft.ask(TOPIC + issue_id, TRACKER, lambda id: MoveIssue(id, workflow.tracker, issue_id, done), SendOnceRecorded)


def on_moved(draft: Draft, request: MoveIssue, answer: IssueMoved) -> None:
    task = draft.durable.tasks[request.issue_id]
    if answer.error is None:
        lifecycle.close_finished(
            draft, draft.change_task(task.issue.id, issue=replace(task.issue, state=request.state))
        )
        draft.confirm(task.issue.id)  # A read that is under way may show it active, and reopen it.
        return
    fix = "Lorenz keeps trying. Correct delivery.done_state, or finish the issue yourself."
    obstacle = draft.redact(f"it has landed, but could not be moved to {request.state}: {answer.error}. {fix}")
    if not task.obstacle:
        draft.log("landing_held", f"{task.issue.identifier} {obstacle}", task.issue.id)
        announcements.notify(draft, "landing_held", task.issue, obstacle, issues=[task.issue.identifier])
    draft.change_task(task.issue.id, obstacle=obstacle)
    draft.change_queue(move_again=draft.timer(MOVE_AGAIN_MS))
