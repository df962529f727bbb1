"""Runs, snapshots and ledgers, made to order."""

import hashlib
from contextlib import closing

import msgspec

from lorenz.ledger import landings, schema, tasks
from lorenz.model.issue import Issue
from lorenz.model.runs import Ending, Progress, RunRecord, Usage
from lorenz.model.snapshot import PollStatus, Snapshot
from lorenz.model.task import Landed, Slot, Task


def run_record(number, issue="ENG-1", outcome=None, *, tokens=0, cost=None, **fields):
    """It starts at second `number` and, with an outcome, lasts half a second."""
    usage = Usage(tokens - tokens // 4, tokens // 4, tokens, cost)
    error = "it broke" if outcome == "failed" else None
    defaults = {
        "id": f"run-{number}",
        "issue_id": f"id-{issue}",
        "issue_identifier": issue,
        "issue_title": f"Title of {issue}",
        "issue_url": None,
        "state": "Todo",
        "slot_index": 0,
        "ensemble_size": 1,
        "agent_kind": "codex",
        "retry_attempt": 0,
        "worker_host": "",
        "started_at": number * 1000,
        "progress": Progress(usage=usage, executor_pid=42),
        "ending": outcome and Ending(outcome, number * 1000 + 500, error),
    }
    return RunRecord(**defaults | fields)


def task_record(issue="ENG-1", **fields):
    """Of the issue that `run_record` gives that name."""
    card = Issue(id=f"id-{issue}", identifier=issue, title=f"Title of {issue}", state="Todo", state_type="started")
    return Task(**{"issue": card} | fields)


def snapshot(**fields):
    defaults = dict.fromkeys(Snapshot.__struct_fields__) | {
        "at": 100_000,
        "tracker": "local",
        "agent_kind": "codex",
        "max_concurrent_agents": 10,
        "log_file": "/log",
        "stopping": False,
        "paused": False,
        "has_delivery": False,
        "poll": PollStatus(False, 0, 0, None, None, None),
        **dict.fromkeys(["running", "reserving", "retrying", "waiting", "recent_events"], ()),
        **dict.fromkeys(["active_states", "terminal_states", "parked", "approvals", "holds", "workers", "tasks"], ()),
        "usage": Usage(),
        "seconds_running": 0.0,
        "hydrated_at": 0,
        "transactions_applied": 0,
        "protection": ("off", ""),
    }
    return Snapshot(**defaults | fields)


def write_ledger(path, runs):
    schema.prepare(path)
    with closing(schema.open_for_writing(path)) as db:
        db.execute("BEGIN")
        for run in runs:
            usage = run.progress.usage
            row = (
                *(int(run.id[4:]), run.id, run.issue_id, run.issue_identifier, run.agent_kind, run.ending.outcome),
                *(run.retry_attempt, run.started_at, run.ending.at, *msgspec.structs.astuple(usage)),
                msgspec.json.encode(run).decode(),
            )
            db.execute(f"INSERT INTO runs VALUES ({', '.join('?' * len(row))})", row)
        db.execute("COMMIT")
    return path


def landed_task(run, at, rounds=0, **fields):
    """The finished task of that run's issue, whose work its agent landed at `at`."""
    names = {"id": run.issue_id, "identifier": run.issue_identifier, "title": run.issue_title}
    defaults = {
        "issue": Issue(**names, state="Done", state_type="completed"),
        "phase": "landed",
        "since": at,
        "rounds": rounds,
        "slots": {run.slot_index: Slot(agent_kind=run.agent_kind)},
        "landed": Landed(slot=run.slot_index, commit=hashlib.sha1(run.id.encode()).hexdigest(), branch="main"),
    }
    return Task(**defaults | fields)


def write_landings(path, landed):
    """Tasks from `landed_task`, oldest first, after `write_ledger`. Each landing counts its issue's runs until then."""
    with closing(schema.open_for_writing(path)) as db:
        db.execute("BEGIN")
        for task in landed:
            tasks.save(db, task)
            landings.record(db, task)
        db.execute("COMMIT")
    return path
