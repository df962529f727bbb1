"""What follows from the Delivery service's answers about the forge."""

from msgspec.structs import replace

from lorenz.coordinator.delivery import landed, proposals, queue, readiness, rounds
from lorenz.coordinator.draft import Draft
from lorenz.coordinator.forge import endings, feedback, retries, texts, verdicts
from lorenz.coordinator.tasks import announcements, parking, phases
from lorenz.model.forge_requests import (
    CatchUp,
    FinishPull,
    ForgeAnswer,
    MergePull,
    PostReply,
    Proposed,
    ProposePull,
    PullReading,
    TrackedPull,
    WatchPulls,
)
from lorenz.model.pull import Pull
from lorenz.model.task import Submission, Task
from lorenz.model.time import Timer

OUTAGE = "the forge cannot be read: "
OUTAGE_FAILURES = 3  # Polls in a row, after which a person is told.
REPLY_TRIES = 8


def on_answer(draft: Draft, answer: ForgeAnswer) -> None:
    topic, request = draft.answered(answer.id)
    state, forge = draft.state, draft.state.workflow.forge
    if not topic or not forge or request.project.settings.address != forge.address:
        return
    if answer.has_mirror != state.forge.has_mirror:
        draft.change_forge(has_mirror=answer.has_mirror)
        draft.poll_soon()
    if isinstance(request, MergePull):
        queue.drop(draft)
    subjects = request.subjects if isinstance(request, WatchPulls) else (request.subject,)
    asked = {subject.proposal.issue_id: subject for subject in subjects}
    for reading in answer.readings:
        if task := _task_of(draft, asked[reading.issue_id]):
            _on_reading(draft, task, asked[reading.issue_id], reading)
    if isinstance(request, WatchPulls):
        _on_watched(draft, answer.error)
    elif task := _task_of(draft, request.subject):
        match request:
            case ProposePull():
                _on_proposed(draft, task, request, answer)
            case PostReply():
                _on_replied(draft, task, answer.error)
            case CatchUp():
                _on_caught_up(draft, task, request.subject, answer)
            case MergePull():
                _on_merge_tried(draft, task, answer)
            case FinishPull():
                _on_finished(draft, task, answer)


def _task_of(draft: Draft, subject: TrackedPull) -> Task | None:
    task = draft.state.find_open_task(subject.proposal.issue_id)
    if task is None or not draft.state.pull_of(task):
        return None
    is_the_same_card = draft.state.owner_of(task) == subject.proposal.checkout.owner
    return task if is_the_same_card else None


def _still_waiting(draft: Draft, task: Task, subject: TrackedPull) -> Submission | None:
    """The submission that was asked about, unless a run or a person has taken the work up since."""
    submission = task.slot(subject.pull.slot).submission
    is_free = task.phase in readiness.HANDED_IN and not readiness.may_have_landed(draft.state, task)
    return submission if is_free and submission and submission.commit == subject.proposal.commit else None


def _on_watched(draft: Draft, error: str | None) -> None:
    state, watch, forge = draft.state, draft.state.forge, draft.state.workflow.forge
    assert forge
    error = error and draft.redact(error)
    if error != watch.error:
        draft.log("forge_error" if error else "forge_recovered", error or "the forge is read again")
    draft.change_forge(count=watch.count + 1, error=error, failures=watch.failures + 1 if error else 0)
    if watch.next != Timer():
        draft.change_forge(next=draft.timer(forge.interval_ms))
    if error and watch.failures + 1 >= OUTAGE_FAILURES:
        on_forge = (task for task in state.open_tasks() if task.phase in ("checking", "landing") and not task.landed)
        queue.hold(draft, [task.issue.id for task in on_forge if not readiness.to_review(state, task)], OUTAGE + error)
    if error:
        return
    draft.change_forge(read_from=watch.began_at)
    for task in state.open_tasks():
        if task.obstacle and task.obstacle.startswith(OUTAGE):
            draft.change_task(task.issue.id, obstacle=None)
    for issue_id in list(state.closing_pulls):
        closing = state.find_open_task(issue_id)
        if closing and state.workflow.tracker.is_terminal(closing.issue.state):
            draft.confirm(issue_id)
        else:
            del state.closing_pulls[issue_id]


def _on_reading(draft: Draft, task: Task, subject: TrackedPull, reading: PullReading) -> None:
    """Update the task from what was read of its pull request: its state, checks, reviews and comments."""
    issue, before, forge = task.issue, task.pull, draft.state.workflow.forge
    assert before and forge
    if reading.edited and not _still_waiting(draft, task, subject):
        reading = replace(reading, edited=None, pushed=None, incoming=reading.pushed)
    pull = verdicts.observed(before, reading, forge, draft.now)
    task = draft.change_task(issue.id, pull=pull)
    if pull.state != before.state:
        draft.log(f"pull_{'reopened' if pull.is_open else pull.state}", f"{issue.identifier} {pull.name}", issue.id)
    if pull.state == "closed" and before.is_open:
        endings.on_closed(draft, task, reading)
    if not pull.is_open:
        return
    if not before.is_open:
        endings.on_reopened(draft, task)
    has_changed = (pull.digest, pull.mergeability) != (before.digest, before.mergeability)
    if has_changed and before.is_at(pull.head):
        _try_merging_again(draft, task)
    if reading.edited and (submission := _still_waiting(draft, task, subject)):
        proposals.record_edit(draft, task, submission, reading.edited)
    _announce(draft, draft.durable.tasks[issue.id])
    feedback.apply_reading(draft, draft.durable.tasks[issue.id], reading, before.approvals)
    endings.park_if_push_is_missing(draft, draft.durable.tasks[issue.id], forge.checks_start_ms)
    if draft.durable.tasks[issue.id].phase in readiness.HANDED_IN:
        phases.settle(draft, issue.id, _phase_cause(draft.durable.tasks[issue.id], pull))


def _phase_cause(task: Task, pull: Pull) -> str:
    if pull.stall:
        return pull.stall
    if approvers := task.forge_approvers:
        return f"it was approved by {' and '.join(approvers)}"
    return f"the checks of {pull.name} {'have passed' if pull.is_green else 'have changed'}"


def _try_merging_again(draft: Draft, task: Task) -> None:
    """End the long wait after a refusal by rule. Other backoffs stay, as each try changes the mergeability."""
    if retries.is_waiting_for_a_rule(draft, queue.MERGE, task.issue.id):
        retries.forget(draft, task.issue.id, queue.MERGE)


def _on_proposed(draft: Draft, task: Task, request: ProposePull, answer: ForgeAnswer) -> None:
    """Record the push, or return the work to its agent or park the issue for what prevented it."""
    issue, proposed = task.issue, answer.proposed
    _record_outcome(draft, task, "propose", answer.error and f"it could not be put on the forge: {answer.error}")
    if proposed is None:
        return
    submission = _still_waiting(draft, task, request.subject)
    if proposed.number:
        _on_pushed(draft, task, request, proposed)
    elif proposed.incoming:
        task = draft.change_pull(issue.id, incoming=proposed.incoming)
        if submission:
            rounds.for_push(draft, task, submission)
    elif submission and proposed.leak:
        rounds.for_leak(draft, task, submission, proposed.leak)
    elif submission and proposed.closes:
        rounds.for_keyword(draft, task, submission, proposed.closes)
    elif submission and proposed.rejection:
        fix = "If it changes a CI workflow, the token needs that permission"
        parking.park(draft, issue.id, f"the forge refused the push of {proposed.branch}: {proposed.rejection} {fix}")


def _on_pushed(draft: Draft, task: Task, request: ProposePull, proposed: Proposed) -> None:
    issue, pull, submission = task.issue, task.pull, task.slot(request.subject.pull.slot).submission
    assert pull and submission
    if proposed.number != pull.number:
        pull = Pull(repo=pull.repo, slot=pull.slot, blocker_branches=pull.blocker_branches, summary=pull.summary)
        announced = submission.at if submission.summary == pull.summary else 0  # It is the description.
        pull = replace(pull, number=proposed.number, url=proposed.url, announced=announced, shown_at=draft.now)
        draft.log("pull_opened", f"{issue.identifier} {proposed.url}", issue.id)
        announcements.post(draft, issue, f"Lorenz has opened {pull.name} for this: {proposed.url}")
    # Nothing that was seen counts until it has been read again.
    pull = replace(pull, state="open", branch=proposed.branch, base=proposed.base, stacked_on=request.stacked_on)
    pull = replace(pull, pushed=proposed.pushed, pushing=(), incoming=None, is_green=False, checks_since=draft.now)
    retries.forget(draft, issue.id)
    _announce(draft, draft.change_task(issue.id, pull=replace(pull, stall=None)))


def _announce(draft: Draft, task: Task) -> None:
    """Queue a submission's summary as replies, once the forge has its commit."""
    pull = task.pull
    assert pull
    submission = task.slot(pull.slot).submission
    if not submission or submission.at == pull.announced:
        return
    if submission.commit != pull.pushed and not submission.is_empty:  # An empty one is never pushed.
        return
    if submission.is_edited:
        draft.change_pull(task.issue.id, announced=submission.at)
    elif task.phase in readiness.HANDED_IN:
        replies = (*pull.replies, *texts.replies_of(pull, submission))
        draft.change_pull(task.issue.id, announced=submission.at, shown_at=draft.now, replies=replies)
        draft.change_pull(task.issue.id, unanswered=(), catch_ups=0)


def _on_replied(draft: Draft, task: Task, error: str | None) -> None:
    """A reply that cannot be posted is dropped in the end. The tracker has the whole summary anyway."""
    pull = task.pull
    assert pull
    issue, (reply, *others) = task.issue, pull.replies
    if error and retries.failures(draft.state, "reply", issue.id) + 1 < REPLY_TRIES:
        retries.count_failure(draft, "reply", issue.id)
        if retries.keeps_failing(draft.state, "reply", issue.id):  # Its thread may be gone.
            draft.change_pull(issue.id, replies=(replace(reply, thread=None), *others))
        return
    if error:
        draft.log("pull_reply_failed", f"{issue.identifier} {error}", issue.id)
    retries.forget(draft, issue.id, "reply")
    draft.change_pull(issue.id, replies=tuple(others))


def _on_caught_up(draft: Draft, task: Task, subject: TrackedPull, answer: ForgeAnswer) -> None:
    work, base = answer.caught_up, subject.pull.base
    error = answer.error or (None if work or answer.conflicts else f"the forge says that it is behind {base}")
    _record_outcome(draft, task, "catch up", error)
    if not (submission := _still_waiting(draft, task, subject)):
        return
    if answer.conflicts:
        rounds.for_conflict(draft, task, submission, base, answer.conflicts)
    elif work:
        proposals.record_restack(draft, task, submission, work)
        draft.change_pull(task.issue.id, caught_up=work.commit, catch_ups=subject.pull.catch_ups + 1)


def _on_merge_tried(draft: Draft, task: Task, answer: ForgeAnswer) -> None:
    pull = task.pull
    assert pull
    issue_id, refusal = task.issue.id, answer.error or answer.refusal
    if answer.error:
        draft.poll_forge_soon()  # It may have merged all the same.
    if pull.is_queued:
        draft.change_task(issue_id, obstacle=None)
        draft.log("pull_queued", f"{task.issue.identifier} {pull.name}", issue_id)
        retries.forget(draft, issue_id, queue.MERGE)
    if not pull.is_open or pull.is_queued or task.phase != "landing":
        return
    keeps_failing = retries.keeps_failing(draft.state, queue.MERGE, issue_id)
    if answer.is_by_rule:
        retries.count_failure(draft, queue.MERGE, issue_id, is_lasting=True)
    if keeps_failing and answer.has_base_moved:
        cause = f"{pull.base} keeps moving while {pull.name} is checked with it"
        queue.hold(draft, [issue_id], f"{cause}. Lorenz goes on trying, or you can merge it on the forge.")
    elif keeps_failing and answer.may_be_behind:
        draft.change_pull(issue_id, seems_behind=True)
    elif keeps_failing or answer.is_by_rule:
        cause = refusal or "it keeps changing, or has comments for which its agent has no room"
        queue.hold(draft, [issue_id], f"the forge does not merge {pull.name}: {cause}")


def _on_finished(draft: Draft, task: Task, answer: ForgeAnswer) -> None:
    pull = task.pull
    assert pull
    _record_outcome(draft, task, "finish", answer.error)
    if answer.landed_as:
        retries.forget(draft, task.issue.id)
        landed.on_pull_merged(draft, task, pull, answer.landed_as)


def _record_outcome(draft: Draft, task: Task, action: str, error: str | None) -> None:
    """Record how an action went. After several failures in a row, people are told."""
    issue_id = task.issue.id
    if error is None:
        retries.forget(draft, issue_id, action)
        draft.change_task(issue_id, obstacle=None)
        return
    retries.count_failure(draft, action, issue_id)
    if retries.keeps_failing(draft.state, action, issue_id) and task.phase in readiness.HANDED_IN:
        queue.hold(draft, [issue_id], error)
