"""Permission requests that wait for a person. The Session holds them, so they outlast the daemon."""

from lorenz.coordinator.draft import Draft
from lorenz.coordinator.records.runs import Run
from lorenz.coordinator.runs.orders import send_orders
from lorenz.coordinator.state import State
from lorenz.coordinator.tasks import announcements
from lorenz.model.issue import Comment, Issue
from lorenz.model.messages import Report
from lorenz.model.runs import Approval

BRIEF_CHARACTERS = 200
CLOCK_SLACK_MS = 2000  # Some trackers give whole seconds.


def whole(approval: Approval) -> str:
    """The request in full. The rule comes first, so that a command cannot end in text that looks like a rule."""
    return f"{_heading(approval)}: {approval.command or approval.title}"


def describe(approval: Approval, see: str = "lorenz why") -> str:
    """For a line of summary. `see` is the command that shows what is cut."""
    asked = approval.command or approval.title
    if (hidden := len(asked) - BRIEF_CHARACTERS) <= 0:
        return whole(approval)
    return f"{_heading(approval)}: {asked[:BRIEF_CHARACTERS]}… [{hidden:,} more characters; see `{see}`]"


def open_for(state: State, run: Run) -> list[Approval]:
    session = state.sessions.get(run.id)
    return [each for each in session.report.approvals if each.id not in run.answers] if session else []


def announce(draft: Draft, run: Run, report: Report) -> None:
    issue, waiting = run.issue, tuple(each.id for each in report.approvals)
    for approval in (each for each in report.approvals if each.id not in run.announced):
        # No event quotes the command: the log's patterns would show `TOKEN=$(rm -rf ~)` as a harmless `[REDACTED]`.
        where = f"`lorenz why {issue.identifier}` shows it"
        draft.log("approval_waiting", f"{issue.identifier} {approval.id} {_heading(approval)}; {where}", issue.id)
        ways = _ways_to_answer(draft, issue, approval)
        announcements.comment(draft, issue, "The agent asks for permission:", whole(approval), ways)
        rule = draft.redactor().code(approval.rule)
        announcements.notify(draft, "approval_waiting", issue, whole(approval), request=approval.id, rule=rule)
    if waiting != run.announced:
        draft.change_run(
            run, announced=waiting, answers={key: run.answers[key] for key in run.answers if key in waiting}
        )


def decide(draft: Draft, issue: Issue, granted: bool, who: str, request: str | None = None) -> str | None:
    """Answer that request, or else the oldest. None if there is none."""
    for run, approval in _oldest_first(draft.state, issue):
        if request in (None, approval.id):
            return _answer(draft, run, approval, granted, who)
    return None


def decide_by_comment(draft: Draft, issue: Issue, granted: bool, comment: Comment) -> None:
    """Answer the oldest request, unless it is newer than the comment. One too long to show is not granted."""
    waiting = _oldest_first(draft.state, issue)
    if not waiting or waiting[0][1].asked_at > comment.at + CLOCK_SLACK_MS:
        draft.log("approval_ignored", f"{issue.identifier} {comment.author}: no request was waiting", issue.id)
        return
    run, approval = waiting[0]
    if granted and not _fits_a_comment(draft, approval):
        why = f"no comment can show all of {approval.id}"
        draft.log("approval_ignored", f"{issue.identifier} {comment.author}: {why}", issue.id)
        ways = _ways_to_answer(draft, issue, approval)
        announcements.comment(draft, issue, "This request still waits:", f"{approval.id} {_heading(approval)}", ways)
    else:
        _answer(draft, run, approval, granted, comment.author)


def _oldest_first(state: State, issue: Issue) -> list[tuple[Run, Approval]]:
    waiting = ((run, each) for run in state.runs_of(issue.id) for each in open_for(state, run))
    return sorted(waiting, key=lambda pair: pair[1].asked_at)


def _answer(draft: Draft, run: Run, approval: Approval, granted: bool, who: str) -> str:
    issue = run.issue
    draft.change_run(run, answers=run.answers | {approval.id: granted})
    send_orders(draft, run.id)
    kind = "approval_granted" if granted else "approval_denied"
    draft.log(kind, f"{issue.identifier} by {who}: {approval.id} {_heading(approval)}", issue.id)
    return (
        f"{'Approved' if granted else 'Denied'} for {run.id}: {describe(approval, f'lorenz logs {issue.identifier}')}"
    )


def _heading(approval: Approval) -> str:
    return f"{approval.kind} ({approval.rule})" if approval.rule else approval.kind


def _fits_a_comment(draft: Draft, approval: Approval) -> bool:
    """Whether a comment shows the request exactly. It would cut a long one, and alter three backticks."""
    quoted = draft.redactor().code(whole(approval))
    return len(quoted) <= announcements.MAX_QUOTED and "```" not in quoted


def _ways_to_answer(draft: Draft, issue: Issue, approval: Approval) -> str:
    command = f"`lorenz approve {issue.identifier} --request {approval.id}`"
    if _fits_a_comment(draft, approval):
        return f"Reply `!approve` or `!deny`, or run {command}."
    return (
        "A comment can't show this command whole, so no reply can approve it. "
        f"Read it in the dashboard or with {command}, or reply `!deny`."
    )
