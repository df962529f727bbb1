"""Permission requests that wait for a person. The Session holds them, so they outlast the daemon."""

from lorenz.coordinator.draft import Draft
from lorenz.coordinator.runs.orders import send_orders
from lorenz.coordinator.state import Run, State
from lorenz.coordinator.tasks import announcements
from lorenz.model.issue import Issue
from lorenz.model.messages import Report
from lorenz.model.runs import Approval


def describe(approval: Approval) -> str:
    return f"{approval.kind}: {approval.command or approval.title}"


def open_for(state: State, run: Run) -> list[Approval]:
    session = state.sessions.get(run.id)
    return [each for each in session.report.approvals if each.id not in run.answers] if session else []


def announce(draft: Draft, run: Run, report: Report) -> None:
    issue, waiting = run.issue, tuple(each.id for each in report.approvals)
    for approval in (each for each in report.approvals if each.id not in run.announced):
        draft.log("approval_waiting", f"{issue.identifier} {describe(approval)}", issue.id)
        ways = f"Reply `!approve` or `!deny`, or run `lorenz approve {issue.identifier}`."
        announcements.comment(draft, issue, "The agent asks for permission:", describe(approval), ways)
        announcements.notify(draft, "approval_waiting", issue, describe(approval), request=approval.id)
    if waiting != run.announced:
        draft.change_run(
            run, announced=waiting, answers={key: run.answers[key] for key in run.answers if key in waiting}
        )


def decide(
    draft: Draft, issue: Issue, granted: bool, who: str, request: str | None = None, not_after: int | None = None
) -> str | None:
    """Answer that request, or else the oldest. None if there is none."""
    waiting = [
        (run, each)
        for run in draft.state.runs_of(issue.id)
        for each in open_for(draft.state, run)
        if request in (None, each.id) and each.asked_at <= (not_after or each.asked_at)
    ]
    if not waiting:
        return None
    run, approval = min(waiting, key=lambda pair: pair[1].asked_at)
    draft.change_run(run, answers=run.answers | {approval.id: granted})
    send_orders(draft, run.id)
    kind = "approval_granted" if granted else "approval_denied"
    draft.log(kind, f"{issue.identifier} by {who}: {describe(approval)}", issue.id)
    return f"{'Approved' if granted else 'Denied'} for {run.id}: {describe(approval)}"
