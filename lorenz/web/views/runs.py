"""The replies of `/api/v1/runs`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC
from functools import partial
from pathlib import Path

from lorenz.ledger.history import AgentTotals, Filter, RetriedIssue, open_history
from lorenz.ledger.selection import outcome_of
from lorenz.model.json_values import Json
from lorenz.model.runs import RunRecord, Usage
from lorenz.model.time import iso, iso_or_none, now_ms
from lorenz.web.views import shapes
from lorenz.web.views.outcomes import outcomes_view
from lorenz.web.views.since import parse_since

DEFAULT_LIMIT, MAX_LIMIT, SHORT_LIST = 20, 200, 10
OUTCOMES = ("running", "success", "failed", "stalled", "canceled")


class RunNotFound(Exception):
    pass


def runs_view(ledger: Path, live: Sequence[RunRecord], query: Mapping[str, str], log_file: str) -> Json:
    """Read `live` first, so that a run which ends meanwhile is not missed.

    Raises RunNotFound, InvalidSince and LedgerError.
    """
    now = now_ms()
    show = partial(_with_log_hints, now=now, log_file=log_file)
    flags = {name for name, value in query.items() if value.strip().lower() in ("true", "1", "yes", "on")}
    only = Filter(
        issue=query.get("issue", "").strip(),
        failed="failed" in flags,
        agent=query.get("agent", "").strip(),
        since=parse_since(query["since"], now, UTC) if query.get("since") else 0,
    )
    limit = _limit(query.get("limit", ""))
    view: Json
    with open_history(ledger, live, only) as history:
        if "outcomes" in flags:
            view = {"view": "outcomes", **outcomes_view(history, limit)}
        elif "cost" in flags:
            top_runs = [show(run) for run in history.largest(SHORT_LIST)]
            view = {"view": "cost", "summary": {**_costs(history.by_agent()), "top_runs": top_runs}}
        elif "retries" in flags:
            view = {"view": "retries", "issues": [_retried(issue) for issue in history.retried()]}
        elif run_id := query.get("id", "").strip():
            if (found := history.find(run_id)) is None:
                raise RunNotFound("Run not found")
            related = [show(run) for run in history.related(found, SHORT_LIST)]
            view = {"view": "run", "run": show(found), "related_runs": related}
        else:
            runs = [show(run) for run in history.newest(limit)]
            view = {"view": "runs", "summary": summary_view(history.outcomes()), "runs": runs}
    return {"generated_at": iso(now), "since": iso_or_none(only.since or None), **view}


def _limit(text: str) -> int:
    with suppress(ValueError):
        if (limit := int(text)) > 0:
            return min(limit, MAX_LIMIT)
    return DEFAULT_LIMIT


def summary_view(counts: Counter[str]) -> Json:
    return {"total": counts.total(), **{outcome: counts[outcome] for outcome in OUTCOMES}}


def run_view(run: RunRecord, now: int) -> Json:
    return {
        "id": run.id,
        "issue_id": run.issue_id,
        "issue_identifier": run.issue_identifier,
        "issue_title": run.issue_title,
        "outcome": outcome_of(run),
        **shapes.live(run),
        "model": run.progress.model,
        "failure_reason": run.ending.error if run.ending else None,
        "ended_at": iso(run.ending.at) if run.ending else None,
        "duration_ms": shapes.duration_ms(run, now),
        "usage_partial": run.usage_partial,
        "cost": {"estimated_cost_usd": shapes.dollars(run.progress.usage)},
    }


def _with_log_hints(run: RunRecord, now: int, log_file: str) -> Json:
    view = run_view(run, now)
    hints = {name: view[name] for name in ("workspace_path", "session_id", "issue_identifier")}
    return view | {"log_hints": {"lorenz_log_file": log_file, **hints}}


def _costs(agents: Sequence[AgentTotals]) -> Json:
    usage = sum((agent.usage for agent in agents), Usage())
    return {
        "totals": {
            "run_count": sum(agent.runs for agent in agents),
            "total_tokens": usage.total_tokens,
            "estimated_cost_usd": shapes.dollars(usage),
            "unpriced_runs": sum(agent.unpriced_runs for agent in agents),
        },
        "by_agent": [
            {
                "agent_kind": agent.agent_kind,
                "run_count": agent.runs,
                "completed_count": agent.finished,
                **shapes.tokens(agent.usage),
                "average_total_tokens_per_run": agent.usage.total_tokens / agent.runs,
                "estimated_cost_usd": shapes.dollars(agent.usage),
                "unpriced_runs": agent.unpriced_runs,
            }
            for agent in agents
        ],
    }


def _retried(issue: RetriedIssue) -> Json:
    run = issue.latest
    return {
        "issue_identifier": run.issue_identifier,
        "issue_id": run.issue_id,
        "issue_title": run.issue_title,
        "attempts": issue.attempts,
        "latest_outcome": outcome_of(run),
        "total_tokens": issue.total_tokens,
        "latest_run_id": run.id,
        "latest_failure_reason": run.ending.error if run.ending else None,
    }
