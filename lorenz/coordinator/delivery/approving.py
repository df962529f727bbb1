"""A person approves a submission for landing, with `lorenz land` or a comment."""

import msgspec
from msgspec.structs import replace

from lorenz.coordinator.delivery import readiness, stacks
from lorenz.coordinator.draft import Draft
from lorenz.coordinator.forge import retries
from lorenz.coordinator.records.delivery import QueueState
from lorenz.coordinator.runs.approvals import CLOCK_SLACK_MS
from lorenz.coordinator.runs.orders import stop_reviewers
from lorenz.coordinator.state import State
from lorenz.coordinator.tasks import announcements, commands, conversation, lifecycle, parking, phases
from lorenz.model.issue import Comment
from lorenz.model.operator import Land, LandAnswer, LandChoice, LandResult
from lorenz.model.pull import ChecksVerdict
from lorenz.model.task import LandingApproval, Submission, Task

NO_DELIVERY = "The workflow has no `delivery`, so Lorenz lands nothing. Add `delivery: {approval: person}` to it."
OVERTAKEN = "other work has been submitted since that comment. Read that, and reply `!land` again."


def on_land(draft: Draft, request: Land) -> None:
    state = draft.state
    if remembered := draft.durable.commands.get(request.id):
        draft.reply(msgspec.json.decode(remembered[1], type=LandAnswer))
    elif state.workflow.delivery is None or state.storage_error:
        draft.reply(LandAnswer((), state.storage_error or NO_DELIVERY))
    else:
        answer = LandAnswer(land(draft, request, may_waive=request.issue_ids is not None))
        commands.remember(draft, request.id, msgspec.json.encode(answer).decode())
        draft.reply(answer)


def on_comment(draft: Draft, task: Task, comment: Comment, slot: int | None) -> None:
    if refusal := by_comment(draft, task, comment, slot):
        draft.log("landing_refused", f"{task.issue.identifier} {comment.author}: {refusal}", task.issue.id)
        announcements.post(draft, task.issue, f"Lorenz did not land this: {refusal}")


def by_comment(draft: Draft, task: Task, comment: Comment, slot: int | None) -> str:
    """Approve for a `!land` comment, or return why not. It cannot approve work that was submitted after it."""
    if any(each.at > comment.at + CLOCK_SLACK_MS for each in readiness.submissions(task)):
        return OVERTAKEN
    if task.phase != "parked" and task.handed_back and not readiness.is_in_submitted_state(task):
        name = task.issue.identifier
        return f"the issue has been moved to {task.issue.state}, perhaps since that comment. Run `lorenz land {name}`."
    (result,) = land(draft, Land(id="", issue_ids=(task.issue.id,), choice=LandChoice(slot), author=comment.author))
    return "" if result.ok else result.message


def land(draft: Draft, request: Land, may_waive: bool = False) -> tuple[LandResult, ...]:
    """Approve the named issues, or all that wait.

    `may_waive` lets that pass over stuck checks. It is for a request that names its issues, whose sender has seen their
    status. A comment may have been written before the checks got stuck.
    """
    state, tasks = draft.state, draft.durable.tasks
    if request.issue_ids is None:
        named = [task for task in tasks.values() if _waits_to_land(state, task)]
        named.sort(key=lambda task: task.since)
    else:
        named = [tasks[issue_id] for issue_id in dict.fromkeys(request.issue_ids) if issue_id in tasks]
    has_landed = {task.issue.id for task in named if readiness.may_have_landed(state, task)}
    found = {task.issue.id: _to_approve(state, task, request) for task in named if task.issue.id not in has_landed}
    refusals = {key: refusal for key, refusal in found.items() if isinstance(refusal, str)}
    queued = {task.issue.id for task in tasks.values() if task.phase == "landing" and not task.landed}
    wanted = queued | found.keys() - refusals.keys()
    ordered = {
        task.issue.id
        for task in stacks.in_landing_order(state, [_with_open_blockers(state, tasks[key]) for key in sorted(wanted)])
    }
    results = []
    for task in named:
        issue, submission = task.issue, found.get(task.issue.id)
        if isinstance(submission, Submission) and issue.id not in ordered:
            submission = _blocked(state, _with_open_blockers(state, task), ordered)
        if isinstance(submission, Submission):
            _approve(draft, task, submission, request.author, may_waive)
            message = f"Commit {(submission.commit or '')[:8]} is approved."
        else:
            message = submission or ("It has landed already." if task.landed else "It is landing.")
        results.append(LandResult(issue.id, issue.identifier, not isinstance(submission, str), draft.redact(message)))
    unknown = [key for key in request.issue_ids or () if key not in tasks]
    # Whatever held the queue is tried again at once.
    state.queue = QueueState(suspects=state.queue.suspects, passed=state.queue.passed)
    return (*results, *(LandResult(key, key, False, "No agent has worked on it.") for key in unknown))


def _with_open_blockers(state: State, task: Task) -> Task:
    """A closed task's blockers may be out of date, so only the open ones count. It is read again before it lands."""
    if task.is_open:
        return task
    tracked = {each.issue.id for each in state.open_tasks()}
    blockers = tuple(each for each in task.issue.blockers if each.id in tracked)
    return replace(task, issue=replace(task.issue, blockers=blockers))


def _waits_to_land(state: State, task: Task) -> bool:
    """Work that changed nothing, or was handed back for another reason, lands only by name."""
    if task.phase == "landing":
        return True
    return task.phase == "review" and any(readiness.has_work(state, task, each) for each in readiness.offered(task))


def _to_approve(state: State, task: Task, request: Land) -> Submission | str:
    """The submission that the request means, or the reason why there is none."""
    name, choice = task.issue.identifier, request.own_choices.get(task.issue.id, request.choice)
    authors = [run for run in state.runs_of(task.issue.id) if run.role == "author"]
    if task.missing:
        return "The tracker no longer lists it."
    if task.attached:
        return "A person is working on it with `lorenz attach`."
    is_handed_off = task.handed_back and not task.returning
    awaits_agent = task.phase in ("queued", "asking") and not is_handed_off
    is_being_written = authors and not task.handed_back
    if awaits_agent or is_being_written:
        return f"Its agent has not handed it off. `lorenz why {name}` says where it stands."
    slots = {index: _latest(task, index) for index in range(task.size)}
    submitted = {index: each for index, each in slots.items() if each}
    default_index = 0 if task.size == 1 else task.choice
    index = default_index if choice.slot is None else choice.slot
    if not submitted:
        return f"No commit has been submitted. `lorenz rework {name} TEXT` has its agent go on."
    if index is None:
        return (
            f"It is an ensemble, so name the slot to land: `lorenz land {name} --slot N`, with N {_one_of(submitted)}."
        )
    if (submission := submitted.get(index)) is None:
        return f"Slot {index} has submitted nothing. Name {_one_of(submitted)}."
    latest = (submission.commit or "")[:8]
    if choice.commit and not submission.is_named_by(choice.commit):
        return f"Its submission is now {latest}, and not {choice.commit[:8]}. Read `lorenz diff {name}` again."
    if not choice.commit and task.slot(index).has_moved_on:
        return (
            f"Its agent has changed the work since it submitted {latest}, and `lorenz diff {name}` shows that. "
            f"`lorenz land {name} --commit {latest}` lands it as it was submitted."
        )
    return submission


def _latest(task: Task, index: int) -> Submission | None:
    """The slot's submission. A kept branch with no hand-off counts as one, since a person is asking for it."""
    slot = task.slot(index)
    if slot.submission and slot.submission.commit:
        return slot.submission
    if slot.work and slot.work.branch and slot.work.commit:
        return Submission(slot=index, commit=slot.work.commit, verified=False, state=task.issue.state)
    return None


def _one_of(submitted: dict[int, Submission]) -> str:
    return " or ".join(map(str, submitted))


def _blocked(state: State, task: Task, landing: set[str]) -> str:
    names = [stacks.name_of(each) for each in stacks.open_blockers(state, task.issue) if each.id not in landing]
    return (
        f"{' and '.join(names)} must land first, or with it: `lorenz land {' '.join(names)} {task.issue.identifier}`."
    )


def _approve(draft: Draft, task: Task, submission: Submission, author: str, may_waive: bool) -> None:
    issue, cause = task.issue, f"it was approved by {author}"
    lifecycle.withdraw_approvals(draft, issue.id)
    for index in task.slots:
        draft.change_slot(issue.id, index, question=None, waited_for=None)
    waived_before = submission.approval.waives if submission.approval else None
    waives = (_waived(task, submission) if may_waive else None) or waived_before
    approved = replace(submission, approval=LandingApproval(by=author, waives=waives))
    if task.pull:
        draft.change_pull(issue.id, dropped=None, catch_ups=0)
        retries.forget(draft, issue.id)
    draft.change_slot(issue.id, submission.slot, submission=approved, returned=None)
    choice = submission.slot if task.size > 1 else None
    draft.change_task(issue.id, choice=choice, handed_back=True, returning=(), obstacle=None)
    draft.log("landing_approved", f"{issue.identifier} by {author}: {(submission.commit or '')[:12]}", issue.id)
    if not submission.approval:
        conversation.record(draft, issue.id, "approval", author, slot=submission.slot, commit=submission.commit)
    stop_reviewers(draft, issue.id, cause, even_after_verdict=True)
    if task.phase == "closed":
        phases.enter(draft, issue.id, "landing", cause)
    elif task.phase == "parked":
        parking.unpark(draft, issue.id, cause)
    phases.settle(draft, issue.id, cause)
    draft.confirm(issue.id)


def _waived(task: Task, submission: Submission) -> ChecksVerdict | None:
    """The state of the checks, if they are stuck and the approval may skip them. Failed checks cannot be skipped."""
    pull = task.pull
    if pull is None or not pull.is_at(submission.commit):
        return None
    return pull.verdict if pull.stall and pull.verdict != "failed" else None
