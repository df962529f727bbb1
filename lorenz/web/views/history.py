"""What the dashboard's Overview and History pages show."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from lorenz.ledger.history import AgentTotals, Filter, Spend, open_history
from lorenz.model.issue import is_cancellation
from lorenz.model.json_values import Json
from lorenz.model.runs import RunRecord
from lorenz.model.task import Task
from lorenz.model.time import DAY_MS, iso, iso_or_none
from lorenz.web.views.outcomes import issues_spend_view, outcomes_view, rounded
from lorenz.web.views.runs import run_view, summary_view

SHORTEST_SPAN_MS = 60_000
PERIODS = 24
FINISHED_ISSUES, TOP_ISSUES, LANDINGS_A_PAGE = 100, 10, 10


class Showing(NamedTuple):
    """Which part of History's lists is wanted."""

    limit: int  # Runs.
    skip: int = 0
    skip_landings: int = 0
    measure: str = "cost_usd"  # By which issues are ranked.


def overview(ledger: Path, live: Sequence[RunRecord], text: str, now: int) -> Json:
    with open_history(ledger, live, Filter(since=now - DAY_MS)) as day:
        landed_at = [landing.landed_at for landing in day.landings()]
        # A history of less than a day is spread over all the periods too.
        start = max(now - DAY_MS, min(day.first_start() or 0, *landed_at, now - SHORTEST_SPAN_MS))
        periods = day.periods(start, now, PERIODS)
    step = periods[1].start - start
    landed = Counter(min((at - start) // step, PERIODS - 1) for at in landed_at)
    with open_history(ledger, live) as runs:
        spends, finished = runs.issues(text, FINISHED_ISSUES)
        issues = [_issue(spend, now) | {"task": _task(runs.task(spend.latest.issue_id))} for spend in spends]
    return {
        "periods": [
            period._asdict() | {"start": iso(period.start), "landed": landed[index]}
            for index, period in enumerate(periods)
        ],
        "issues": issues,
        "finished": finished,
    }


def history(ledger: Path, live: Sequence[RunRecord], only: Filter, showing: Showing, now: int, offset_ms: int) -> Json:
    with open_history(ledger, live, only) as runs:
        top, others = runs.top_issues(showing.measure, TOP_ISSUES)
        return {
            "since": iso_or_none(only.since or None),
            "summary": summary_view(runs.outcomes()),
            "agents": runs.agents(),
            "runs": [run_view(run, now) for run in runs.newest(showing.limit, showing.skip)],
            "by_day": [{"day": row[0], **_spent(*row[1:])} for row in runs.by_day(now, offset_ms)],
            "by_agent": [_agent(each) for each in runs.by_agent()],
            "by_issue": [_issue(spend, now) for spend in top],
            "other_issues": issues_spend_view(others),
            "outcomes": outcomes_view(runs, LANDINGS_A_PAGE, showing.skip_landings) if runs.has_landings() else None,
        }


def _agent(agent: AgentTotals) -> Json:
    spent = _spent(agent.runs, agent.usage.total_tokens, agent.usage.cost_usd, agent.unpriced_runs)
    return {"agent_kind": agent.agent_kind, **spent}


def _issue(spend: Spend, now: int) -> Json:
    spent = _spent(spend.runs, spend.total_tokens, spend.cost_usd, spend.unpriced_runs)
    return {"latest": run_view(spend.latest, now), **spent}


def _task(task: Task | None) -> Json | None:
    if task is None:
        return None
    landed = task.landed
    return {
        "phase": task.phase,
        "state": task.issue.state,
        "is_cancelled": is_cancellation(task.issue.state),
        "since": iso_or_none(task.since or None),
        "rounds": task.rounds,
        "landed": landed and {"commit": landed.commit, "branch": landed.branch, "is_empty": landed.is_empty},
    }


def _spent(runs: int, tokens: int, cost: float | None, unpriced_runs: int) -> Json:
    return {"runs": runs, "total_tokens": tokens, "cost_usd": rounded(cost), "unpriced_runs": unpriced_runs}
