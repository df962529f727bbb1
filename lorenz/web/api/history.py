"""Past and live runs, and what they cost."""

import re

from lorenz.ledger.history import Filter
from lorenz.model.time import now_ms
from lorenz.web.api.route import OpenRoute
from lorenz.web.handler import Refusal
from lorenz.web.views.history import DAY_MS, history, overview
from lorenz.web.views.runs import MAX_LIMIT, OUTCOMES, RunNotFound, runs_view

USUAL_RUNS = 50


class Runs(OpenRoute):
    async def get(self) -> None:
        query = {name: self.query(name) for name in self.request.query_arguments}
        snapshot = await self.context.snapshot()
        try:
            self.reply(await self.from_ledger(runs_view, snapshot.running, query, snapshot.log_file))
        except RunNotFound as error:
            raise Refusal(404, "run_not_found", str(error)) from None


class Overview(OpenRoute):
    async def get(self) -> None:
        self.reply(await self.from_ledger(overview, await self.live_runs(), self.query("q"), now_ms()))


class History(OpenRoute):
    async def get(self) -> None:
        outcome, shift = self.query("outcome"), self.query("utc_offset")
        if outcome and outcome not in OUTCOMES:
            raise Refusal(400, "invalid_query", f"`outcome` must be one of: {', '.join(OUTCOMES)}")
        if not re.fullmatch(r"([-+]?[0-9]{1,3})?", shift):
            raise Refusal(400, "invalid_query", "`utc_offset` must be the minutes east of UTC, such as -300")
        now, offset_ms, days = now_ms(), int(shift or 0) * 60_000, self.number("days")
        since = max(0, ((now + offset_ms) // DAY_MS - days + 1) * DAY_MS - offset_ms) if days else 0
        only = Filter(text=self.query("q"), outcome=outcome, agent=self.query("agent"), since=since)
        limit, skip = min(self.number("limit") or USUAL_RUNS, MAX_LIMIT), self.number("skip") or 0
        self.reply(await self.from_ledger(history, await self.live_runs(), only, limit, skip, now, offset_ms))
