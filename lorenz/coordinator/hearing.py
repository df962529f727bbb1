"""Comments on the issues in hand. The cursor moves in the record that queues them, so each counts once."""

import re

from lorenz.coordinator import approvals, mail
from lorenz.coordinator.draft import Draft
from lorenz.coordinator.running import clear_next_turn
from lorenz.coordinator.state import Cursor
from lorenz.model.issue import Comment, Issue
from lorenz.model.messages import TRACKER, CommentsFetched, FetchComments

COMMENTS = "comments"
CLOCK_SLACK_MS = 2000  # Some trackers give whole seconds.
_DECISION = re.compile(r"\s*!(approve|deny)\b[ \t.!]*(.*)", re.IGNORECASE | re.DOTALL)


def notice(draft: Draft, issue: Issue) -> None:
    cursor = draft.books.cursors.get(issue.id)
    if cursor and issue.issue_event_cursor is not None and issue.issue_event_cursor != cursor.seen:
        draft.state.to_hear.setdefault(issue.id, issue.issue_event_cursor)


def advance(draft: Draft) -> None:
    state = draft.state
    while state.to_hear and COMMENTS not in state.questions:
        issue_id = next(iter(state.to_hear))
        runs = state.runs_of(issue_id)
        # Without its Session's report, an `!approve` would find nothing to answer. The next read brings it again.
        if issue_id not in draft.books.cursors or any(run.announced and run.id not in state.contacts for run in runs):
            del state.to_hear[issue_id]
        else:
            _ask(draft, issue_id)


def on_comments(draft: Draft, answer: CommentsFetched) -> None:
    topic, question = draft.answered(answer.id)
    if not topic:
        return
    state, issue_id = draft.state, question.issue_id
    seen, issue = state.to_hear.pop(issue_id), state.issues_in_hand().get(issue_id)
    if issue is None or issue_id not in draft.books.cursors:
        draft.books.cursors.pop(issue_id, None)
    elif answer.found is None:
        draft.log("comments_fetch_failed", f"{issue.identifier} {answer.error}", issue_id)
    else:
        draft.books.cursors[issue_id] = Cursor(answer.found.cursor, seen)
        for comment in answer.found.comments:
            _hear(draft, issue, comment)
    for run in state.runs_of(issue_id):
        clear_next_turn(draft, run.id)


def _ask(draft: Draft, issue_id: str) -> None:
    state, cursor = draft.state, draft.books.cursors[issue_id].read
    workflow = next((state.workflow_of(run) for run in state.runs_of(issue_id)), state.workflow)
    draft.ask(COMMENTS, TRACKER, lambda id: FetchComments(id, workflow.tracker, issue_id, cursor))


def _hear(draft: Draft, issue: Issue, comment: Comment) -> None:
    if decision := _DECISION.match(comment.text):
        granted = decision[1].lower() == "approve"
        # Nobody approves what had not been asked yet.
        if not approvals.decide(draft, issue, granted, comment.author, not_after=comment.at + CLOCK_SLACK_MS):
            draft.log("approval_ignored", f"{issue.identifier} {comment.author}: no request was waiting", issue.id)
        if not decision[2].strip():
            return
    if mail.has_room(draft.state, issue, comment.text):
        mail.post(draft, issue, comment)
    else:
        full = f"{mail.MAX_WAITING_BYTES >> 10} KiB of messages already wait"
        draft.log("message_dropped", f"{issue.identifier} {comment.author}: {full}", issue.id)
