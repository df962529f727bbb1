"""What has landed and what that took, beside what was spent on issues that have not."""

from collections.abc import Sequence
from statistics import median

from lorenz.ledger.history import History, IssuesSpend
from lorenz.ledger.landings import Landing
from lorenz.model.json_values import Json
from lorenz.model.time import iso


def outcomes_view(history: History, limit: int, skip: int = 0) -> Json:
    landings = history.landings()
    by_agent: dict[str, list[Landing]] = {}
    for landing in landings:
        by_agent.setdefault(landing.agent_kind, []).append(landing)
    return {
        "summary": _summary(landings),
        "by_agent": [{"agent_kind": kind, **_summary(by_agent[kind])} for kind in sorted(by_agent)],
        "landings": [_landing(landing) for landing in landings[skip : skip + limit]],
        "not_landed": issues_spend_view(history.not_landed()),
    }


def issues_spend_view(spend: IssuesSpend) -> Json:
    return spend._asdict() | {"cost_usd": rounded(spend.cost_usd)}


def rounded(dollars: float | None) -> float | None:
    return dollars and round(dollars, 6)


def _summary(landings: Sequence[Landing]) -> Json:
    """With `unpriced_runs`, both costs are lower bounds."""
    costs = [landing.cost_usd for landing in landings if landing.cost_usd is not None]
    times = [time for time in map(_time_to_land, landings) if time is not None]
    return {
        "landed": len(landings),
        "rounds": sum(landing.rounds for landing in landings),
        "landed_without_rounds": sum(landing.rounds == 0 for landing in landings),
        "median_time_to_land_ms": round(median(times)) if times else None,
        "runs": sum(landing.runs for landing in landings),
        "total_tokens": sum(landing.total_tokens for landing in landings),
        "cost_usd": rounded(sum(costs)) if costs else None,
        "cost_per_landing_usd": rounded(sum(costs) / len(landings)) if costs else None,
        "unpriced_runs": sum(landing.unpriced_runs for landing in landings),
    }


def _landing(landing: Landing) -> Json:
    return {
        "issue_id": landing.issue_id,
        "issue_identifier": landing.issue_identifier,
        "issue_title": landing.issue_title,
        "agent_kind": landing.agent_kind,
        "branch": landing.branch,
        "commit": landing.commit_id,
        "landed_at": iso(landing.landed_at),
        "rounds": landing.rounds,
        "time_to_land_ms": _time_to_land(landing),
        "runs": landing.runs,
        "total_tokens": landing.total_tokens,
        "cost_usd": rounded(landing.cost_usd),
        "unpriced_runs": landing.unpriced_runs,
    }


def _time_to_land(landing: Landing) -> int | None:
    return None if landing.started_at is None else landing.landed_at - landing.started_at
