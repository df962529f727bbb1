"""What the Delivery service is told about a submission, and what its findings change."""

from collections.abc import Collection

from msgspec.structs import replace

from lorenz.coordinator.delivery import readiness
from lorenz.coordinator.draft import Draft
from lorenz.coordinator.jobs.specs import checkout_spec
from lorenz.coordinator.state import State
from lorenz.coordinator.tasks import conversation, phases
from lorenz.model.delivery import Assessment, Proposal
from lorenz.model.settings import Workflow
from lorenz.model.task import Submission, Task
from lorenz.model.workspaces import Change, KeptWork

REMEMBERED_RESTACKS = 50


def proposal(
    draft: Draft, task: Task, submission: Submission, earlier: Collection[str] = (), stack: tuple[Change, ...] = ()
) -> Proposal:
    """`earlier` are the ids of the other issues in its batch."""
    state, issue = draft.state, task.issue
    owner, slot = state.owner_of(task), submission.slot
    checkout = checkout_spec(state, state.workflow, issue, owner, slot, task.size, submission.run_number)
    assert checkout and submission.commit
    pull = state.pull_of(task)
    has_passed_ci = pull is not None and pull.is_at(submission.commit) and pull.verdict == "passed"
    title = " ".join(draft.redactor().code(issue.title).split())
    has_a_person_approved = submission.approval or (pull and task.forge_approvers)
    return Proposal(
        checkout=replace(checkout, stack=stack),
        commit=submission.commit,
        message=f"{issue.identifier}: {title}\n\n{submission.summary}",
        needs=tuple(each.id for each in issue.blockers if each.id and each.id in earlier),
        protected=() if has_a_person_approved else _own_files(state.workflow),
        has_passed=has_passed_ci or submission.passed_hooks == readiness.hooks_digest(state.workflow.hooks),
    )


def _own_files(workflow: Workflow) -> tuple[str, ...]:
    """The workflow file and the board. The daemon obeys them, so a change to them needs a person's approval."""
    board = workflow.tracker.options.get("path") if workflow.tracker.provider == "local" else None
    return (workflow.path, board) if board else (workflow.path,)


def subject_of(state: State, assessment: Assessment) -> tuple[Task, Submission] | None:
    """The task and submission that were assessed. None if a run or a person has taken the work up since."""
    task = state.durable.tasks.get(assessment.issue_id)
    if not task or task.phase not in readiness.HANDED_IN or readiness.may_have_landed(state, task):
        return None
    submission = task.slot(assessment.slot).submission
    return (task, submission) if submission and submission.has_been(assessment.commit) else None


def record_restack(draft: Draft, task: Task, submission: Submission, work: KeptWork) -> Submission:
    """The change itself is the same on its new foundation, so it keeps its verdict and its approval."""
    earlier = (*submission.restacked_from, submission.commit or "")[-REMEMBERED_RESTACKS:]
    submission = replace(submission, commit=work.commit, restacked_from=earlier, passed_hooks=None)
    draft.change_slot(task.issue.id, submission.slot, submission=submission, work=work)
    draft.log("work_restacked", f"{task.issue.identifier} is now {(work.commit or '')[:12]}", task.issue.id)
    return submission


def record_edit(draft: Draft, task: Task, submission: Submission, work: KeptWork) -> None:
    """A person has changed the branch. That is what would land now, and nobody has checked or approved it."""
    edited = replace(
        submission,
        commit=work.commit,
        at=draft.now,
        is_edited=True,
        is_empty=not work.files,
        verified=False,
        passed_hooks=None,
        restacked_from=(),
        verdict=None,
        approval=None,
    )
    draft.change_slot(task.issue.id, submission.slot, submission=edited, work=work)
    cause = f"a person has changed {work.branch}, which is now at {(work.commit or '')[:8]}"
    conversation.record_submission(
        draft, task.issue.id, edited, conversation.LORENZ, f"A person has changed `{work.branch}`."
    )
    draft.log("submission_edited", f"{task.issue.identifier} {cause}", task.issue.id)
    phases.settle(draft, task.issue.id, cause)
