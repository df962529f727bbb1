"""The list of tasks, with those that need a person first."""

import sqlite3
from itertools import chain
from operator import itemgetter

import msgspec

from lorenz.ledger import tasks
from lorenz.model.json_values import Json
from lorenz.model.snapshot import Snapshot
from lorenz.model.task import FINISHED
from lorenz.model.task_status import SlotStatus, TaskStatus, status_of
from lorenz.model.time import DAY_MS, iso_or_none
from lorenz.web.views.pulls import pull_view
from lorenz.web.views.withholding import without_private_text

FINISHED_SHOWN_MS = 7 * DAY_MS
MAY_LAND = ("checking", "review", "parked")  # A person need wait neither for a reviewer nor for more rounds.
NO_SLOT = SlotStatus(0, None, None)

_encode = msgspec.json.Encoder().encode


def tasks_json(
    db: sqlite3.Connection, snapshot: Snapshot | None, has_delivery: bool, now: int, is_public: bool = False
) -> bytes:
    """With no snapshot, the open tasks are the ledger's too. `is_public`: for a caller without the control token.

    Each task is encoded as soon as it is read. To hold thousands of them as objects would double the time.
    """
    open_ones = snapshot.tasks if snapshot else (status_of(task, has_delivery) for task in tasks.open_tasks(db))
    finished = (status_of(task, has_delivery) for task in tasks.finished_since(db, now - FINISHED_SHOWN_MS))
    rows: dict[str, tuple[tuple[int, int], msgspec.Raw]] = {}
    for status in chain(open_ones, finished):
        if status.issue.id not in rows:  # It may have finished since the snapshot.
            view = task_view(status, has_delivery)
            text = _encode(without_private_text(view) if is_public else view)
            rows[status.issue.id] = _order(status), msgspec.Raw(text)
    issues = [text for _, text in sorted(rows.values(), key=itemgetter(0))]
    return _encode({"issues": issues, "forge_error": snapshot.forge_error if snapshot else None})


def task_view(status: TaskStatus, has_delivery: bool) -> Json:
    issue, landed = status.issue, status.landed
    slots = [_slot(slot, status, has_delivery) for slot in status.slots]
    # An ensemble has no single branch until a slot is chosen.
    chosen = slots if len(slots) == 1 else [each for each in slots if each["slot"] == status.choice]
    view = {
        "id": issue.id,
        "identifier": issue.identifier,
        "title": issue.title,
        "state": issue.state,
        "url": issue.url,
        "phase": status.phase,
        "needs_you": status.needs_you,
        "detail": status.detail,
        "fix": status.fix,
        "since": iso_or_none(status.since or None),
        **(chosen[0] if chosen else _slot(NO_SLOT, status, has_delivery)),
        "slots": slots,
        "choice": status.choice,
        "rounds": status.rounds,
        "obstacle": status.obstacle,
        "cautions": status.cautions,
        "queue_stage": status.queue_stage,
        "pull_request": pull_view(status),
        "builds_on": status.builds_on,
        "undelivered_messages": len(status.undelivered),
        "landed": landed and {"commit": landed.commit, "branch": landed.branch},
        "total_tokens": status.usage.total_tokens,
        "cost_usd": status.usage.cost_usd,
    }
    del view["slot"]
    return view


def _slot(slot: SlotStatus, task: TaskStatus, has_delivery: bool) -> Json:
    has_landed = task.landed and task.landed.slot == slot.slot
    work = slot.work if slot.work and (slot.work.branch or has_landed) else None
    submission = slot.submission
    verdict, conflicts = (submission.verdict, submission.conflicts) if submission else (None, None)
    return {
        "slot": slot.slot,
        "branch": work and work.branch,
        "commit": work and work.commit,
        "repository": work and work.repository,
        "change": work and {"files": work.files, "added": work.added, "removed": work.removed},
        "submitted_commit": submission and submission.commit,
        "has_moved_on": slot.has_moved_on,
        "verified": submission and submission.verified,
        "offered": submission and submission.is_offered,
        "summary": submission and (submission.summary or None),
        "merges_cleanly": None if conflicts is None else not conflicts,
        "conflicts": conflicts or (),
        "clashes": submission.clashes if submission else (),
        "stacked_on": submission.stacked_on if submission else (),
        "verdict": verdict and verdict.verdict,
        "notes": verdict and verdict.notes,
        "reviewer": verdict and verdict.agent,
        "approved_by": submission and submission.approval and submission.approval.by,
        "can_land": has_delivery and task.phase in MAY_LAND and bool(submission and submission.commit),
        "agent": slot.agent_kind or None,
        "question": slot.question,
    }


def _order(status: TaskStatus) -> tuple[int, int]:
    """Whoever has waited longest comes first, and of the finished, the latest."""
    if status.phase in FINISHED:
        return 3, -(status.since or 0)
    if status.needs_you:
        return 0, status.since or 0
    return 2 if status.phase == "queued" else 1, 0
