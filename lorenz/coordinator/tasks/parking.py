"""A parked task waits for a person, who is told, because a limit was reached or it was cancelled."""

from lorenz.coordinator.dispatch import budgets
from lorenz.coordinator.draft import Draft
from lorenz.coordinator.runs.orders import stop
from lorenz.coordinator.tasks import announcements, lifecycle, phases
from lorenz.model.messages import Stop
from lorenz.model.task import IssueSpend, Task
from lorenz.model.text import both_ends


def park(draft: Draft, issue_id: str, reason: str) -> None:
    task = draft.durable.tasks[issue_id]
    if task.phase == "parked":
        return
    issue, reason = task.issue, draft.redact(reason)
    lifecycle.withdraw_approvals(draft, issue_id)
    phases.enter(draft, issue_id, "parked", reason)
    draft.log("issue_parked", f"{issue.identifier} {reason}", issue_id)
    way_out = f"Change its state, or run `lorenz retry {issue.identifier}`, to go on."
    quoted = both_ends(reason, announcements.MAX_QUOTED)
    announcements.comment(draft, issue, "Lorenz has parked this issue:", quoted, way_out)
    announcements.notify(draft, "issue_parked", issue, reason)


def unpark(draft: Draft, issue_id: str, cause: str, *, renews: bool = True) -> None:
    """`renews`: a person did it, so the issue gets a new allowance."""
    task = draft.change_task(issue_id, spend=IssueSpend()) if renews else draft.durable.tasks[issue_id]
    draft.log("issue_unparked", f"{task.issue.identifier} {cause}", issue_id)
    phases.enter(draft, issue_id, phases.phase_by_facts(draft.state, task), cause)
    draft.poll_soon()


def enforce_budget(draft: Draft, task: Task) -> None:
    """For an issue that was just read, and is still wanted."""
    state, runs = draft.state, draft.state.runs_of(task.issue.id)
    if any(run.is_handing_off for run in runs) or state.is_ready_to_move(task) or task.phase == "landing":
        return  # A hand-off or a landing costs no tokens, and may finish the issue.
    if reason := budgets.exhausted(state, task.issue):
        park(draft, task.issue.id, reason)
    if reason := budgets.overspent(state, task.issue):
        for run in runs:  # Each Session cuts its own turn short, once its orders have no allowance left.
            stop(draft, run, Stop(reason, after_turn=True, resume=True))
