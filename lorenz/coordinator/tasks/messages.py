"""Messages for an issue's agents. They belong to the task, and stay there until every slot has had them."""

from lorenz.coordinator.draft import Draft
from lorenz.coordinator.records.runs import Run
from lorenz.coordinator.runs.orders import send_orders
from lorenz.coordinator.state import State
from lorenz.coordinator.tasks import conversation, phases
from lorenz.model.conversation import EntryKind
from lorenz.model.issue import Comment
from lorenz.model.messages import IssueMessage
from lorenz.model.task import Task

MAX_MESSAGE_BYTES = 64 << 10
MAX_WAITING_BYTES = 256 << 10
SHORTENED = "\n[message shortened for live delivery; read it whole in the tracker]\n"


def has_room(state: State, task: Task, text: str) -> bool:
    queues = (state.unheard(task, index) for index in range(task.size))
    waiting = max(sum(len(message.text.encode()) for message in queue) for queue in queues)
    return waiting + min(len(text.encode()), MAX_MESSAGE_BYTES) <= MAX_WAITING_BYTES


def post(
    draft: Draft, issue_id: str, comment: Comment, only_to: int | None = None, *, is_rework: bool = False
) -> list[Run]:
    """`only_to` is a slot. Returns the runs that get it now."""
    task = draft.durable.tasks[issue_id]
    draft.change_totals(messages=draft.durable.totals.messages + 1)
    message = IssueMessage(draft.durable.totals.messages, comment.at, comment.author, _shortened(comment.text), only_to)
    draft.log(
        "message_queued", f"{task.issue.identifier} {message.author}: {draft.redact(message.text)[:200]}", issue_id
    )
    draft.change_task(issue_id, messages=(*task.messages, message))
    kind: EntryKind = "rework" if is_rework else "message"
    conversation.record(draft, issue_id, kind, message.author, message.text, slot=only_to, message=message.number)
    recall_finished_slots(draft, issue_id)
    end_questions(draft, issue_id, only_to)
    authors = (run for run in draft.state.runs_of(issue_id) if run.role == "author")
    runs = [run for run in authors if run.stop is None and only_to in (None, run.slot)]
    for run in runs:
        send_orders(draft, run.id)
    return runs


def end_questions(draft: Draft, issue_id: str, only_of: int | None = None) -> None:
    """Mark the slots' questions as answered, so that they can run again."""
    for index, slot in draft.durable.tasks[issue_id].slots.items():
        if slot.question and only_of in (None, index):
            draft.change_slot(issue_id, index, question=None)
            phases.settle(draft, issue_id, "its question was answered")
            draft.poll_soon()


def mark_heard(draft: Draft, run: Run, number: int) -> Run:
    if number <= draft.durable.runs[run.id].heard:
        return draft.durable.runs[run.id]
    conversation.record(draft, run.issue.id, "heard", run.agent_kind, slot=run.slot, message=number)
    return draft.change_run(run, heard=number)


def mark_delivered(draft: Draft, issue_id: str, index: int, number: int) -> None:
    if number <= draft.durable.tasks[issue_id].slot(index).delivered:
        return
    task = draft.change_slot(issue_id, index, delivered=number)

    def is_owed(message: IssueMessage) -> bool:
        return any(message.is_for(each) and task.slot(each).delivered < message.number for each in range(task.size))

    draft.change_task(issue_id, messages=tuple(filter(is_owed, task.messages)))


def recall_finished_slots(draft: Draft, issue_id: str) -> None:
    """Until the issue has moved on, a slot that has handed off works again if a message waits for it."""
    task, busy = draft.durable.tasks[issue_id], {run.slot for run in draft.state.runs_of(issue_id)}
    for index, slot in task.slots.items():
        is_resting = slot.finished and index not in busy
        if is_resting and not task.handed_back and draft.state.unheard(task, index):
            draft.change_slot(issue_id, index, finished=False)
            draft.poll_soon()


def _shortened(text: str) -> str:
    if len(data := text.encode()) <= MAX_MESSAGE_BYTES:
        return text
    half = (MAX_MESSAGE_BYTES - len(SHORTENED)) // 2
    return data[:half].decode(errors="ignore") + SHORTENED + data[-half:].decode(errors="ignore")
