"""Sending again the requests that have had no answer."""

from collections.abc import Iterator

from msgspec.structs import replace

from actors.wire import Message
from lorenz.coordinator.draft import REPEAT_MS, Draft
from lorenz.coordinator.effects import SendOnceRecorded
from lorenz.coordinator.state import PendingRequest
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

POLL_TIMEOUT, READ_TIMEOUT = 600, 120  # In repeats, a second apart. Rate limits make honest reads slow too.


def resend(draft: Draft) -> Iterator[Message]:
    """Yields a failed answer for each request that is given up."""
    for topic, request in list(draft.state.requests.items()):
        waits_for_ledger = request.effect is SendOnceRecorded and draft.state.storage_error
        if waits_for_ledger or not request.repeat.is_due(draft.now):
            continue
        if failure := _give_up(request):
            yield failure
        else:
            again = replace(request, repeat=draft.timer(REPEAT_MS), repeats=request.repeats + 1)
            draft.state.requests[topic] = again
            draft.effects.append(request.effect(request.to, request.message))


def _give_up(request: PendingRequest) -> Message | None:
    """The failure that stands in for an answer, once the tracker has been silent too long. It frees the topic."""
    error = f"the tracker gave no answer in {request.repeats} s. Check that it, or the board's disk, can be reached"
    match request.message:
        case Fetch(id=id, ids=ids) if request.repeats >= (POLL_TIMEOUT if ids is None else READ_TIMEOUT):
            return Fetched(id, error=error)
        case FetchComments(id=id) if request.repeats >= READ_TIMEOUT:
            return CommentsFetched(id, error=error)
        case PostNote(id=id) if request.repeats >= READ_TIMEOUT:
            return NotePosted(id)
        case MoveIssue(id=id) if request.repeats >= READ_TIMEOUT:
            return IssueMoved(id, error)
        case CallTool(id=id) if request.repeats >= READ_TIMEOUT:
            return replace(ToolResult.failure(f"outcome unknown: {error}"), call=id)
    return None
