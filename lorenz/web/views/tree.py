"""The process tree, as `/api/v1/actors` and `/health` show it."""

import sys
from collections.abc import Sequence

import psutil

from actors.tree import Crash, ServiceStatus
from lorenz.model.json_values import Json
from lorenz.model.messages import COORDINATOR, session_name
from lorenz.model.snapshot import Snapshot
from lorenz.model.time import iso
from lorenz.workflow.redaction import Redactor


def actors_view(services: Sequence[ServiceStatus], snapshot: Snapshot | None, now: int, redactor: Redactor) -> Json:
    sessions = [
        ServiceStatus(session_name(run.id), run.session_pid, run.started_at, 0, None, False)
        for run in (snapshot.running if snapshot else ())
        if run.session_pid or not run.worker_host  # A worker agent's Session is in that machine's tree.
    ]
    return {
        "actors": [
            {
                "name": actor.name,
                "pid": actor.pid,
                "restarts": actor.restarts,
                "uptime_ms": max(0, now - actor.started_at) if actor.pid and actor.started_at else None,
                "memory_bytes": _memory_of(actor.pid) if actor.pid else None,
                "last_crash": _crash(actor.last_crash, redactor) if actor.last_crash else None,
                "crash_looping": actor.crash_looping,
            }
            for actor in (*services, *sessions)
        ]
    }


def crash_loops_view(services: Sequence[ServiceStatus], redactor: Redactor) -> list[Json]:
    return [
        {"actor": service.name, **_crash(service.last_crash, redactor)}
        for service in services
        if service.crash_looping and service.last_crash
    ]


def health_view(services: Sequence[ServiceStatus], snapshot: Snapshot | None, redactor: Redactor) -> Json:
    problems = [{"kind": "crash_loop", **each} for each in crash_loops_view(services, redactor)]
    if snapshot and snapshot.storage_error:
        failure = Crash(snapshot.at, snapshot.storage_error)
        problems.append({"kind": "storage_error", "actor": COORDINATOR, **_crash(failure, redactor)})
    return {"status": "degraded", "problems": problems} if problems else {"status": "ok"}


def _crash(crash: Crash, redactor: Redactor) -> Json:
    return {"at": iso(crash.at), "cause": redactor.text(crash.cause), "traceback": redactor.text(crash.traceback)}


def _memory_of(pid: int) -> int | None:
    """Forked processes share most of their pages, so only proportional sizes add up. macOS has none."""
    try:
        process = psutil.Process(pid)
        return process.memory_full_info().pss if sys.platform == "linux" else process.memory_info().rss
    except psutil.Error:
        return None
