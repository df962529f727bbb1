"""The JSON shapes that several replies share."""

from lorenz.model.json_values import Json
from lorenz.model.runs import RunRecord, Usage
from lorenz.model.time import iso, iso_or_none


def tokens(usage: Usage) -> Json:
    return {
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "total_tokens": usage.total_tokens,
    }


def dollars(usage: Usage) -> float | None:
    return None if usage.cost_usd is None else round(usage.cost_usd, 6)


def usage_totals(usage: Usage, seconds_running: float = 0) -> Json:
    return {**tokens(usage), "seconds_running": seconds_running, "estimated_cost_usd": dollars(usage)}


def duration_ms(run: RunRecord, now: int) -> int:
    return max(0, (run.ending.at if run.ending else now) - run.started_at)


def live(run: RunRecord) -> Json:
    progress = run.progress
    return {
        "state": run.state,
        "role": run.role,
        "slot_index": run.slot_index,
        "ensemble_size": run.ensemble_size,
        "worker_host": run.worker_host,
        "workspace_path": progress.workspace_path,
        "session_id": progress.session_id,
        "turn_count": progress.turn_count,
        "agent_kind": run.agent_kind,
        "executor_pid": None if progress.executor_pid is None else str(progress.executor_pid),
        "usage_totals": usage_totals(progress.usage),
        "tokens": tokens(progress.usage),
        "last_event": progress.last_event,
        "last_message": progress.last_message,
        "last_event_at": iso_or_none(progress.last_event_at),
        "started_at": iso(run.started_at),
        "retry_attempt": run.retry_attempt,
    }
