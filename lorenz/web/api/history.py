"""Past and live runs, and what they cost."""

import re
from datetime import timedelta, timezone

from lorenz.ledger.history import MEASURES, Filter
from lorenz.model.time import DAY_MS, now_ms
from lorenz.web.api.route import OpenRoute
from lorenz.web.handler import Refusal
from lorenz.web.views.history import Showing, history, overview
from lorenz.web.views.runs import MAX_LIMIT, OUTCOMES, RunNotFound, runs_view
from lorenz.web.views.since import InvalidSince, parse_since

USUAL_RUNS = 50


class Runs(OpenRoute):
    async def get(self) -> None:
        query = {name: self.query(name) for name in self.request.query_arguments}
        snapshot = await self.context.snapshot()
        try:
            self.reply(await self.from_ledger(runs_view, snapshot.running, query, snapshot.log_file))
        except RunNotFound as error:
            raise Refusal(404, "run_not_found", str(error)) from None
        except InvalidSince as error:
            raise Refusal(400, "invalid_query", f"`since` {error}") from None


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
        if (measure := self.query("measure") or "cost_usd") not in MEASURES:
            raise Refusal(400, "invalid_query", f"`measure` must be one of: {', '.join(MEASURES)}")
        now, offset_ms = now_ms(), int(shift or 0) * 60_000
        since = self._since(now, offset_ms)
        only = Filter(text=self.query("q").strip(), outcome=outcome, agent=self.query("agent"), since=since)
        limit = min(self.number("limit") or USUAL_RUNS, MAX_LIMIT)
        showing = Showing(limit, self.number("skip") or 0, self.number("skip_landings") or 0, measure)
        self.reply(await self.from_ledger(history, await self.live_runs(), only, showing, now, offset_ms))

    def _since(self, now: int, offset_ms: int) -> int:
        if text := self.query("since"):
            try:
                return parse_since(text, now, timezone(timedelta(milliseconds=offset_ms)))
            except InvalidSince as error:
                raise Refusal(400, "invalid_query", f"`since` {error}") from None
        days = self.number("days")
        return max(0, ((now + offset_ms) // DAY_MS - days + 1) * DAY_MS - offset_ms) if days else 0
