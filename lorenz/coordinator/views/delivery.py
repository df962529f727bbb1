"""How far a task's review or landing has got, which only a running Coordinator knows."""

from msgspec.structs import replace

from lorenz.coordinator.delivery import readiness, stacks
from lorenz.coordinator.dispatch.gates import reviewer_refusal
from lorenz.coordinator.dispatch.occupancy import Occupancy
from lorenz.coordinator.forge import actions
from lorenz.coordinator.records.delivery import Batch
from lorenz.coordinator.state import State
from lorenz.model.task import Task
from lorenz.model.task_status import QueueStage, TaskStatus, pull_obstacle


def with_progress(state: State, task: Task, status: TaskStatus, now: int) -> TaskStatus:
    delivery, batch = state.workflow.delivery, state.durable.batch
    if task.missing or delivery is None:
        return status
    status = replace(status, builds_on=tuple(each.id for each in stacks.open_blockers(state, task.issue) if each.id))
    unpushed = actions.unpushed_blockers(state, task) if readiness.awaits_forge(state, task) else []
    if unpushed and not task.obstacle:
        return replace(status, detail=f"it goes to the forge after {unpushed[0].issue.identifier}, on which it builds")
    if task.phase == "checking" and not readiness.to_review(state, task):
        return status if task.pull or task.obstacle else replace(status, detail="it is on its way to the forge")
    if task.phase == "checking":
        refusal = reviewer_refusal(task.issue, Occupancy(state, now))
        return replace(status, detail=f"it waits for a reviewer: {refusal.detail}") if refusal else status
    if task.phase == "review" and delivery.approval == "checks" and (why := readiness.needs_a_person(state, task)):
        caution = f"It does not land by itself, since {why}"
        return replace(status, detail=f"{status.detail}. {caution}", cautions=(*status.cautions, caution))
    if task.phase != "landing" or task.landed:
        return status
    cannot_publish = task.obstacle and batch and batch.stage == "publishing"
    if batch and task.issue.id in batch.members and not cannot_publish:
        stage: QueueStage = "checking" if batch.stage in ("checking", "checking base") else "merging"
        return replace(status, detail=_stage(state, batch), queue_stage=stage, needs_you=False, obstacle=None, fix=None)
    if not task.obstacle and (stuck := _stuck_blocker(state, task)):
        obstacle = f"it is approved, and waits for {stuck} to land first"
        return replace(status, detail=obstacle, obstacle=obstacle)
    return status


def _stage(state: State, batch: Batch) -> str:
    others, branch = len(batch.members) - 1, batch.merge.branch
    company = f" with {others} other{'s' * (others > 1)}" if others else ""
    search = ", to find the change that fails" if state.queue.suspects else ""
    return {
        "checking": f"it is being checked on {branch}{company}{search}",
        "checking base": f"it failed the check, and {branch} is being checked by itself",
        "passed": "it has passed, and its issue is being read once more",
        "publishing": f"the forge is merging it into {branch}" if batch.is_pull else f"it is being put on {branch}",
    }[batch.stage]


def _is_on_its_way(state: State, task: Task) -> bool:
    has_no_obstacle = not task.obstacle and not pull_obstacle(task) and task.phase != "parked"
    is_ahead = readiness.may_have_landed(state, task) or readiness.awaits_forge(state, task)
    return has_no_obstacle and (is_ahead or readiness.approved(state, task) is not None)


def _stuck_blocker(state: State, task: Task) -> str | None:
    """The name of a blocker, at any depth, that will not land unless a person acts."""
    seen, to_visit = {task.issue.id}, stacks.open_blockers(state, task.issue)
    for blocker in to_visit:  # It grows as it is read.
        other = state.durable.tasks.get(blocker.id or "")
        if other and not other.is_open:
            continue  # The next read shows that.
        if other is None and state.is_looking_up:
            continue
        if other is None or other is task or not _is_on_its_way(state, other):
            return stacks.name_of(blocker)
        if other.issue.id not in seen:
            seen.add(other.issue.id)
            to_visit += stacks.open_blockers(state, other.issue)
    return None
