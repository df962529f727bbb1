"""Which lane of the dashboard and of the terminal view each open task is in."""

from typing import Literal

from lorenz.model.snapshot import Snapshot
from lorenz.model.task_status import TaskStatus

Lane = Literal["attention", "landing", "running", "retrying", "waiting"]  # In the order in which they are shown.


def lanes_of(snapshot: Snapshot) -> dict[str, Lane]:
    """By issue id."""
    backing_off = {retry.issue.id for retry in snapshot.retrying} - {each.issue.id for each in snapshot.reserving}
    return {task.issue.id: _lane_of(task, task.issue.id in backing_off) for task in snapshot.tasks}


def _lane_of(task: TaskStatus, is_backing_off: bool) -> Lane:
    if task.needs_you:
        return "attention"
    if task.phase == "landing":
        return "landing"
    if task.phase in ("working", "checking"):
        return "running"
    return "retrying" if is_backing_off else "waiting"
