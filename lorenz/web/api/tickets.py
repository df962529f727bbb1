"""The trace routes that Lorenz 0.1 had, for the scripts and dashboards that call them."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from tornado.iostream import StreamClosedError

from lorenz.ledger import issue_store
from lorenz.ledger.history import Filter, open_history
from lorenz.ledger.schema import LedgerError
from lorenz.ledger.traces.listing import Listing
from lorenz.ledger.traces.tickets import first_names
from lorenz.model.runs import RunRecord
from lorenz.model.time import now_ms
from lorenz.model.traces import trace_path
from lorenz.web.api.route import Context, Route
from lorenz.web.handler import Refusal
from lorenz.web.views.shapes import Json

MAX_ISSUES = 100
REMEMBERED_AT_ONCE = 1000
STORE_SECONDS = 10


async def keep_issue_store(context: Context) -> None:
    """For the other readers of the file. Our own routes bring it up to date when they are asked."""
    changed, since = context.peers.watch(), 0
    while True:
        await changed.wait()
        await asyncio.sleep(STORE_SECONDS)
        changed.clear()
        started = now_ms() - STORE_SECONDS * 1000  # A run is in the ledger a little after it has ended.
        with suppress(LedgerError):  # The routes say what is wrong.
            await asyncio.to_thread(_remember, context, (), since)
            since = started


def _remember(context: Context, live: Sequence[RunRecord], since: int = 0) -> Path:
    store = Path(context.boot.workflow.server.issue_store_path)
    with open_history(context.boot.ledger, live, Filter(since=since)) as history:
        issue_store.remember(store, [spend.latest for spend in history.recent_issues(REMEMBERED_AT_ONCE)])
    return store


class TraceRoute(Route):
    async def stored_issues(self, text: str = "", limit: int = -1) -> list[Json]:
        store = await asyncio.to_thread(_remember, self.context, await self.live_runs())
        return await asyncio.to_thread(issue_store.search, store, text, limit)

    def trace(self, issue_id: str) -> Path:
        return trace_path(self.boot.workflow.server.trace_dir, issue_id)


class Issues(TraceRoute):
    async def get(self, which: str) -> None:
        text, limit = (self.query("q"), 20) if which == "search" else ("", 5)
        with suppress(ValueError):
            limit = max(1, min(MAX_ISSUES, int(self.query("limit"))))
        try:
            self.reply({"issues": await self.stored_issues(text, limit)})
        except LedgerError as error:
            raise Refusal(503, "issue_store_unavailable", str(error)) from None


class TicketList(TraceRoute):
    async def get(self) -> None:
        tickets = list((await asyncio.to_thread(self.context.tickets.scan)).values())
        with suppress(LedgerError):
            issues = {issue["issueId"]: issue for issue in await self.stored_issues()}
            for ticket in tickets:
                issue = issues.get(ticket["issueId"], {})
                ticket |= {field: issue[field] for field in ("title", "url") if issue.get(field)}
        self.reply({"tickets": tickets})


class TicketExists(TraceRoute):
    def get(self, issue_id: str) -> None:
        self.reply({"exists": self.trace(issue_id).is_file()})


class TicketEvents(TraceRoute):
    """One JSON object, sent as it is read and no faster than the caller takes it."""

    async def get(self, issue_id: str) -> None:
        path = self.trace(issue_id)
        if not path.is_file():
            self.reply({"error": "Ticket not found"}, 404)
            return
        names = await asyncio.to_thread(first_names, path)
        identifier = names[1] if names else issue_id
        self.set_header("Content-Type", "application/json; charset=utf-8")
        self.write(msgspec.json.encode({"issueId": issue_id, "identifier": identifier, "events": []})[:-2])
        listing, comma, more = Listing(path), b"", True
        with suppress(StreamClosedError):
            while more:
                change = await asyncio.to_thread(listing.advance)
                more = bool(change and change.more)
                if events := (change.settled if change else []) + ([] if more else listing.unsettled):
                    self.write(comma + msgspec.json.encode(events)[1:-1])
                    comma = b","
                    await self.flush()
            await self.finish(b"]}")
