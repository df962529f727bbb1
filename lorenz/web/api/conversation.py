"""What has been said about an issue."""

import asyncio
import secrets
from pathlib import Path

from msgspec import to_builtins

from lorenz.ledger.conversations import entries_of
from lorenz.ledger.schema import reading
from lorenz.ledger.tasks import task_by_id
from lorenz.model.conversation import Entry
from lorenz.model.issue import Issue
from lorenz.model.messages import TRACKER, CommentsListed, ListComments
from lorenz.model.task import Task
from lorenz.model.task_status import status_of
from lorenz.web.api.lookup import IssueRoute
from lorenz.web.api.route import TRACKER_SECONDS
from lorenz.web.api.tasks import read_task
from lorenz.web.peers import Unanswered
from lorenz.web.views.conversation import conversation_view
from lorenz.web.views.markdown import markdown_tree
from lorenz.web.views.tasks import task_view


class Conversation(IssueRoute):
    async def get(self, name: str) -> None:
        issue = await self._last_read(name)
        listed = CommentsListed() if self.query("comments") == "false" else await self._comments(issue)
        task, entries = await self.from_ledger(read_conversation, issue.id)
        # It is read last, so that it knows every message that the ledger had.
        snapshot = await self.peers.recent_snapshot()
        live = (each for each in (snapshot.tasks if snapshot else ()) if each.issue.id == issue.id)
        has_delivery = bool(snapshot and snapshot.has_delivery)
        status = next(live, None) or (status_of(task, has_delivery) if task else None)
        mask, undelivered = self.redactor.code, status.undelivered if status else ()
        shown = await asyncio.to_thread(conversation_view, task, entries, listed.comments or (), undelivered, mask)
        description = mask(issue.description or "")
        self.reply(
            {
                "issue": to_builtins(issue.ref),
                "task": status and task_view(status, has_delivery),
                "description": {"text": description, "markdown": await asyncio.to_thread(markdown_tree, description)},
                "entries": shown,
                "comments_error": listed.error and self.redact(listed.error),
            }
        )

    async def _last_read(self, name: str) -> Issue:
        """The tracker is asked only for an issue that is not on record, so a conversation outlasts an outage."""
        if known := (await self.find(name)).issue:
            return known
        task = await self.from_ledger(read_task, name.strip())
        return task.issue if task else await self.issue(name)

    async def _comments(self, issue: Issue) -> CommentsListed:
        request = ListComments(secrets.token_hex(8), (await self.find(issue.id)).tracker, issue.id)
        try:
            return await self.peers.ask(TRACKER, request, CommentsListed, TRACKER_SECONDS)
        except Unanswered:
            return CommentsListed(error="it did not answer in time")


def read_conversation(ledger: Path, issue_id: str) -> tuple[Task | None, list[Entry]]:
    with reading(ledger) as db:
        db.execute("BEGIN")  # Both are of one moment.
        task = task_by_id(db, issue_id)
        return task, entries_of(db, task) if task else []
