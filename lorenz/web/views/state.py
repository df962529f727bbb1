"""A snapshot, as the API shows it."""

from collections import Counter
from datetime import datetime
from functools import lru_cache
from typing import Any

from lorenz.model.daemon import LOCK_STALE_MS, LockRecord
from lorenz.model.json_values import Json
from lorenz.model.lanes import lanes_of
from lorenz.model.runs import PROMPT_FAILURE, RunRecord
from lorenz.model.snapshot import CAPACITY_LABELS, Asking, IssueRef, PollStatus, Retrying, Snapshot
from lorenz.model.task_status import TaskStatus
from lorenz.model.time import iso, iso_or_none
from lorenz.model.workers import WorkerStatus
from lorenz.web.views import shapes
from lorenz.web.views.markdown import markdown_tree
from lorenz.web.views.tasks import task_view

SUMMARY_START = 600  # Characters.


def state_view(snapshot: Snapshot, owner_id: str, daemon: Json | None) -> Json:
    blocked = [entry for entry in snapshot.waiting if entry.reason in CAPACITY_LABELS]
    return {
        "generated_at": iso(snapshot.at),
        "counts": {"running": len(snapshot.running), "retrying": len(snapshot.retrying), "blocked": len(blocked)},
        "blocked_by_reason": dict(Counter(entry.reason for entry in blocked)),
        "running": [_running(run) for run in snapshot.running],
        "reserving": [
            {
                **_ref(entry.issue),
                "slot_index": entry.slot_index,
                "retry_attempt": entry.retry_attempt,
                "affinity_host": entry.affinity_host,
                "reserved_at": iso(entry.reserved_at),
            }
            for entry in snapshot.reserving
        ],
        "retrying": [{**_ref(retry.issue), **_retry(retry)} for retry in snapshot.retrying],
        "blocked": [
            {**_ref(entry.issue), "reason": entry.reason, "label": CAPACITY_LABELS[entry.reason], "worker_host": None}
            for entry in blocked
        ],
        "waiting": [
            {**_ref(entry.issue), "reason": entry.reason, "detail": entry.detail} for entry in snapshot.waiting
        ],
        "parked": [
            {**_ref(entry.issue), "reason": entry.reason, "parked_at": iso(entry.at)} for entry in snapshot.parked
        ],
        "tasks": task_rows(snapshot),
        "approvals": [approval_view(entry) for entry in snapshot.approvals],
        "holds": [{"name": hold.name, "reason": hold.reason, "until": iso(hold.until)} for hold in snapshot.holds],
        "workers": [_worker(entry) for entry in snapshot.workers],
        "tracker": snapshot.tracker,
        "sandbox": {"kind": snapshot.protection[0], "detail": snapshot.protection[1]},
        "board_url": snapshot.board_url,
        "has_delivery": snapshot.has_delivery,
        "forge": snapshot.forge,
        "review_state": snapshot.review_state,
        "active_states": snapshot.active_states,
        "terminal_states": snapshot.terminal_states,
        "max_concurrent_agents": snapshot.max_concurrent_agents,
        "usage_totals": shapes.usage_totals(snapshot.usage, snapshot.seconds_running),
        "rate_limits": snapshot.rate_limits,
        "paused": snapshot.paused,
        "stopping": snapshot.stopping,
        "poll": poll_view(snapshot.poll),
        "last_poll_error": snapshot.poll.last_error,
        "forge_error": snapshot.forge_error,
        "last_reload_error": snapshot.reload_error,
        "storage_error": snapshot.storage_error,
        "prompt_error": _prompt_error(snapshot),
        "recent_events": [
            {"at": iso(event.at), "event": event.type, "message": event.message, "issue_id": event.issue_id}
            for event in snapshot.recent_events
        ],
        "claim_store": claim_store_view(snapshot, owner_id),
        "daemon": daemon,
    }


def issue_view(snapshot: Snapshot, identifier: str) -> Json | None:
    """None unless the issue is running or retrying."""
    runs = (run for run in snapshot.running if run.issue_identifier == identifier)
    retries = (retry for retry in snapshot.retrying if retry.issue.identifier == identifier)
    run = min(runs, key=lambda run: (run.role == "reviewer", run.slot_index), default=None)
    retry = min(retries, key=lambda retry: retry.slot_index, default=None)
    if run:
        issue_id, path, host, attempt = run.issue_id, run.progress.workspace_path, run.worker_host, run.retry_attempt
    elif retry:
        issue_id, path, host, attempt = retry.issue.id, retry.workspace_path, retry.worker_host, retry.attempt
    else:
        return None
    events = []
    if run and (at := run.progress.last_event_at):
        events.append({"at": iso(at), "event": run.progress.last_event, "message": run.progress.last_message})
    return {
        "issue_identifier": identifier,
        "issue_id": issue_id,
        "status": "running" if run else "retrying",
        "workspace": {"path": path, "host": host},
        "attempts": {"restart_count": max(attempt - 1, 0), "current_retry_attempt": attempt},
        "running": shapes.live(run) if run else None,
        "retry": _retry(retry) if retry else None,
        "logs": {"codex_session_logs": []},
        "recent_events": events,
        "last_error": retry.error if retry else None,
        "tracked": {},
    }


def daemon_view(lock: LockRecord, now: int) -> Json:
    age = max(0, now - round(datetime.fromisoformat(lock.heartbeat_at).timestamp() * 1000))
    return {
        "owner_id": lock.owner_id,
        "pid": lock.pid,
        "hostname": lock.hostname,
        "started_at": lock.started_at,
        "workflow_path": lock.workflow_path,
        "workspace_root": lock.workspace_root,
        "lock_path": lock.lock_path,
        "endpoint": {"kind": lock.endpoint.kind, "address": lock.endpoint.address},
        "heartbeat_at": lock.heartbeat_at,
        "heartbeat_age_ms": age,
        "stale": age > LOCK_STALE_MS,
        "leadership_store_kind": "local-file",
    }


def poll_view(poll: PollStatus) -> Json:
    between_polls = "error" if poll.last_error else "idle"
    return {
        "status": "checking" if poll.checking else between_polls,
        "candidates": poll.candidates,
        "eligible": poll.eligible,
        "last_poll_at": iso_or_none(poll.last_poll_at),
        "next_poll_at": iso_or_none(poll.next_poll_at),
        "last_error": poll.last_error,
    }


def claim_store_view(snapshot: Snapshot, owner_id: str) -> Json:
    return {
        "kind": "sqlite",
        "owner_id": owner_id,
        "capabilities": {"crash_recovery": True, "shared_across_processes": False, "retry_durability": True},
        "hydrated_at": iso(snapshot.hydrated_at),
        "transactions_applied": snapshot.transactions_applied,
        "last_operation": snapshot.last_operation,
        "last_checkpoint_at": iso_or_none(snapshot.last_checkpoint_at),
    }


def task_rows(snapshot: Snapshot) -> list[Json]:
    """The open tasks as the dashboard lists them, each with its lane."""
    lanes = lanes_of(snapshot)
    return [_with_markdown(task, snapshot.has_delivery) | {"lane": lanes[task.issue.id]} for task in snapshot.tasks]


def _with_markdown(status: TaskStatus, has_delivery: bool) -> Json:
    """For the dashboard's rows: each slot's question, and the start of its summary."""
    task = task_view(status, has_delivery)
    for slot in task["slots"]:
        slot["markdown"] = _row_markdown(slot["question"] or (slot["summary"] or "")[:SUMMARY_START])
    return task


@lru_cache(maxsize=1024)  # A state is sent up to five times a second.
def _row_markdown(text: str) -> list[Any] | None:
    return markdown_tree(text) if text else None


def _prompt_error(snapshot: Snapshot) -> str | None:
    """It shows as one issue's failure, but is a fault of the workflow."""
    failures = [*(retry.error or "" for retry in snapshot.retrying), *(park.reason for park in snapshot.parked)]
    return next(filter(None, (failure.partition(PROMPT_FAILURE)[2] for failure in failures)), None)


def _ref(issue: IssueRef) -> Json:
    return {
        "issue_id": issue.id,
        "issue_identifier": issue.identifier,
        "issue_title": issue.title,
        "issue_url": issue.url,
        "state": issue.state,
    }


def _running(run: RunRecord) -> Json:
    issue = IssueRef(run.issue_id, run.issue_identifier, run.issue_title, run.state, run.issue_url)
    return {"run_id": run.id, **_ref(issue), **shapes.live(run)}


def _retry(retry: Retrying) -> Json:
    return {
        "slot_index": retry.slot_index,
        "attempt": retry.attempt,
        "due_at": iso(retry.due_at),
        "error": retry.error,
        "worker_host": retry.worker_host,
        "workspace_path": retry.workspace_path,
    }


def approval_view(entry: Asking) -> Json:
    request = entry.approval
    return {
        **_ref(entry.issue),
        "id": request.id,
        "run_id": entry.run,
        "kind": request.kind,
        "title": request.title,
        "command": request.command,
        "rule": request.rule,
        "asked_at": iso(request.asked_at),
    }


def _worker(entry: WorkerStatus) -> Json:
    return {
        "id": entry.worker.id,
        "host": entry.worker.host,
        "state": entry.state,
        "runs": entry.runs,
        "capacity": entry.capacity,
        "detail": entry.detail,
    }
