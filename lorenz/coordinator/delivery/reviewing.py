"""A second agent reads each submission. Its run is an ordinary one, in a checkout that is thrown away."""

from msgspec.structs import replace

from lorenz.coordinator.delivery import readiness, rounds
from lorenz.coordinator.dispatch import budgets
from lorenz.coordinator.dispatch.gates import reviewer_refusal
from lorenz.coordinator.dispatch.occupancy import Occupancy
from lorenz.coordinator.draft import Draft
from lorenz.coordinator.records.runs import Reservation, Run
from lorenz.coordinator.runs.orders import stop
from lorenz.coordinator.state import READ_AGAIN_MS, State, backoff_ms, slot_key
from lorenz.coordinator.tasks import announcements, conversation, phases
from lorenz.model.messages import GiveVerdict, Stop, ToolResult
from lorenz.model.runs import REVIEWER, Ending
from lorenz.model.task import ReviewVerdict, Submission, Task
from lorenz.model.time import Timer

MAX_FAILURES = 3  # Runs in a row. One that ends well with no verdict has had a reminder, and gets no other run.


def advance(draft: Draft) -> None:
    """Reserve a run for each reviewer that is due. So reviewers get free capacity before the next poll's issues."""
    state = draft.state
    checking = (task for task in draft.durable.tasks.values() if task.phase == "checking")
    if not (due := [task for task in checking if _is_due(draft, task) and readiness.to_review(state, task)]):
        return
    occupancy = Occupancy(state, draft.now)
    for task in sorted(due, key=lambda task: task.since):
        issue = task.issue
        if issue.id in occupancy.taken:
            continue
        if overspent := budgets.overspent(state, issue):
            _give_up(draft, task, overspent)
        elif not reviewer_refusal(issue, occupancy):
            occupancy.take(issue, REVIEWER)
            state.reservations[slot_key(issue.id, REVIEWER)] = Reservation(issue=issue, slot=REVIEWER, at=draft.now)
            state.review_retries[issue.id], state.demand_changed = draft.timer(READ_AGAIN_MS), True


def is_busy(state: State, now: int) -> bool:
    """Whether a reviewer could start, now or after a backoff."""
    waiting = [task for task in state.durable.tasks.values() if task.phase == "checking"]
    return any(not reviewer_refusal(task.issue, Occupancy(state, now)) for task in waiting)


def _is_due(draft: Draft, task: Task) -> bool:
    return draft.state.review_retries.get(task.issue.id, Timer()).is_due(draft.now)


def on_verdict(draft: Draft, request: GiveVerdict) -> None:
    run = draft.durable.runs.get(request.run)
    if run is None or run.role != "reviewer":
        draft.reply(ToolResult.failure("No verdict was recorded, since this run has ended."))
        return
    task = draft.durable.tasks[run.issue.id]
    shown = {each.slot: each for each in _still_waiting(draft.state, run)}
    slot = next(iter(shown), None) if len(run.shown) == 1 else request.slot
    if run.has_concluded:  # Web asks again, or the agent does.
        draft.reply(ToolResult({"ok": True, "message": "Your first verdict stands. End your turn now."}))
    elif not shown:
        draft.reply(ToolResult.failure("No verdict was recorded, since that work no longer waits for one."))
    elif slot is None or slot not in shown:
        draft.reply(ToolResult.failure(f"Give the `slot` of the best submission: {' or '.join(map(str, shown))}."))
    else:
        draft.change_run(run, has_concluded=True)
        stop(draft, run, Stop("it has given its verdict", "success", after_turn=True))
        _record(draft, task, shown[slot], request, run.agent_kind)
        draft.reply(ToolResult({"ok": True, "message": "Your verdict is recorded. End your turn now."}))


def _still_waiting(state: State, run: Run) -> list[Submission]:
    commits = {change.slot: change.commit for change in run.shown}
    waiting = readiness.to_review(state, state.durable.tasks[run.issue.id])
    return [each for each in waiting if each.has_been(commits.get(each.slot, ""))]


def _record(draft: Draft, task: Task, submission: Submission, given: GiveVerdict, agent: str) -> None:
    issue, notes = task.issue, draft.redactor().code(given.notes)
    verdict = ReviewVerdict(verdict="approve" if given.approves else "changes", notes=notes, agent=agent)
    submission = replace(submission, verdict=verdict)
    draft.change_slot(issue.id, submission.slot, submission=submission)
    choice = submission.slot if task.size > 1 else None
    task = draft.change_task(issue.id, choice=choice, spend=replace(task.spend, failed_reviews=0))
    of_slot = "" if choice is None else f" slot={choice}"
    draft.log("review_verdict", f"{issue.identifier} {verdict.verdict}{of_slot}", issue.id)
    what = f"commit {(submission.commit or '')[:8]}" + ("" if choice is None else f", of slot {choice}")
    lead = f"The reviewer ({agent}) {'approves' if given.approves else 'asks for changes to'} {what}."
    _record_in_conversation(draft, task, submission, verdict)
    announcements.post_copy(draft, issue, f"{lead}\n\n{notes}".strip())
    if given.approves:
        draft.poll_soon()  # The issues that an ensemble blocks can start once it has a choice.
    else:
        rounds.for_verdict(draft, task, submission, notes)


def _record_in_conversation(draft: Draft, task: Task, submission: Submission, verdict: ReviewVerdict) -> None:
    facts = {"slot": submission.slot, "commit": submission.commit, "outcome": verdict.verdict}
    conversation.record(draft, task.issue.id, "verdict", verdict.agent, verdict.notes, **facts)


def on_run_ended(draft: Draft, run: Run, ending: Ending) -> None:
    state, task = draft.state, draft.durable.tasks[run.issue.id]
    state.review_retries.pop(run.issue.id, None)
    if not _still_waiting(state, run) or ending.outcome == "canceled" or ending.limit:
        return
    failures = task.spend.failed_reviews + 1
    if ending.outcome == "success" or ending.needs_person or failures >= MAX_FAILURES:
        _give_up(draft, task, ending.error or "its run ended without one")
    else:
        draft.change_task(run.issue.id, spend=replace(task.spend, failed_reviews=failures))
        state.review_retries[run.issue.id] = draft.timer(backoff_ms(failures, state.workflow.base.max_retry_backoff_ms))


def _give_up(draft: Draft, task: Task, why: str) -> None:
    """Record that the reviewer gave no verdict. The work then waits for a person."""
    review, issue = draft.state.workflow.review, task.issue
    verdict = ReviewVerdict(verdict="none", notes=draft.redact(why), agent=review.agent if review else "")
    for submission in readiness.to_review(draft.state, task):
        draft.change_slot(issue.id, submission.slot, submission=replace(submission, verdict=verdict))
        _record_in_conversation(draft, task, submission, verdict)
    draft.change_task(issue.id, spend=replace(task.spend, failed_reviews=0))
    draft.log("review_verdict", f"{issue.identifier} none: {why}", issue.id)
    phases.settle(draft, issue.id, f"the reviewer gave no verdict: {why}")
