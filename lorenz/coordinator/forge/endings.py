"""A pull request that is no longer open. People merge and close them too, whatever the task is doing."""

from lorenz.coordinator.draft import Draft
from lorenz.coordinator.runs.orders import stop
from lorenz.coordinator.tasks import parking, phases
from lorenz.model.forge_requests import PullReading
from lorenz.model.messages import Stop
from lorenz.model.task import Submission, Task

CLOSED = "on the forge, and has not landed"  # The last words of the cause with which such an issue is parked.


def advance(draft: Draft) -> None:
    state = draft.state
    has_new_address = state.workflow.forge and state.forge.is_readable
    lands_here = state.workflow.delivery is not None and state.workflow.forge is None
    for task in [task for task in draft.durable.tasks.values() if task.pull and task.is_open and not task.landed]:
        if not (pull := state.pull_of(task)):
            if has_new_address or lands_here:
                _drop(draft, task, "the workflow no longer names the forge of its pull request")
        elif not _has_commit(task.slot(pull.slot).submission):
            _drop(draft, task, "its latest work was done with no repository, so its pull request lacks that")
        elif pull.state == "merged":
            _stop_work(draft, task, f"{pull.name} has been merged")


def _has_commit(submission: Submission | None) -> bool:
    return bool(submission and submission.commit)


def _drop(draft: Draft, task: Task, cause: str) -> None:
    draft.change_task(task.issue.id, pull=None)
    draft.log("pull_dropped", f"{task.issue.identifier} {cause}", task.issue.id)
    phases.settle(draft, task.issue.id, cause)


def _stop_work(draft: Draft, task: Task, cause: str) -> None:
    issue_id, runs = task.issue.id, draft.state.runs_of(task.issue.id)
    draft.change_task(issue_id, returning=())
    for run in runs:
        stop(draft, run, Stop(cause))
    if not (runs or draft.state.is_wrapping_up(issue_id)):
        phases.enter(draft, issue_id, "landing", cause)


def on_closed(draft: Draft, task: Task, reading: PullReading) -> None:
    pull = task.pull
    assert pull
    what = "is no longer"
    if seen := reading.pull:
        what = "was closed" if seen.state == "closed" else f"was merged into its blocker's branch {seen.base}"
    for run in draft.state.runs_of(task.issue.id):
        stop(draft, run, Stop(f"{pull.name} was closed"))
    parking.park(draft, task.issue.id, f"{pull.name} {what} {CLOSED}")


def park_if_push_is_missing(draft: Draft, task: Task, wait: int) -> None:
    """Park the issue if the forge has not shown a push within `wait`, as after a rename of the branch."""
    pull = task.pull
    if pull is None or task.chosen is None or task.phase not in ("checking", "landing"):
        return
    is_push_missing = pull.pushed == task.chosen.commit and pull.head != pull.pushed and not pull.incoming
    if is_push_missing and draft.now - pull.checks_since >= wait:
        cause = f"{pull.name} does not show what was pushed to {pull.branch}, as when that has been renamed"
        parking.park(draft, task.issue.id, f"{cause}. Close it, and a retry opens another")


def on_reopened(draft: Draft, task: Task) -> None:
    if task.pull and task.phase == "parked" and task.cause.endswith(CLOSED):
        parking.unpark(draft, task.issue.id, f"{task.pull.name} was reopened")


def must_read_first(draft: Draft, task: Task) -> bool:
    """Whether to poll the forge before closing a finished issue. A merge there may be what finished it."""
    state, pull = draft.state, draft.state.pull_of(task)
    if not (pull and pull.is_open):
        return False
    if task.issue.id not in state.closing_pulls:
        state.closing_pulls[task.issue.id] = draft.now
        draft.poll_forge_soon()
    finished_at = state.closing_pulls[task.issue.id]
    has_read_since, has_clock_gone_back = state.forge.read_from > finished_at, draft.now < finished_at
    if not (has_read_since or has_clock_gone_back):
        return True
    del state.closing_pulls[task.issue.id]
    return False
