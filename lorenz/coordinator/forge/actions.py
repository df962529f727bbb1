"""Which requests to the forge a task needs now. That follows from the state alone."""

from typing import Literal

from lorenz.coordinator.delivery import readiness, stacks
from lorenz.coordinator.state import State
from lorenz.model.task import Task
from lorenz.model.task_status import pull_obstacle

# reply: post a comment. finish: clean up after the merge. propose: push, and open a pull request if there is none.
# catch up: take in the base. The merge is not among them, since the merge queue decides on it.
ForgeAction = Literal["reply", "finish", "propose", "catch up"]


def actions_due(state: State, task: Task) -> list[ForgeAction]:
    pull, issue_id = task.pull, task.issue.id
    is_on_another_forge = pull and not state.pull_of(task)
    if task.landed or is_on_another_forge:
        return []
    if pull and pull.state == "merged":
        is_in_use = task.attached or state.runs_of(issue_id) or state.is_wrapping_up(issue_id)
        return [] if is_in_use else ["finish"]
    actions: list[ForgeAction] = ["reply"] if pull and pull.is_open and pull.replies else []
    is_behind = pull is not None and pull.is_behind
    if _needs_proposing(state, task):
        actions.append("propose")
    elif is_behind and is_ready(state, task) and not _is_catching_up(state):
        actions.append("catch up")
    return actions


def is_ready(state: State, task: Task) -> bool:
    """Whether its pull request can merge as far as Lorenz knows, except that it may be behind its base."""
    pull, chosen = state.pull_of(task), task.chosen
    if pull is None or chosen is None or task.attached:
        return False
    if task.phase != "landing" or not readiness.approved(state, task):
        return False
    stands_alone = pull.own_base and not chosen.stacked_on and not stacks.open_blockers(state, task.issue)
    return bool(stands_alone and task.may_pass_checks and not pull.is_queued and not pull_obstacle(task))


def unpushed_blockers(state: State, task: Task) -> list[Task]:
    """The blockers that must be pushed first, since this task's push would publish their code too."""
    return [blocker for blocker in _blockers_with_code(state, task) if not blocker.is_pushed]


def branch_to_stack_on(state: State, task: Task) -> str | None:
    blockers = _blockers_with_code(state, task)
    return blockers[-1].pull.branch if blockers and blockers[-1].pull else None


def _blockers_with_code(state: State, task: Task) -> list[Task]:
    blockers = (state.durable.tasks[change.owner.issue_id] for change in stacks.stack_of(state, task.issue))
    return [blocker for blocker in blockers if blocker.chosen and not blocker.chosen.is_empty]


def _needs_proposing(state: State, task: Task) -> bool:
    if task.phase not in readiness.HANDED_IN or task.attached or state.runs_of(task.issue.id):
        return False
    pull, submission = task.pull, readiness.for_forge(state, task)
    if submission is None or readiness.may_have_landed(state, task):
        return False
    is_pushed = pull and pull.was_pushed(submission.commit) and not pull.incoming
    if pull and is_pushed and pull.stacked_on == branch_to_stack_on(state, task):
        return False
    is_restacked = submission.stacked_on == stacks.commits_of(stacks.stack_of(state, task.issue))
    return is_restacked and not unpushed_blockers(state, task)


def _is_catching_up(state: State) -> bool:
    """Whether a pull request is taking in the base. One does at a time, since its merge puts the rest behind."""

    def is_on_its_way(task: Task) -> bool:
        pull, chosen = task.pull, task.chosen
        if pull is None or chosen is None:
            return False
        if pull.caught_up != chosen.commit or task.phase not in ("checking", "landing"):
            return False
        is_behind_again = pull.is_at(chosen.commit) and pull.is_behind
        return not (task.obstacle or pull_obstacle(task) or is_behind_again)

    return any(map(is_on_its_way, state.durable.tasks.values()))
