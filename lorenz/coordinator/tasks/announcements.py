"""Telling people that something waits for them: a comment in the tracker, and `hooks.notify`."""

import orjson

from lorenz.coordinator.draft import Draft
from lorenz.coordinator.effects import SendOnceRecorded
from lorenz.coordinator.records.jobs import Notification
from lorenz.coordinator.tasks import conversation
from lorenz.model.issue import Issue
from lorenz.model.messages import TRACKER, NotePosted, PostNote
from lorenz.model.time import iso

POSTING = "posting"
MAX_NOTIFY_BACKLOG = 200
MAX_QUOTED = 1200


def comment(draft: Draft, issue: Issue, lead: str, quoted: str, advice: str) -> None:
    """Post a comment with a quotation. That is fenced, since an agent may have written it and it must read as it is."""
    fenced = " ".join(draft.redactor().code(quoted).replace("```", "'''").split())
    if len(fenced) > MAX_QUOTED:
        fenced = f"{fenced[:MAX_QUOTED]} [{len(fenced) - MAX_QUOTED} more characters; see `lorenz why`]"
    post(draft, issue, f"{lead}\n\n```\n{fenced}\n```\n\n{advice}")


def post(draft: Draft, issue: Issue, markdown: str) -> None:
    conversation.record(draft, issue.id, "note", conversation.LORENZ, markdown)
    post_copy(draft, issue, markdown)


def post_copy(draft: Draft, issue: Issue, markdown: str) -> None:
    """Post in the tracker something that the dashboard's conversation already has an entry for."""
    conversation.record_copy(draft, issue.id, markdown)
    key = f"{draft.now}-{draft.state.incarnation}-{draft.state.comments_made}-{issue.id}"
    draft.state.comments_made += 1
    draft.durable.comments[key] = (issue, markdown)


def advance(draft: Draft) -> None:
    state = draft.state
    if draft.durable.comments and POSTING not in state.requests:
        key, (issue, markdown) = next(iter(draft.durable.comments.items()))
        draft.ask(POSTING, TRACKER, lambda _: PostNote(key, state.workflow.tracker, issue, markdown), SendOnceRecorded)


def on_posted(draft: Draft, posted: NotePosted) -> None:
    draft.answered(posted.id)
    draft.durable.comments.pop(posted.id, None)


def notify(draft: Draft, event: str, issue: Issue, message: str, **details: object) -> None:
    if "notify" not in draft.state.workflow.hooks.scripts:
        return
    if sum(isinstance(job, Notification) for job in draft.durable.jobs.values()) >= MAX_NOTIFY_BACKLOG:
        draft.log("notify_failed", f"{issue.identifier} {event} was dropped: hooks.notify is not keeping up", issue.id)
        return
    about = {key: getattr(issue, key) for key in ("id", "identifier", "title", "state", "url")}
    payload = {
        "event": event,
        "at": iso(draft.now),
        "message": draft.redactor().code(message),
        "issue": about,
        **details,
    }
    owner = draft.state.owner_of(draft.durable.tasks[issue.id])
    draft.add_job(Notification(issue=issue, owner=owner, event=orjson.dumps(payload).decode()))
