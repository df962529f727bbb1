"""Reading new comments on open tasks. The cursor is saved in the same step as the comments, so each counts once."""

import re

from msgspec.structs import replace

from lorenz.coordinator.delivery import approving, readiness, rounds
from lorenz.coordinator.draft import Draft
from lorenz.coordinator.runs import approvals, handoffs
from lorenz.coordinator.runs.reports import clear_next_turn
from lorenz.coordinator.tasks import announcements, conversation, messages
from lorenz.model.issue import Comment, Issue
from lorenz.model.messages import TRACKER, CommentsFetched, FetchComments
from lorenz.model.task import CommentCursor, Task

COMMENTS = "comments"
_DECISION = re.compile(r"\s*!(approve|deny)\b[ \t.!]*(.*)", re.IGNORECASE | re.DOTALL)
LAND = re.compile(r"\s*!land\b(?:[ \t]+(?:(?:--)?slot[ \t=]*)?([0-9]{1,3})\b)?", re.IGNORECASE)
REWORK = re.compile(r"\s*!rework\b[\s:,.!]*(.*)", re.IGNORECASE | re.DOTALL)


def check_for_new(draft: Draft, issue: Issue) -> None:
    cursor = draft.durable.tasks[issue.id].cursor
    if cursor and issue.issue_event_cursor is not None and issue.issue_event_cursor != cursor.seen:
        draft.state.unread_comments.setdefault(issue.id, issue.issue_event_cursor)


def advance(draft: Draft) -> None:
    state = draft.state
    while state.unread_comments and COMMENTS not in state.requests:
        issue_id = next(iter(state.unread_comments))
        task, runs = draft.durable.tasks.get(issue_id), state.runs_of(issue_id)
        # Without its Session's report, an `!approve` would find nothing to answer. The next read brings it again.
        awaits_report = any(run.announced and run.id not in state.sessions for run in runs)
        if task and task.cursor and not awaits_report:
            _ask(draft, issue_id, task.cursor.read)
        else:
            del state.unread_comments[issue_id]


def on_comments(draft: Draft, answer: CommentsFetched) -> None:
    topic, request = draft.answered(answer.id)
    if not topic:
        return
    state, issue_id = draft.state, request.issue_id
    seen, task = state.unread_comments.pop(issue_id), state.find_open_task(issue_id)
    if task is None or task.cursor is None:
        return
    if answer.found is None:
        draft.log("comments_fetch_failed", f"{task.issue.identifier} {answer.error}", issue_id)
    else:
        draft.change_task(issue_id, cursor=CommentCursor(answer.found.cursor, seen))
        for comment in answer.found.comments:
            _on_comment(draft, draft.durable.tasks[issue_id], comment)
    for run in state.runs_of(issue_id):
        handoffs.proceed(draft, run.id)
        clear_next_turn(draft, run.id)


def _ask(draft: Draft, issue_id: str, cursor: str) -> None:
    state = draft.state
    workflow = next((state.workflow_of(run) for run in state.runs_of(issue_id)), state.workflow)
    draft.ask(COMMENTS, TRACKER, lambda id: FetchComments(id, workflow.tracker, issue_id, cursor))


def _on_comment(draft: Draft, task: Task, comment: Comment) -> None:
    issue = task.issue
    if decision := _DECISION.match(comment.text):
        approvals.decide_by_comment(draft, issue, decision[1].lower() == "approve", comment)
        if not decision[2].strip():
            return
    rework = REWORK.match(comment.text)
    if (land := LAND.match(comment.text)) and draft.state.workflow.delivery:
        approving.on_comment(draft, task, comment, int(land[1]) if land[1] else None)
    elif rework and readiness.may_have_landed(draft.state, task):
        announcements.post(draft, issue, "Lorenz did not send this back, since it has just landed. Reopen it to go on.")
    elif not messages.has_room(draft.state, task, comment.text):
        full = f"{messages.MAX_WAITING_BYTES >> 10} KiB of messages already wait"
        draft.log("message_dropped", f"{issue.identifier} {comment.author}: {full}", issue.id)
    else:
        conversation.record_copy(draft, issue.id, comment.text)
        if rework:
            rounds.rework(draft, task, replace(comment, text=rework[1].strip() or "Rework this."), None)
        else:
            messages.post(draft, issue.id, comment)
