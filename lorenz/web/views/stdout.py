"""A snapshot, as a daemon with no terminal view prints it."""

from collections.abc import Sequence

from lorenz.ledger.selection import outcome_of
from lorenz.model.daemon import LockRecord
from lorenz.model.json_values import Json
from lorenz.model.runs import RunRecord
from lorenz.model.snapshot import CAPACITY_LABELS, Snapshot, Waiting
from lorenz.model.time import iso
from lorenz.web.views import shapes
from lorenz.web.views.state import claim_store_view, poll_view


def stdout_view(snapshot: Snapshot, history: Sequence[RunRecord], lock: LockRecord) -> Json:
    finished = {run.id for run in history}
    return {
        "appStatus": _status(snapshot),
        "appStartedAt": lock.started_at,
        "workflowPath": lock.workflow_path,
        "poll": _camel(poll_view(snapshot.poll)),
        "running": [
            {"runId": run.id, **_run(run), "issueUrl": run.issue_url, "toolCallCount": run.progress.tool_call_count}
            for run in snapshot.running
            if run.id not in finished
        ],
        "reserving": [
            {
                "issueId": entry.issue.id,
                "identifier": entry.issue.identifier,
                "slotIndex": entry.slot_index,
                "affinityHost": entry.affinity_host,
                "retryAttempt": entry.retry_attempt,
                "reservedAtIso": iso(entry.reserved_at),
            }
            for entry in snapshot.reserving
        ],
        "retrying": [
            {
                "issueId": retry.issue.id,
                "issueIdentifier": retry.issue.identifier,
                "issueUrl": retry.issue.url,
                "attempt": retry.attempt,
                "dueAtIso": iso(retry.due_at),
                "error": retry.error,
                "slotIndex": retry.slot_index,
                "workerHost": retry.worker_host,
                "workspacePath": retry.workspace_path,
            }
            for retry in snapshot.retrying
        ],
        "blocked": [
            {**_waiting(entry), "workerHost": None} for entry in snapshot.waiting if entry.reason in CAPACITY_LABELS
        ],
        "waiting": [{**_waiting(entry), "detail": entry.detail} for entry in snapshot.waiting],
        "runHistory": [_finished(run, snapshot.at) for run in history],
        "usageTotals": _camel(shapes.usage_totals(snapshot.usage, snapshot.seconds_running)),
        "rateLimits": snapshot.rate_limits,
        "claimStore": _camel(claim_store_view(snapshot, lock.owner_id)),
        "logFile": snapshot.log_file,
        "recentEvents": [
            {"type": event.type, "message": event.message, "at": iso(event.at)} for event in snapshot.recent_events
        ],
    }


def without_times(view: Json) -> Json:
    """Without the fields that change as time passes, so that two views can be compared."""
    return {**view, "usageTotals": {**view["usageTotals"], "secondsRunning": None}}


def _status(snapshot: Snapshot) -> str:
    if snapshot.stopping:
        return "stopping"
    if snapshot.poll.checking:
        return "polling"
    if snapshot.poll.last_error or snapshot.storage_error:
        return "error"
    return "running" if snapshot.running else "idle"


def _run(run: RunRecord) -> Json:
    live = {name: value for name, value in shapes.live(run).items() if name != "tokens"}
    return {
        "issueId": run.issue_id,
        "issueIdentifier": run.issue_identifier,
        "issueTitle": run.issue_title,
        **_camel(live),
    }


def _finished(run: RunRecord, now: int) -> Json:
    return {
        "id": run.id,
        **_run(run),
        "outcome": outcome_of(run),
        "endedAt": iso(run.ending.at) if run.ending else None,
        "durationMs": shapes.duration_ms(run, now),
        "error": run.ending.error if run.ending else None,
    }


def _waiting(entry: Waiting) -> Json:
    issue = entry.issue
    return {
        "issueId": issue.id,
        "identifier": issue.identifier,
        "issueUrl": issue.url,
        "state": issue.state,
        "reason": entry.reason,
    }


def _camel(shape: Json) -> Json:
    return {
        key[0] + key.title().replace("_", "")[1:]: _camel(value) if isinstance(value, dict) else value
        for key, value in shape.items()
    }
