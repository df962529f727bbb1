"""Asking the Delivery service about the forge. One request is out at a time, so answers come in the order of events."""

from collections.abc import Iterator

from msgspec.structs import replace

from lorenz.coordinator.delivery import proposals, readiness, stacks, surveying
from lorenz.coordinator.draft import Draft
from lorenz.coordinator.effects import SendOnceRecorded
from lorenz.coordinator.forge import actions, retries, texts
from lorenz.coordinator.forge.actions import ForgeAction
from lorenz.coordinator.state import FORGE, State
from lorenz.model.forge_requests import (
    CatchUp,
    FinishPull,
    ForgeProject,
    ForgeRequest,
    MergePull,
    PostReply,
    ProposePull,
    TrackedPull,
    WatchPulls,
)
from lorenz.model.messages import DELIVERY
from lorenz.model.pull import Pull
from lorenz.model.task import Task


def advance(draft: Draft) -> None:
    state, batch = draft.state, draft.durable.batch
    may_write = not state.storage_error and state.intent != "stop"
    if not state.workflow.forge or FORGE in state.requests or not may_write:
        return
    if batch and batch.is_pull and batch.stage == "publishing":
        (issue_id,) = batch.members
        _ask(draft, _merge(draft, draft.durable.tasks[issue_id], batch.merge.base))
    elif state.forge.next.is_due(draft.now):
        watched = (task for task in state.open_tasks() if _is_watched(state, task))
        draft.change_forge(next=draft.timer(state.workflow.forge.interval_ms), began_at=draft.now)
        _ask(draft, WatchPulls("", _project(state), tuple(_tracked_pull(draft, task) for task in watched)))
    else:
        for task, action in _actions_due(state):
            if retries.is_due(draft, action, task.issue.id):
                _ask(draft, _request(draft, task, action))
                return


def is_busy(state: State) -> bool:
    """Whether there is something to do at once. CI and reviewers are not waited for."""
    if not state.workflow.forge:
        return False
    if FORGE in state.requests or not state.forge.count or surveying.SURVEY in state.requests:
        return True
    return any(
        not task.obstacle and not retries.keeps_failing(state, action, task.issue.id)
        for task, action in _actions_due(state)
    )


def _actions_due(state: State) -> Iterator[tuple[Task, ForgeAction]]:
    if state.forge.is_readable:  # While the forge cannot be read, only polls are sent to it.
        for task in sorted(state.open_tasks(), key=lambda task: task.since):
            yield from ((task, action) for action in actions.actions_due(state, task))


def _is_watched(state: State, task: Task) -> bool:
    """Whether polls read its pull request. They read a closed one too, since a person may reopen it."""
    pull = state.pull_of(task)
    return bool(pull and pull.number and pull.state != "merged" and not task.landed)


def _ask(draft: Draft, request: ForgeRequest) -> None:
    draft.ask(FORGE, DELIVERY, lambda id: replace(request, id=id), SendOnceRecorded)


def _request(draft: Draft, task: Task, action: ForgeAction) -> ForgeRequest:
    if action == "propose":
        return _propose(draft, task)
    state, subject = draft.state, _tracked_pull(draft, task)
    if action == "reply":
        return PostReply("", _project(state), subject, subject.pull.replies[0])
    if action == "catch up":
        return CatchUp("", _project(state), subject)
    others = (each.pull for each in state.open_tasks() if each.pull and each.pull.is_open)
    dependents = tuple(each.number for each in others if each.number and subject.pull.branch in each.blocker_branches)
    return FinishPull("", _project(state), subject, dependents, not retries.keeps_failing(state, action, task.issue.id))


def _propose(draft: Draft, task: Task) -> ProposePull:
    state, submission, forge = draft.state, task.chosen, draft.state.workflow.forge
    assert forge and submission and submission.commit
    pull = task.pull or Pull(repo=forge.address, slot=submission.slot)
    stacked_on = actions.branch_to_stack_on(state, task)
    pull = replace(
        pull,
        slot=submission.slot,
        summary=(pull.summary if pull.slot == submission.slot else "") or submission.summary,
        pushing=tuple(dict.fromkeys([*pull.pushing, submission.commit])),
        blocker_branches=tuple(dict.fromkeys(filter(None, [*pull.blocker_branches, stacked_on]))),
    )
    subject = _tracked_pull(draft, draft.change_task(task.issue.id, pull=pull))
    title, body = texts.title_of(task.issue, draft.redactor()), texts.body_of(task.issue, pull.summary)
    return ProposePull("", _project(state), subject, stacked_on, title, body)


def _merge(draft: Draft, task: Task, checked_base: str) -> MergePull:
    state, subject, delivery = draft.state, _tracked_pull(draft, task), draft.state.workflow.delivery
    assert delivery
    has_check = "verify" in state.workflow.hooks.scripts
    title, body = texts.title_of(task.issue, draft.redactor()), subject.pull.summary
    return MergePull("", _project(state), subject, delivery.method, title, body, checked_base if has_check else None)


def _project(state: State) -> ForgeProject:
    workflow = state.workflow
    assert workflow.forge
    return ForgeProject(
        settings=workflow.forge,
        workspace=workflow.workspace,
        state_folder=state.project.state_folder,
        secrets=state.secrets,
    )


def _tracked_pull(draft: Draft, task: Task) -> TrackedPull:
    pull, submission = task.pull, task.pull and task.slot(task.pull.slot).submission
    assert pull and submission
    is_waiting = task.phase in readiness.HANDED_IN and not task.attached and not task.returning
    proposal = proposals.proposal(draft, task, submission, stack=stacks.stack_of(draft.state, task.issue))
    return TrackedPull(pull=pull, proposal=replace(proposal, message=""), is_waiting=is_waiting)
