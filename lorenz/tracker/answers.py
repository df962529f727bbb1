"""The blocking work behind each request. Whatever a plug-in does or returns, the outcome is a sendable message."""

from collections.abc import Callable
from typing import TypeVar

import msgspec

from actors.wire import MAX_MESSAGE_BYTES, Message
from lorenz.model.attachments import AttachmentChunk, AttachmentsListed, ListAttachments, ReadAttachment
from lorenz.model.messages import (
    CallDescribed,
    CallTool,
    CommentsFetched,
    CommentsListed,
    CreateIssue,
    DescribeCall,
    Fetch,
    FetchComments,
    Fetched,
    IssueMoved,
    ListComments,
    MadeIssue,
    MoveIssue,
    Notice,
    PostNote,
    ToolList,
    ToolResult,
)
from lorenz.sdk import Issue, ToolError, TrackerError
from lorenz.tracker.connection import Connection, describe

Answer = TypeVar("Answer", bound=Message)


def fetch(connection: Connection, request: Fetch) -> Fetched:
    return _attempt(
        lambda: Fetched(request.id, connection.fetch(request.ids)),
        lambda error: Fetched(request.id, error=describe(error)),
    )


def list_tools(connection: Connection, incarnation: str, notify: Callable[[Notice], None]) -> ToolList:
    def no_tools(error: BaseException) -> ToolList:
        notify(Notice("tool_mount_failed", describe(error)))
        return ToolList(incarnation, ())

    return _attempt(lambda: ToolList(incarnation, connection.specs()), no_tools)


def call_tool(connection: Connection, request: CallTool | CreateIssue, may_have_run: bool) -> ToolResult:
    made: MadeIssue | None = None

    def record_made(issue_id: str, identifier: str) -> None:
        nonlocal made
        made = MadeIssue(str(issue_id), str(identifier))  # A plug-in may pass numbers.

    def call() -> ToolResult:
        if isinstance(request, CreateIssue):
            if may_have_run:
                raise ToolError("outcome unknown: Lorenz lost track of this part, which may or may not have been made.")
            connection.create_issue(request, record_made)
            return ToolResult({"ok": True})
        if may_have_run and not request.repeatable and not connection.tool(request.name).read_only:
            raise ToolError(
                f"outcome unknown: Lorenz lost track of this {request.name} call, which may or may not have "
                "taken effect. Read the issue before you repeat it."
            )
        return ToolResult(connection.call(request.name, request.arguments, request.issue_id, record_made))

    result = _attempt(call, _tool_failure)
    return msgspec.structs.replace(result, call=request.id, made=made)


def describe_call(connection: Connection, request: DescribeCall) -> CallDescribed:
    return _attempt(
        lambda: connection.describe_call(request.name, request.arguments, request.issue_id),
        lambda error: CallDescribed(refusal=_tool_failure(error)),
    )


def move_issue(connection: Connection, request: MoveIssue) -> IssueMoved:
    def move() -> IssueMoved:
        connection.move(request.issue_id, request.state)
        return IssueMoved(request.id)

    return _attempt(move, lambda error: IssueMoved(request.id, describe(error)))


def fetch_comments(connection: Connection, request: FetchComments) -> CommentsFetched:
    return _attempt(
        lambda: CommentsFetched(request.id, connection.client().new_comments(request.issue_id, request.cursor)),
        lambda error: CommentsFetched(request.id, error=describe(error)),
    )


def list_comments(connection: Connection, request: ListComments) -> CommentsListed:
    def listed() -> CommentsListed:
        comments = connection.client().all_comments(request.issue_id)
        return CommentsListed(None if comments is None else tuple(comments))

    return _attempt(listed, lambda error: CommentsListed(error=describe(error)))


def list_attachments(connection: Connection, request: ListAttachments) -> AttachmentsListed:
    return _attempt(
        lambda: AttachmentsListed(connection.downloads.list(request.issue_id)),
        lambda error: AttachmentsListed(error=describe(error)),
    )


def read_attachment(connection: Connection, request: ReadAttachment) -> AttachmentChunk:
    return _attempt(
        lambda: connection.downloads.read(request.issue_id, request.key, request.offset),
        lambda error: AttachmentChunk(error=describe(error)),
    )


def post_note(connection: Connection, request: PostNote) -> Notice | None:
    try:
        connection.client().comment(request.issue.id, request.markdown)
    except BaseException as error:
        return Notice("tracker_comment_failed", f"{request.issue.identifier} {describe(error)}", request.issue.id)
    return None


def acknowledge(connection: Connection, issue: Issue) -> Notice | None:
    try:
        marked = connection.client().acknowledge(issue)
    except BaseException as error:
        return Notice("tracker_acknowledge_failed", f"{issue.identifier} {describe(error)}", issue.id)
    return Notice("tracker_acknowledged", issue.identifier, issue.id) if marked else None


def _tool_failure(error: BaseException) -> ToolResult:
    plain = {"message": describe(error)}
    details = error.details if isinstance(error, ToolError) else {}
    payload = error.payload if isinstance(error, ToolError) else None
    return _attempt(
        lambda: ToolResult(payload or {"error": plain | details}, is_error=True),
        lambda _: ToolResult({"error": plain}, is_error=True),
    )


def _attempt(work: Callable[[], Answer], on_error: Callable[[BaseException], Answer]) -> Answer:
    try:
        answer = work()
        # A receiver drops what is too large or ill-typed, and would then ask again for ever.
        encoded = msgspec.json.encode(answer)
        if len(encoded) > MAX_MESSAGE_BYTES:
            raise TrackerError(f"the answer is larger than {MAX_MESSAGE_BYTES >> 20} MiB; ask for less")
        return msgspec.json.decode(encoded, type=type(answer))
    except BaseException as error:  # Also a plug-in's `sys.exit`, which would end this thread in silence.
        return on_error(error)
