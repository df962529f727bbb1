"""What the dashboard's Overview and History pages show."""

from collections.abc import Sequence
from pathlib import Path

from lorenz.ledger.history import Filter, Spend, open_history
from lorenz.model.runs import RunRecord
from lorenz.model.task import Task
from lorenz.model.time import iso, iso_or_none
from lorenz.web.views.runs import run_view, summary_view
from lorenz.web.views.shapes import Json

DAY_MS = 86_400_000
SHORTEST_SPAN_MS = 60_000
PERIODS = 24
FINISHED_ISSUES, DEAREST_ISSUES = 100, 10


def overview(ledger: Path, live: Sequence[RunRecord], text: str, now: int) -> Json:
    with open_history(ledger, live, Filter(since=now - DAY_MS)) as day:
        # A young history fills the width too.
        start = max(now - DAY_MS, min(day.first_start() or 0, now - SHORTEST_SPAN_MS))
        periods = day.periods(start, now, PERIODS)
    with open_history(ledger, live) as runs:
        spends, finished = runs.issues(text, FINISHED_ISSUES)
        issues = [_issue(spend, now) | {"task": _task(runs.task(spend.latest.issue_id))} for spend in spends]
    return {
        "periods": [period._asdict() | {"start": iso(period.start)} for period in periods],
        "issues": issues,
        "finished": finished,
    }


def history(
    ledger: Path, live: Sequence[RunRecord], only: Filter, limit: int, skip: int, now: int, offset_ms: int
) -> Json:
    with open_history(ledger, live, only) as runs:
        return {
            "summary": summary_view(runs.outcomes()),
            "agents": runs.agents(),
            "runs": [run_view(run, now) for run in runs.newest(limit, skip)],
            "by_day": [{"day": row[0], **_spent(*row[1:])} for row in runs.by_day(now, offset_ms)],
            "by_agent": [
                {"agent_kind": each.agent_kind, **_spent(each.runs, each.usage.total_tokens, each.usage.cost_usd)}
                for each in runs.by_agent()
            ],
            "by_issue": [_issue(spend, now) for spend in runs.dearest_issues(DEAREST_ISSUES)],
        }


def _issue(spend: Spend, now: int) -> Json:
    spent = _spent(spend.runs, spend.total_tokens, spend.cost_usd)
    return {"latest": run_view(spend.latest, now), **spent, "unpriced_runs": spend.unpriced_runs}


def _task(task: Task | None) -> Json | None:
    if task is None:
        return None
    landed = task.landed
    return {
        "phase": task.phase,
        "state": task.issue.state,
        "since": iso_or_none(task.since or None),
        "rounds": task.rounds,
        "landed": landed and {"commit": landed.commit, "branch": landed.branch, "is_empty": landed.is_empty},
    }


def _spent(runs: int, tokens: int, cost: float | None) -> Json:
    return {"runs": runs, "total_tokens": tokens, "cost_usd": cost and round(cost, 6)}
