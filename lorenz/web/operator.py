"""The routes by which an operator asks why, and acts."""

import asyncio
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct, to_builtins
from msgspec.structs import replace

from lorenz.ledger.events import MAX_EVENTS, find_issue_id, read_events
from lorenz.ledger.history import open_history
from lorenz.model.agents import ChangesRead, ReadChanges
from lorenz.model.issue import Issue
from lorenz.model.messages import DISPATCHER, TRACKER, CallTool, ListTools, ToolList, ToolResult
from lorenz.model.operator import Command, Done, Explain, Explanation, Found, Verb
from lorenz.model.snapshot import IssueRef
from lorenz.web.handler import Handler, Refusal
from lorenz.web.operator_base import OperatorRoute
from lorenz.web.operator_changes import changes_view
from lorenz.web.operator_why import daemon_why
from lorenz.web.peers import Unanswered
from lorenz.web.shapes import Json

DECISIONS_SHOWN = 20
WORKER_SECONDS = 10
ROUTINE = (  # The steps of a run, which would crowd out the decisions about it.
    *("run_reserving", "workspace_prepared", "session_started", "process_exit", "stderr", "hook_execution"),
    *("turn_started", "turn_completed", "turn_failed", "turn_cancelled", "bridge_restarted", "retry_timer_due"),
)
USUAL_EVENTS = 100
ABSENCES = {
    "issue_not_found": ("not_found", "Check the name, and the tracker's scope: project, query, label."),
    "issue_malformed": ("malformed", "Correct it in the tracker."),
}

_diffing = asyncio.Semaphore(2)  # Slow workspaces must not take every thread.


class Nothing(Struct, forbid_unknown_fields=True):
    pass


class Saying(Nothing):
    text: str


class Ruling(Nothing):
    request: str | int | None = None


class Move(Nothing):
    status: str


class NewCard(Nothing):
    title: str
    body: str = ""
    status: str | None = None


class DaemonWhy(OperatorRoute):
    async def get(self) -> None:
        snapshot = await self.context.peers.snapshot()
        self.reply(self.redactor.value(daemon_why(snapshot, self.context.peers.services)))


class IssueWhy(OperatorRoute):
    async def get(self, name: str) -> None:
        issue, absence = await self.look_up(name)
        why = to_builtins(await self.ask(Explain(issue), Explanation)) if issue else {}
        if absence:
            code, message = absence.envelope["code"], absence.envelope["message"]
            if code in ABSENCES and why.get("reason") != "running":
                why = {"reason": ABSENCES[code][0], "detail": message, "fix": ABSENCES[code][1], "gates": []}
            elif issue:
                why["detail"] += f" (going by its last read. {message})"
            else:
                raise absence
        issue_id = issue.id if issue else await self.from_ledger(find_issue_id, name)
        events = await self.from_ledger(read_events, DECISIONS_SHOWN, issue_id, None, ROUTINE) if issue_id else []
        view = {
            "issue": issue and to_builtins(IssueRef(issue.id, issue.identifier, issue.title, issue.state, issue.url)),
            **{field: why[field] for field in ("reason", "detail", "fix", "gates")},
            "decisions": [{field: each.as_json()[field] for field in ("at", "event", "message")} for each in events],
        }
        self.reply(self.redactor.value(view))


class Diff(OperatorRoute):
    async def get(self, name: str) -> None:
        issue_id = await self.issue_id(name)
        snapshot = await self.context.peers.glance()
        trace_dir, running = self.context.boot.workflow.server.trace_dir, snapshot.running if snapshot else ()
        workers = [status.worker for status in snapshot.workers] if snapshot else []
        loop, redact = asyncio.get_running_loop(), self.redactor.text

        def ask_agent(request: ReadChanges) -> ChangesRead:
            asking = self.context.peers.ask(DISPATCHER, request, ChangesRead, WORKER_SECONDS)
            try:
                return asyncio.run_coroutine_threadsafe(asking, loop).result()
            except Unanswered:
                return ChangesRead(error=f"worker {request.host} did not answer in time")

        async with _diffing:
            self.reply(await self.from_ledger(changes_view, trace_dir, issue_id, running, redact, workers, ask_agent))


class Events(OperatorRoute):
    async def get(self) -> None:
        after, limit = self.number("after"), self.number("limit")
        name = self.get_query_argument("issue", "")
        issue_id = await self.issue_id(name) if name else None
        limit = USUAL_EVENTS if limit is None else min(limit, MAX_EVENTS)
        events = await self.from_ledger(read_events, limit, issue_id, after)
        self.reply({"events": self.redactor.value([event.as_json() for event in events])})


class Top(OperatorRoute):
    """For the terminal view alone, so its shape is the Snapshot's and may change."""

    async def get(self) -> None:
        if (snapshot := await self.context.peers.snapshot()) is None:
            raise Refusal(503, "snapshot_timeout", "The coordinator does not answer; see `lorenz ps`")
        done = await self.from_ledger(_successes)
        self.reply({"snapshot": snapshot, "done": done, "started_at": self.context.boot.lock.started_at})


def _successes(ledger: Path) -> int:
    with open_history(ledger) as history:
        return history.outcomes()["success"]


class Order(OperatorRoute):
    async def give(self, verb: Verb, issue: Issue | None = None, text: str = "") -> None:
        done = await self.ask(Command(secrets.token_hex(8), verb, issue, text), Done)
        if not done.ok:
            raise Refusal(409, "refused", self.redactor.text(done.message))
        self.reply({"ok": True, "message": self.redactor.text(done.message)})


class DaemonOrder(Order):
    async def post(self, verb: Verb) -> None:
        self.require_token()
        self.request_as(Nothing)
        await self.give(verb)


class IssueOrder(Order):
    async def post(self, name: str, verb: Verb) -> None:
        self.require_token()
        text = ""
        if verb == "say":
            text = self.request_as(Saying).text
        elif verb in ("cancel", "retry"):
            self.request_as(Nothing)
        elif (request := self.request_as(Ruling).request) is not None:
            text = str(request)
        await self.give(verb, await self.issue(name), text)


class BoardEdit(OperatorRoute):
    """No run's token is involved, so the Coordinator takes these for a person's edits."""

    async def call(self, found: Found, tool: str, arguments: dict[str, Any]) -> Json:
        if found.tracker.provider != "local":
            raise Refusal(409, "not_a_local_board", f"Add and move issues in {found.tracker.provider} itself.")
        # Whichever tools the workflow gives its agents, the operator has the whole board.
        tracker = replace(found.tracker, packs={"local": found.tracker.options | {"scope": "all"}})
        tools = await self.ask(ListTools(tracker), ToolList, TRACKER)
        call = CallTool(secrets.token_hex(8), tools.incarnation, tracker, "", tool, arguments)
        result = await self.ask(call, ToolResult, TRACKER)
        if result.is_error:
            raise Refusal(409, "refused", self.redactor.text(result.payload["error"]["message"]))
        return {field: result.payload["issue"][field] for field in ("id", "identifier", "title", "state")}


class AddIssue(BoardEdit):
    async def post(self) -> None:
        self.require_token()
        card, found = self.request_as(NewCard), await self.find()
        status = card.status or next(iter(found.tracker.active_states), "Todo")
        issue = await self.call(found, "local_create_issue", {"title": card.title, "body": card.body, "status": status})
        self.reply({"ok": True, "message": f"Added {issue['identifier']} to {issue['state']}.", "issue": issue})


class MoveIssue(BoardEdit):
    async def post(self, name: str) -> None:
        self.require_token()
        arguments = {"status": self.request_as(Move).status, "issueId": (await self.issue(name)).id}
        issue = await self.call(await self.find(), "local_update_status", arguments)
        self.reply({"ok": True, "message": f"Moved {issue['identifier']} to {issue['state']}.", "issue": issue})


ROUTES: Sequence[tuple[str, type[Handler]]] = (
    ("/api/v1/why", DaemonWhy),
    ("/api/v1/top", Top),
    ("/api/v1/events", Events),
    ("/api/v1/(pause|resume)", DaemonOrder),
    ("/api/v1/issues", AddIssue),
    ("/api/v1/issues/([^/]+)/why", IssueWhy),
    ("/api/v1/issues/([^/]+)/diff", Diff),
    ("/api/v1/issues/([^/]+)/move", MoveIssue),
    ("/api/v1/issues/([^/]+)/(say|cancel|retry|approve|deny)", IssueOrder),
)
