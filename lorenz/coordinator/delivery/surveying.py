"""A survey keeps waiting submissions up to date: their stack, their branch, and whether they would merge."""

from msgspec.structs import replace

from lorenz.coordinator.delivery import proposals, queue, readiness, rounds, stacks
from lorenz.coordinator.draft import Draft
from lorenz.coordinator.state import State
from lorenz.model.delivery import Assessment, Proposal, Survey, Surveyed
from lorenz.model.messages import DELIVERY
from lorenz.model.task import Submission, Task
from lorenz.model.time import Timer

SURVEY = "survey"
SURVEY_MS = 30_000  # To notice people's pushes. A change of phase starts a survey at once.


def advance(draft: Draft) -> None:
    state = draft.state
    if not state.workflow.delivery or SURVEY in state.requests or not state.next_survey.is_due(draft.now):
        return
    if state.workflow.forge and not state.forge.has_mirror:
        return
    state.next_survey = draft.timer(SURVEY_MS)
    is_ready = {task.issue.id for task in queue.ready(state)}  # The merge queue assesses these itself.
    tasks = [task for task in state.open_tasks() if _waits(state, task) and task.issue.id not in is_ready]
    tasks.sort(key=lambda task: task.since)
    stack = {task.issue.id: stacks.stack_of(state, task.issue) for task in tasks}
    stale = {task.issue.id for task in tasks if _is_stale(state, task, stacks.commits_of(stack[task.issue.id]))}
    proposed: list[Proposal] = []
    for task in sorted(tasks, key=lambda task: len(stack[task.issue.id])):
        own = stack[task.issue.id]
        wants_restack = task.issue.id in stale and stale.isdisjoint(change.owner.issue_id for change in own)
        for submission in _submissions(state, task):
            it, is_chosen = proposals.proposal(draft, task, submission, stack=own), submission == task.chosen
            proposed.append(replace(it, wants_restack=wants_restack, is_chosen=is_chosen, message=""))
    if proposed and state.intent == "run":
        draft.ask(SURVEY, DELIVERY, lambda id: Survey(id, tuple(proposed)))


def _waits(state: State, task: Task) -> bool:
    is_in_use = task.attached or task.missing or readiness.may_have_landed(state, task)
    return task.phase in readiness.HANDED_IN and not is_in_use and not readiness.to_review(state, task)


def _is_stale(state: State, task: Task, stack: tuple[str, ...]) -> bool:
    # A blocker that it builds on may have just been finished, and only the next read of this issue tells how.
    built_on = (each for each in stacks.open_blockers(state, task.issue) if each.id in task.builds_on)
    if not all(stacks.latest_change(state, each) for each in built_on):
        return False
    return any(each.stacked_on != stack for each in _submissions(state, task))


def _submissions(state: State, task: Task) -> list[Submission]:
    """A person may approve one that had been sent back. A pull request must be restacked before it can merge."""
    waiting, for_forge = readiness.submissions(task), readiness.for_forge(state, task)
    return [*waiting, for_forge] if for_forge and for_forge not in waiting else waiting


def on_surveyed(draft: Draft, answer: Surveyed) -> None:
    if not draft.accept_answer(answer.id):
        return
    for assessment in answer.assessments:
        if subject := proposals.subject_of(draft.state, assessment):
            _apply_assessment(draft, *subject, assessment)


def _apply_assessment(draft: Draft, task: Task, submission: Submission, found: Assessment) -> None:
    issue, slot = task.issue, submission.slot
    if found.stacked_on is not None:
        submission = replace(submission, stacked_on=found.stacked_on)
        draft.state.next_survey = Timer()  # For those that build on this one.
    if found.restacked and found.restacked.commit != submission.commit:
        submission = proposals.record_restack(draft, task, submission, found.restacked)
    submission = replace(submission, conflicts=found.conflicts, clashes=found.clashes)
    task = draft.change_slot(issue.id, slot, submission=submission)
    if found.edited:
        proposals.record_edit(draft, task, submission, found.edited)
    elif found.obstacle and submission.stacked_on != stacks.commits_of(stacks.stack_of(draft.state, issue)):
        if readiness.for_forge(draft.state, task):  # It is not pushed until it has been restacked.
            queue.hold(draft, [issue.id], found.obstacle)
    elif found.restack_conflicts and submission == task.chosen and submission.is_offered:
        rounds.for_restack(draft, task, submission, found.restack_conflicts)
    elif found.restack_conflicts:
        draft.change_slot(issue.id, slot, submission=replace(submission, conflicts=found.restack_conflicts))
