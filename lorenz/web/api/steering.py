"""An operator's orders to the Coordinator, and edits of the local board."""

import secrets

from msgspec.structs import replace

from lorenz.model.issue import Issue
from lorenz.model.messages import TRACKER, CallTool, ListTools, ToolList, ToolResult
from lorenz.model.operator import Command, Done, Verb
from lorenz.model.settings import TrackerSettings
from lorenz.web.api.lookup import IssueRoute
from lorenz.web.api.route import Action, Body
from lorenz.web.handler import Refusal
from lorenz.web.views.shapes import Json


class Saying(Body):
    text: str


class Ruling(Body):
    request: str | int | None = None


class Move(Body):
    status: str


class NewCard(Body):
    title: str
    body: str = ""
    status: str | None = None


class Order(Action):
    async def give(self, verb: Verb, issue: Issue | None = None, text: str = "") -> None:
        done = await self.ask(Command(secrets.token_hex(8), verb, issue, text), Done)
        if not done.ok:
            raise Refusal(409, "refused", self.redact(done.message))
        self.reply({"ok": True, "message": self.redact(done.message)})


class DaemonOrder(Order):
    async def act(self, verb: Verb) -> None:
        self.body_as(Body)
        await self.give(verb)


class IssueOrder(Order, IssueRoute):
    async def act(self, name: str, verb: Verb) -> None:
        text = ""
        if verb == "say":
            text = self.body_as(Saying).text
        elif verb in ("cancel", "retry"):
            self.body_as(Body)
        elif (request := self.body_as(Ruling).request) is not None:
            text = str(request)
        await self.give(verb, await self.issue(name), text)


class BoardEdit(Action, IssueRoute):
    """No run's token is involved, so the Coordinator takes these for a person's edits."""

    async def board(self) -> TrackerSettings:
        tracker = (await self.find("")).tracker
        if tracker.provider != "local":
            raise Refusal(409, "not_a_local_board", f"Add and move issues in {tracker.provider} itself.")
        # Whichever tools the workflow gives its agents, the operator has the whole board.
        return replace(tracker, packs={"local": tracker.options | {"scope": "all"}})

    async def edit(self, board: TrackerSettings, tool: str, arguments: Json, deed: str) -> None:
        tools = await self.ask(ListTools(board), ToolList, TRACKER)
        call = CallTool(secrets.token_hex(8), tools.incarnation, board, "", tool, arguments)
        result = await self.ask(call, ToolResult, TRACKER)
        if result.is_error:
            raise Refusal(409, "refused", self.redact(result.payload["error"]["message"]))
        issue = {field: result.payload["issue"][field] for field in ("id", "identifier", "title", "state")}
        self.reply({"ok": True, "message": f"{deed} {issue['identifier']} to {issue['state']}.", "issue": issue})


class AddIssue(BoardEdit):
    async def act(self) -> None:
        card, board = self.body_as(NewCard), await self.board()
        status = card.status or next(iter(board.active_states), "Todo")
        arguments = {"title": card.title, "body": card.body, "status": status}
        await self.edit(board, "local_create_issue", arguments, "Added")


class MoveIssue(BoardEdit):
    async def act(self, name: str) -> None:
        arguments = {"status": self.body_as(Move).status, "issueId": (await self.issue(name)).id}
        await self.edit(await self.board(), "local_update_status", arguments, "Moved")
