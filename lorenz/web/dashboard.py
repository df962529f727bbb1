"""The routes behind the dashboard's Overview and History pages."""

import re
from collections.abc import Sequence
from pathlib import Path

from lorenz import __version__
from lorenz.ledger.history import Filter, Spend, open_history
from lorenz.model.runs import RunRecord
from lorenz.model.time import iso, now_ms
from lorenz.web.handler import Handler, Refusal
from lorenz.web.operator_base import OperatorRoute
from lorenz.web.runs_view import MAX_LIMIT, OUTCOMES, run_view
from lorenz.web.shapes import Json

DAY_MS = 86_400_000
SHORTEST_SPAN_MS = 60_000
PERIODS = 24
RECENT_ISSUES, DEAREST_ISSUES, USUAL_RUNS = 100, 10, 50


class About(Handler):
    def get(self) -> None:
        boot = self.context.boot
        self.reply({"version": __version__, "workflow_path": boot.lock.workflow_path, "can_act": self.has_token()})


class Overview(OperatorRoute):
    async def get(self) -> None:
        snapshot = await self.context.peers.glance()
        live, text = snapshot.running if snapshot else (), self.get_query_argument("q", "")
        self.reply(await self.from_ledger(overview, live, text, now_ms()))


class History(OperatorRoute):
    async def get(self) -> None:
        text, outcome, agent, shift = (self.get_query_argument(n, "") for n in ("q", "outcome", "agent", "utc_offset"))
        if outcome and outcome not in OUTCOMES:
            raise Refusal(400, "invalid_query", f"`outcome` must be one of: {', '.join(OUTCOMES)}")
        if not re.fullmatch(r"([-+]?[0-9]{1,3})?", shift):
            raise Refusal(400, "invalid_query", "`utc_offset` must be the minutes east of UTC, such as -300")
        now, offset_ms, days = now_ms(), int(shift or 0) * 60_000, self.number("days")
        since = max(0, ((now + offset_ms) // DAY_MS - days + 1) * DAY_MS - offset_ms) if days else 0
        rows = min(self.number("limit") or USUAL_RUNS, MAX_LIMIT), self.number("skip") or 0
        snapshot = await self.context.peers.glance()
        live, only = snapshot.running if snapshot else (), Filter(text, outcome, agent, since)
        self.reply(await self.from_ledger(history, live, only, *rows, now, offset_ms))


def overview(ledger: Path, live: Sequence[RunRecord], text: str, now: int) -> Json:
    with open_history(ledger, live, only=Filter(since=now - DAY_MS)) as day:
        # A young history fills the width too.
        start = max(now - DAY_MS, min(day.first_start() or 0, now - SHORTEST_SPAN_MS))
        periods = day.periods(start, now, PERIODS)
    with open_history(ledger, live, only=Filter(text=text)) as runs:
        issues = runs.recent_issues(RECENT_ISSUES + len(live))
    return {
        "periods": [period._asdict() | {"start": iso(period.start)} for period in periods],
        "issues": [_issue(spend, now) for spend in issues],
    }


def history(
    ledger: Path, live: Sequence[RunRecord], only: Filter, limit: int, skip: int, now: int, offset_ms: int
) -> Json:
    with open_history(ledger, live, only=only) as runs:
        counts = runs.outcomes()
        return {
            "summary": {"total": counts.total(), **{outcome: counts[outcome] for outcome in OUTCOMES}},
            "agents": runs.agents(),
            "runs": [_run(run, now) for run in runs.newest(limit, skip)],
            "by_day": [{"day": row[0], **_spent(*row[1:])} for row in runs.by_day(now, offset_ms)],
            "by_agent": [
                {"agent_kind": each.agent_kind, **_spent(each.runs, each.usage.total_tokens, each.usage.cost_usd)}
                for each in runs.by_agent()
            ],
            "by_issue": [_issue(spend, now) for spend in runs.dearest_issues(DEAREST_ISSUES)],
        }


def _issue(spend: Spend, now: int) -> Json:
    return {"latest": _run(spend.latest, now), **_spent(spend.runs, spend.total_tokens, spend.cost_usd)}


def _spent(runs: int, tokens: int, cost: float | None) -> Json:
    return {"runs": runs, "total_tokens": tokens, "cost_usd": cost and round(cost, 6)}


def _run(run: RunRecord, now: int) -> Json:
    return {name: value for name, value in run_view(run, now, "").items() if name != "log_hints"}


ROUTES: Sequence[tuple[str, type[Handler]]] = (
    ("/api/v1/about", About),
    ("/api/v1/overview", Overview),
    ("/api/v1/history", History),
)
