"""An operator's orders to the Coordinator, and additions and moves of issues."""

import secrets
from contextlib import suppress
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from lorenz.model import messages
from lorenz.model.issue import Issue
from lorenz.model.messages import TRACKER, CallTool, IssueMoved, ListTools, ToolList, ToolResult
from lorenz.model.operator import Command, Done, Verb
from lorenz.web.api.lookup import IssueRoute
from lorenz.web.api.route import Action, Body, SlotNumber
from lorenz.web.handler import Refusal
from lorenz.web.review.line_comments import Commit, LineComment, rework_message
from lorenz.web.views.moves import added_view, moved_view

MAX_LINE_COMMENTS = 200


class Saying(Body):
    text: str
    slot: SlotNumber | None = None


class Reworking(Body):
    text: str = ""
    slot: SlotNumber | None = None
    commit: Commit | None = None
    comments: Annotated[list[LineComment], Meta(max_length=MAX_LINE_COMMENTS)] = []


class Ruling(Body):
    request: str | int | None = None


class Move(Body):
    status: str


class NewCard(Body):
    title: str
    body: str = ""
    status: str | None = None


class Order(Action):
    async def give(
        self, verb: Verb, issue: Issue | None = None, text: str = "", slot: int | None = None, commit: str | None = None
    ) -> None:
        self.reply({"ok": True, "message": await self.order(verb, issue, text, slot, commit)})

    async def order(
        self, verb: Verb, issue: Issue | None = None, text: str = "", slot: int | None = None, commit: str | None = None
    ) -> str:
        done = await self.ask(Command(self.request_id(), verb, issue, text, slot=slot, commit=commit), Done)
        if not done.ok:
            raise Refusal(409, "refused", self.redact(done.message))
        # The answer to a request quotes its command, of which the patterns would hide a part.
        redact = self.redactor.code if verb in ("approve", "deny") else self.redact
        return redact(done.message)


class DaemonOrder(Order):
    async def act(self, verb: Verb) -> None:
        self.body_as(Body)
        await self.give(verb)


class IssueOrder(Order, IssueRoute):
    async def act(self, name: str, verb: Verb) -> None:
        text, slot = "", None
        if verb == "say":
            saying = self.body_as(Saying)
            text, slot = saying.text, saying.slot
        elif verb in ("cancel", "retry"):
            self.body_as(Body)
        elif (request := self.body_as(Ruling).request) is not None:
            text = str(request)
        await self.give(verb, await self.issue(name), text, slot)


class Rework(Order, IssueRoute):
    async def act(self, name: str) -> None:
        request = self.body_as(Reworking)
        await self.give(
            "rework",
            await self.issue(name),
            rework_message(request.text, request.comments),
            request.slot,
            request.commit,
        )


class AddIssue(Action, IssueRoute):
    async def act(self) -> None:
        card, tracker = self.body_as(NewCard), (await self.find("")).tracker
        if tracker.provider != "local":
            raise Refusal(409, "not_a_local_board", f"Add issues in {tracker.provider} itself.")
        # Whichever tools the workflow gives its agents, the operator has the whole board.
        board = replace(tracker, packs={"local": tracker.options | {"scope": "all"}})
        status = card.status or next(iter(board.active_states), "Todo")
        arguments = {"title": card.title, "body": card.body, "status": status}
        tools = await self.ask(ListTools(board), ToolList, TRACKER)
        call = CallTool(self.request_id(), tools.incarnation, board, "", "local_create_issue", arguments)
        result = await self.ask(call, ToolResult, TRACKER)
        if result.is_error:
            raise Refusal(409, "refused", self.redact(result.payload["error"]["message"]))
        self.reply(added_view(result.payload["issue"]))


class MoveIssue(Action, IssueRoute):
    """No run's token is involved, so the Coordinator takes it for a person's move. The Tracker has it poll at once."""

    async def act(self, name: str) -> None:
        status, before = self.body_as(Move).status, await self.issue(name)
        tracker = (await self.find("")).tracker
        request = messages.MoveIssue(secrets.token_hex(8), tracker, before.id, status)
        if error := (await self.ask(request, IssueMoved, TRACKER)).error:
            raise Refusal(409, "refused", self.redact(error))
        after = None
        with suppress(Refusal):  # The move has been made, so a failed read must not look like its failure.
            after = await self.fetch(before.id)
        self.reply(moved_view(before, after, status, tracker))
