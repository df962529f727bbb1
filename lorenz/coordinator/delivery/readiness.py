"""Where a task's submissions stand: whether one needs a reviewer, a person, or nothing more."""

import hashlib

from lorenz.coordinator.state import State
from lorenz.model.issue import state_key
from lorenz.model.settings import HookName, Hooks
from lorenz.model.task import Phase, Submission, Task

HANDED_IN: tuple[Phase, ...] = ("checking", "review", "landing")


def hooks_digest(hooks: Hooks) -> str:
    """Identifies the hooks that a check depends on. A check that passed counts only while they are unchanged."""
    names: tuple[HookName, ...] = ("after_create", "before_run", "verify")
    scripts = (hooks.scripts.get(name, "") for name in names)
    return hashlib.sha256("\0".join(scripts).encode()).hexdigest()[:16]


def submissions(task: Task) -> list[Submission]:
    """The task's submissions that have a commit, and have not been sent back."""
    slots = (task.slot(index) for index in range(task.size))
    return [slot.submission for slot in slots if slot.submission and slot.submission.commit and not slot.sent_back]


def offered(task: Task) -> list[Submission]:
    """The submissions that agents handed off for landing. There are none once a person has moved the issue."""
    is_handed_in = task.handed_back and not task.returning
    if task.missing or not is_handed_in or not is_in_submitted_state(task):
        return []
    return [each for each in submissions(task) if each.is_offered]


def is_in_submitted_state(task: Task) -> bool:
    """Whether the issue is still in the state to which a hand-off moved it."""
    return any(state_key(each.state) == state_key(task.issue.state) for each in submissions(task))


def has_work(state: State, task: Task, submission: Submission) -> bool:
    """An issue that was split has its parts' work, so it need change nothing itself."""
    return not submission.is_empty or bool(state.parts_of(task.issue.id))


def to_review(state: State, task: Task) -> list[Submission]:
    """What a reviewing agent has yet to judge."""
    if not state.workflow.review or has_approval(task) or task.landed:
        return []
    found = [each for each in offered(task) if task.choice in (None, each.slot) and not each.is_empty]
    return [] if any(each.verdict or each.is_edited for each in found) else found


def has_approval(task: Task) -> bool:
    """Whether a person has approved the chosen submission."""
    return bool(task.chosen and task.chosen.approval)


def approved(state: State, task: Task) -> Submission | None:
    """The submission that may land, by the approval of a person, of the checks, or of a review on the forge."""
    delivery = state.workflow.delivery
    if delivery is None or task.missing or task.returning:
        return None
    is_automatic = delivery.approval == "checks" and not needs_a_person(state, task) and not awaits_forge(state, task)
    return task.chosen if has_approval(task) or is_automatic or _is_approved_on_forge(state, task) else None


def _is_approved_on_forge(state: State, task: Task) -> bool:
    pull = state.pull_of(task)
    if pull is None or not pull.is_open:
        return False
    if pull.objectors or not task.forge_approvers:
        return False
    return task.chosen in offered(task) and not state.unheard(task, pull.slot)


def for_forge(state: State, task: Task) -> Submission | None:
    """The submission that its pull request should have."""
    chosen = task.chosen
    if not state.workflow.forge or task.returning or task.missing:
        return None
    if chosen is None or not chosen.commit or chosen.is_empty:
        return None
    if has_approval(task):
        return chosen
    is_past_review = chosen in offered(task) and not to_review(state, task)
    return chosen if is_past_review else None


def awaits_forge(state: State, task: Task) -> bool:
    """Whether its submission is still to be pushed, or its checks are still to finish."""
    if not (submission := for_forge(state, task)):
        return False
    pull = state.pull_of(task)
    if pull is None or not pull.is_at(submission.commit):
        return True
    return not (pull.is_green or pull.stall)


def needs_a_person(state: State, task: Task) -> str | None:
    """Why the checks alone cannot approve it."""
    chosen, workflow = task.chosen, state.workflow
    if chosen is None:
        return "no slot has been chosen" if offered(task) else "its agent did not submit it for landing"
    if chosen not in offered(task) or state_key(chosen.state) != state_key(task.issue.state):
        return "its agent did not submit it for landing, or it has been moved since"
    if chosen.is_edited:
        return "a person has changed its branch"
    if state.unheard(task, chosen.slot):
        return "a person has written to its agent since"
    if not task.issue.assigned_to_worker:
        return "it has been archived, or assigned to someone else"
    if chosen.changes_lorenz:
        return f"it changes {chosen.changes_lorenz}, which Lorenz itself obeys"
    if chosen.is_empty:
        return None if has_work(state, task, chosen) else "its agent changed nothing"
    if "verify" in workflow.hooks.scripts and not chosen.verified:
        return "hooks.verify has not run on it"
    has_reviewer_approved = chosen.verdict and chosen.verdict.verdict == "approve"
    if workflow.review and not has_reviewer_approved:
        return "the reviewer has not approved it"
    pull = state.pull_of(task)
    if pull and pull.is_open and pull.objectors:
        return "a request for changes still stands"
    if pull and pull.is_at(chosen.commit) and pull.stall:
        return "its checks have not passed"
    return None


def may_have_landed(state: State, task: Task) -> bool:
    """Whether it has landed or is being published, so that nothing can call it off."""
    batch, pull = state.durable.batch, state.pull_of(task)
    if pull and (pull.is_queued or pull.state == "merged"):
        return True
    is_being_published = batch is not None and batch.stage == "publishing" and task.issue.id in batch.members
    return task.landed is not None or is_being_published
