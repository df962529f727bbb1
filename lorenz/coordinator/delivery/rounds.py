"""Sending submitted work back to the conversation that wrote it."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from lorenz.coordinator.draft import Draft
from lorenz.coordinator.records.runs import Run
from lorenz.coordinator.runs.orders import stop_reviewers
from lorenz.coordinator.tasks import conversation, lifecycle, messages, parking, phases
from lorenz.model.issue import Comment
from lorenz.model.runs import Ending
from lorenz.model.task import Submission, Task
from lorenz.model.task_status import file_list

KEPT_OUTPUT = 400  # Characters of a check's output that the cause keeps. The agent gets all of it.
AGAIN = "Then call lorenz_submit again. If you cannot go on, call lorenz_ask."


def for_conflict(draft: Draft, task: Task, submission: Submission, branch: str, files: Sequence[str]) -> None:
    text = f"Your work could not land: it {about_conflict(branch, files)} {AGAIN}"
    begin(draft, task, submission, f"it conflicts with {branch} in {file_list(files)}", text)


def about_conflict(branch: str, files: Sequence[str]) -> str:
    return (
        f"conflicts with {branch}, which has moved on, in these files:\n{_lines(files)}\n"
        f"Run `git merge origin/{branch}`, and resolve the conflicts so that both changes still work."
    )


def for_push(draft: Draft, task: Task, submission: Submission) -> None:
    text = (
        "A person has pushed to your pull request. The note above says that the workspace has their version, or what "
        f"you must run to get it. Keep their commits as they are, and check that both changes still work. {AGAIN}"
    )
    begin(draft, task, submission, "a person has pushed to its pull request", text)


def for_leak(draft: Draft, task: Task, submission: Submission, where: str) -> None:
    text = (
        f"Your work was not pushed, since it holds one of the user's secrets: {where}. Rewrite your commits so that "
        f"none of them has it, since a commit that takes it out leaves it in the history. {AGAIN}"
    )
    begin(draft, task, submission, f"it holds a secret, and was not pushed: {where}", text)


def for_keyword(draft: Draft, task: Task, submission: Submission, where: str) -> None:
    text = (
        f"Your work was not pushed, since the forge would close another issue for these words: {where}. Reword your "
        f'commit messages so that no word such as "fixes" or "closes" stands right before such a reference. {AGAIN}'
    )
    begin(draft, task, submission, f"a commit message would close another issue: {where}", text)


def for_restack(draft: Draft, task: Task, submission: Submission, files: Sequence[str]) -> None:
    text = (
        f"The work that yours builds on has changed, and now conflicts with it in these files:\n{_lines(files)}\n"
        f"Merge it as the note above says, and resolve the conflicts. {AGAIN}"
    )
    begin(draft, task, submission, f"it conflicts with its blockers' work, or the base, in {file_list(files)}", text)


def for_check(draft: Draft, task: Task, submission: Submission, branch: str, failure: str) -> None:
    text = (
        f"Your work could not land: merged onto {branch} in a fresh checkout, it fails the check that {branch} alone "
        f"passes. Run `git merge origin/{branch}` to see the same. If it passes here, it may depend on a file that git "
        f"ignores, or on something that you installed by hand. Mend it. {AGAIN}\n\n{failure}"
    )
    begin(draft, task, submission, f"it fails the check once merged onto {branch}: {end_of(failure)}", text)


def for_verdict(draft: Draft, task: Task, submission: Submission, notes: str) -> None:
    text = f"A reviewer asks for changes before your work lands. Make them. {AGAIN}\n\n{notes}"
    begin(draft, task, submission, f"the reviewer asks for changes: {notes[:KEPT_OUTPUT]}", text)


def rework(draft: Draft, task: Task, comment: Comment, slot: int | None) -> None:
    """A person sends the work back. With no `slot`, it goes to the chosen slot, or else to all."""
    issue, slot = task.issue, task.choice if slot is None else slot
    lifecycle.withdraw_approvals(draft, issue.id)
    lifecycle.lapse_forge_approvals(draft, issue.id)
    choice = task.choice if slot == task.choice else None
    draft.change_task(issue.id, spend=replace(task.spend, rounds=0), choice=choice)
    messages.post(draft, issue.id, comment, slot, is_rework=True)
    if task.handed_back or not draft.state.workflow.tracker.is_active(issue.state):
        _return(draft, task, tuple(range(task.size)) if slot is None else (slot,))
    cause = f"it was sent back by {comment.author}"
    if task.phase == "parked":
        parking.unpark(draft, issue.id, cause)
    phases.settle(draft, issue.id, cause)


def on_run_ended(draft: Draft, run: Run, ending: Ending) -> None:
    """Park the issue if its round changed nothing, since another round would end the same way."""
    slot = draft.durable.tasks[run.issue.id].slot(run.slot)
    has_submitted = slot.submission is not None and slot.submission.run_number == run.number
    has_finished_its_work = has_submitted or ending.outcome == "success"
    if not (slot.returned and has_finished_its_work):
        return
    if has_submitted:
        is_unchanged = slot.submission is not None and slot.submission.commit == slot.returned
        pull = draft.durable.tasks[run.issue.id].pull
        has_replied = bool(pull and pull.unanswered and slot.submission and slot.submission.summary)
        is_unchanged &= not has_replied  # A reviewer's question needs no commit.
    else:
        is_unchanged = slot.work is not None and slot.work.head == slot.returned and not slot.work.has_uncommitted
    if has_submitted or is_unchanged:
        draft.change_slot(run.issue.id, run.slot, returned=None)
    if is_unchanged and not draft.state.workflow.tracker.is_terminal(run.issue.state):
        cause = draft.durable.tasks[run.issue.id].last_round
        parking.park(draft, run.issue.id, f"its agent made no new commit and asked nothing, after {cause}")


def end_of(output: str) -> str:
    """The end of a check's output, on one line, without the lines of dashes that test runners draw."""
    text = " ".join(re.sub(r"([=!^_-])\1{4,}", "", output).split())
    return text if len(text) <= KEPT_OUTPUT else f"…{text[-KEPT_OUTPUT:]}"


def begin(draft: Draft, task: Task, submission: Submission, cause: str, text: str) -> None:
    """Start a round: `text` goes to the agent, and `cause` to people. Past `max_rounds` the issue is parked."""
    issue, delivery, cause = task.issue, draft.state.workflow.delivery, draft.redact(cause)
    messages.post(draft, issue.id, Comment(draft.now, conversation.LORENZ, text), submission.slot, is_rework=True)
    lifecycle.withdraw_approvals(draft, issue.id)
    draft.change_slot(issue.id, submission.slot, returned=submission.commit)
    _return(draft, task, (submission.slot,))
    spent = task.spend.rounds
    draft.change_task(issue.id, spend=replace(task.spend, rounds=spent + 1), last_round=cause)
    if delivery and spent >= delivery.max_rounds:
        parking.park(draft, issue.id, f"{cause} (after {spent} rounds, which is delivery.max_rounds)")
    else:
        draft.log("work_returned", f"{issue.identifier} {cause}", issue.id)
        phases.settle(draft, issue.id, f"it goes back to its agent, since {cause}")


def _return(draft: Draft, task: Task, slots: tuple[int, ...]) -> None:
    """Mark these slots to work again. After its next read, the issue is moved to an active state."""
    issue_id = task.issue.id
    draft.change_task(issue_id, returning=tuple(sorted({*task.returning, *slots})), rounds=task.rounds + 1)
    stop_reviewers(draft, issue_id, "the work was sent back")
    draft.confirm(issue_id)


def _lines(files: Sequence[str]) -> str:
    return "".join(f"- {name}\n" for name in files[:200])
