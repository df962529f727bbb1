"""Asking again what has not been answered."""

from collections.abc import Iterator

from msgspec.structs import replace

from actors.wire import Message
from lorenz.coordinator.draft import REPEAT_MS, Draft
from lorenz.coordinator.state import Question
from lorenz.model.messages import (
    CallTool,
    CommentsFetched,
    Fetch,
    FetchComments,
    Fetched,
    IssueMoved,
    MoveIssue,
    NotePosted,
    PostNote,
    ToolResult,
)

POLL_PATIENCE, READ_PATIENCE = 600, 120  # In repeats, a second apart. Rate limits make honest reads slow too.


def repeat(draft: Draft) -> Iterator[Message]:
    """Yields a failed answer for each question that is given up."""
    for topic, question in list(draft.state.questions.items()):
        if not question.repeat.is_due(draft.now):
            continue
        if failure := _give_up(question):
            yield failure
        else:
            again = replace(question, repeat=draft.timer(REPEAT_MS), repeats=question.repeats + 1)
            draft.state.questions[topic] = again
            draft.effects.append(question.effect(question.to, question.message))


def _give_up(question: Question) -> Message | None:
    """A tracker call that hangs becomes a failed one, or nothing else would ever be read."""
    error = f"the tracker gave no answer in {question.repeats} s. Check that it, or the board's disk, can be reached"
    match question.message:
        case Fetch(id=id, ids=ids) if question.repeats >= (POLL_PATIENCE if ids is None else READ_PATIENCE):
            return Fetched(id, error=error)
        case FetchComments(id=id) if question.repeats >= READ_PATIENCE:
            return CommentsFetched(id, error=error)
        case PostNote(id=id) if question.repeats >= READ_PATIENCE:
            return NotePosted(id)
        case MoveIssue(id=id) if question.repeats >= READ_PATIENCE:
            return IssueMoved(id, error)
        case CallTool(id=id) if question.repeats >= READ_PATIENCE:
            return replace(ToolResult.failure(f"outcome unknown: {error}"), call=id)
    return None
