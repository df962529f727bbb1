"""The merge queue. It has one batch at a time, which is merged, checked, confirmed with the tracker and published.

A batch that fails is halved until one change fails alone. That goes back to its agent, unless the base fails too.
A pull request is a batch by itself, and the forge's merge takes the place of its publishing.
"""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from lorenz.coordinator.delivery import landed, proposals, readiness, rounds, stacks
from lorenz.coordinator.draft import Draft
from lorenz.coordinator.effects import SendOnceRecorded
from lorenz.coordinator.forge import actions, retries
from lorenz.coordinator.records.delivery import Batch, BatchMember, BatchStage, RedBase
from lorenz.coordinator.records.durable import BATCH
from lorenz.coordinator.state import FORGE, READ_AGAIN_MS, State
from lorenz.coordinator.tasks import announcements, phases
from lorenz.model.delivery import Assessment, BatchMerged, MergeBatch, Publish, Published
from lorenz.model.forge_requests import MergePull
from lorenz.model.messages import DELIVERY
from lorenz.model.task import Task
from lorenz.model.time import Timer

LANDING = "landing"  # The topic of its requests.
MERGE = "merge"  # The name under which a pull request's failed merges are counted.
GATHER_MS = 3000  # The longest that a batch waits for runs.
FIRST_RETRY_MS, LONGEST_RETRY_MS = 1000, 20_000
RED_BASE_MS = 900_000  # A failing base is checked again after this, in case the machine was at fault.
REMEMBERED_PASSES = 20


def advance(draft: Draft) -> None:
    state, batch = draft.state, draft.durable.batch
    if batch and _may_be_dropped(state, batch) and not _is_wanted(state, batch):
        drop(draft)
    if LANDING in state.requests or state.storage_error or state.workflow.workspace.repo is None:
        return
    batch = draft.durable.batch
    if batch is None and state.intent in ("run", "drain"):
        merge_next = _merge_next_pull if state.workflow.forge else _merge_next
        merge_next(draft)
    elif batch and batch.stage == "passed":
        _reread_before_publishing(draft, batch)
    batch = draft.durable.batch
    # A pull request is published by the forge's merge, which `forge/requests.py` asks for.
    publishes_here = batch is not None and batch.stage == "publishing" and not batch.is_pull
    if batch and publishes_here and state.queue.retry.is_due(draft.now):
        _publish(draft, batch)


def ready(state: State) -> list[Task]:
    """What can land now, in order."""
    waiting = (task for task in state.durable.tasks.values() if task.phase == "landing" and not task.landed)
    approved = [task for task in waiting if not task.attached and readiness.approved(state, task)]
    if state.workflow.forge:
        approved = [task for task in approved if _may_merge_on_forge(state, task)]
    return stacks.in_landing_order(state, sorted(approved, key=lambda task: task.since)) if approved else []


def _may_merge_on_forge(state: State, task: Task) -> bool:
    if task.chosen is None or not state.forge.is_readable:
        return False
    if task.chosen.is_empty:  # It has no pull request, and moves no branch.
        return not stacks.open_blockers(state, task.issue)
    return actions.is_ready(state, task) and task.pull is not None and not task.pull.is_behind


def is_busy(state: State) -> bool:
    """Whether it has something to do that needs no person."""
    if LANDING in state.requests:
        return True
    if batch := state.durable.batch:
        return any(not state.durable.tasks[issue_id].obstacle for issue_id in batch.members)
    return any(not (task.obstacle or stacks.open_blockers(state, task.issue)) for task in ready(state))


def _may_be_dropped(state: State, batch: Batch) -> bool:
    """A batch that is being published must stay. A pull request's may go between tries, since a poll shows a merge."""
    is_being_merged = FORGE in state.requests and isinstance(state.requests[FORGE].message, MergePull)
    if batch.stage != "publishing":
        return True
    return batch.is_pull and not is_being_merged


def _is_wanted(state: State, batch: Batch) -> bool:
    """Whether every member is still approved as it was, and comes after its blockers."""
    still = {task.issue.id: task for task in ready(state)}
    earlier: set[str | None] = set()
    for issue_id, member in batch.members.items():
        chosen = still[issue_id].chosen if issue_id in still else None
        if not (chosen and chosen.slot == member.slot and chosen.has_been(member.commit)):
            return False
        if batch.is_pull != (readiness.for_forge(state, still[issue_id]) is not None):  # `delivery.via` has changed.
            return False
        if not earlier.issuperset(each.id for each in stacks.open_blockers(state, still[issue_id].issue)):
            return False
        earlier.add(issue_id)
    return True


def _merge_next(draft: Draft) -> None:
    """Ask for the next batch to be merged: all that is ready, or half of the members of a batch that failed."""
    state, queue, delivery = draft.state, draft.state.queue, draft.state.workflow.delivery
    tasks = ready(state) if delivery else []
    if delivery is None or not tasks:
        return
    commits = frozenset(task.chosen.commit for task in tasks if task.chosen)
    is_backing_off = commits == queue.tried and not queue.retry.is_due(draft.now)
    unless_base = None
    if suspects := [task for task in tasks if task.issue.id in queue.suspects]:
        tasks = suspects[: max(len(suspects) // 2, 1)]
    elif is_backing_off or _is_gathering(draft, tasks):
        return
    else:
        if commits == queue.tried and queue.red_base and not queue.red_base.recheck.is_due(draft.now):
            unless_base = queue.red_base.commit
        draft.change_queue(
            suspects=(), tried=commits, sound_base=None, red_base=queue.red_base if unless_base else None
        )
    ids = {task.issue.id for task in tasks}
    proposed = tuple(proposals.proposal(draft, task, task.chosen, ids) for task in tasks if task.chosen)
    draft.ask(LANDING, DELIVERY, lambda id: MergeBatch(id, proposed, delivery.method, unless_base, state.secrets))


def _merge_next_pull(draft: Draft) -> None:
    """Each pull request has its own backoff, since the forge refuses them one by one."""
    state, queue, delivery = draft.state, draft.state.queue, draft.state.workflow.delivery
    task = next((task for task in ready(state) if retries.is_due(draft, MERGE, task.issue.id)), None)
    if not (delivery and task and task.chosen):
        return
    retries.count_failure(draft, MERGE, task.issue.id)  # In advance. A landing resets the count.
    red_base = queue.red_base if queue.red_base and not queue.red_base.recheck.is_due(draft.now) else None
    unless_base = red_base.commit if red_base and task.chosen.commit in queue.tried else None
    draft.change_queue(tried=(queue.tried if red_base else frozenset()) | {task.chosen.commit}, sound_base=None)
    proposed = (proposals.proposal(draft, task, task.chosen),)
    draft.ask(LANDING, DELIVERY, lambda id: MergeBatch(id, proposed, delivery.method, unless_base))


def _is_gathering(draft: Draft, tasks: list[Task]) -> bool:
    """Whether to wait briefly: for hand-offs that could join the batch, or for runs that are checking out."""
    state, delivery = draft.state, draft.state.workflow.delivery
    if not delivery or delivery.approval != "checks" or state.workflow.review:
        return False
    if Timer(min(task.since for task in tasks), GATHER_MS).is_due(draft.now):
        return False
    runs = draft.durable.runs.values()
    return any(run.is_handing_off or run.moved_to or not run.progress.turns_started for run in runs)


def on_merged(draft: Draft, answer: BatchMerged) -> None:
    if not draft.accept_answer(answer.id):
        return
    state, merge = draft.state, answer.merge
    for assessment in answer.assessments:
        _apply_assessment(draft, assessment)
    if merge is None:
        _back_off(draft)
        return
    members = {
        each.issue_id: BatchMember(each.slot, each.commit, each.merged) for each in answer.assessments if each.merged
    }
    tasks = (task for task in draft.durable.tasks.values() if task.issue.id in members)
    is_pull = any(readiness.for_forge(state, task) for task in tasks)
    batch = Batch(members=members, merge=merge, hooks=readiness.hooks_digest(state.workflow.hooks), is_pull=is_pull)
    has_passed = answer.has_passed or _pass_key(batch) in state.queue.passed
    needs_check = "verify" in state.workflow.hooks.scripts and merge.tip != merge.base and not has_passed
    draft.durable.batches[BATCH] = batch
    draft.change_queue(red_base=None)
    _enter(draft, "checking" if needs_check else "passed")


def _apply_assessment(draft: Draft, assessment: Assessment) -> None:
    if not (subject := proposals.subject_of(draft.state, assessment)) or subject[0].phase != "landing":
        return
    task, submission = subject
    if assessment.edited:
        proposals.record_edit(draft, task, submission, assessment.edited)
    elif assessment.conflicts:
        rounds.for_conflict(draft, task, submission, assessment.branch, assessment.conflicts)
    elif assessment.leak:
        rounds.for_leak(draft, task, submission, assessment.leak)
    elif assessment.protected:
        marked = replace(submission, changes_lorenz=assessment.protected)
        draft.change_slot(task.issue.id, submission.slot, submission=marked)
        phases.settle(draft, task.issue.id, f"it changes {assessment.protected}, so a person must approve it")
    elif assessment.obstacle:
        hold(draft, [task.issue.id], assessment.obstacle)


def on_checked(draft: Draft, batch: Batch, failure: str | None) -> None:
    """Act on a batch's check. Before a lone change is blamed for a failure, the base is checked by itself."""
    merge, names = batch.merge, _names(draft.state, batch)
    what = f"{merge.branch} alone" if batch.stage == "checking base" else f"{names} on {merge.branch}"
    draft.log("merge_check_failed" if failure else "merge_check_passed", what)
    if batch.stage == "checking base" and failure:
        cause = f"{merge.branch} fails its check by itself, at {merge.base[:8]}, so the queue is held"
        hold(draft, [task.issue.id for task in ready(draft.state)], f"{cause}. Mend that: {rounds.end_of(failure)}")
        give_up(draft)
        draft.change_queue(red_base=RedBase(merge.base, draft.timer(RED_BASE_MS)))
    elif batch.stage == "checking base":
        _blame(draft, batch, batch.failure)
    elif failure is None:
        passed = (_pass_key(batch), *draft.state.queue.passed)[:REMEMBERED_PASSES]
        draft.change_queue(passed=passed, sound_base=merge.tip)
        _enter(draft, "passed")
    elif len(batch.members) > 1:
        drop(draft)
        draft.change_queue(suspects=tuple(batch.members))
    elif draft.state.queue.sound_base == merge.base:
        _blame(draft, batch, failure)
    else:  # The base is checked even if it has passed before, since the machine may have broken.
        _enter(draft, "checking base", failure=failure)


def _blame(draft: Draft, batch: Batch, failure: str) -> None:
    """Send the batch's only member back to its agent."""
    (task,) = (draft.durable.tasks[issue_id] for issue_id in batch.members)
    assert task.chosen
    drop(draft)
    draft.change_queue(suspects=(), tried=frozenset())
    rounds.for_check(draft, task, task.chosen, batch.merge.branch, failure)


def _reread_before_publishing(draft: Draft, batch: Batch) -> None:
    """Read the issues again before publishing. A person may have cancelled one, or commented, during the check."""
    state = draft.state
    unconfirmed = batch.members.keys() - state.queue.confirmed
    if not unconfirmed and state.unread_comments.keys().isdisjoint(batch.members):
        _enter(draft, "publishing")
    elif state.queue.retry.is_due(draft.now) and not state.is_looking_up:
        draft.change_queue(retry=draft.timer(READ_AGAIN_MS))
        state.to_confirm |= unconfirmed


def _publish(draft: Draft, batch: Batch) -> None:
    proposed = []
    for issue_id, member in batch.members.items():
        task = draft.durable.tasks[issue_id]
        assert task.chosen
        proposed.append(replace(proposals.proposal(draft, task, task.chosen), landed_as=member.merged))
    draft.ask(LANDING, DELIVERY, lambda id: Publish(id, batch.merge, tuple(proposed)), SendOnceRecorded)


def on_published(draft: Draft, answer: Published) -> None:
    if not draft.accept_answer(answer.id) or not (batch := draft.durable.batch):
        return
    if answer.obstacle:
        hold(draft, batch.members, answer.obstacle)
        _back_off(draft)
    else:
        draft.change_queue(tried=frozenset(), failures=0)
    if not answer.is_unknown:
        drop(draft)
    if answer.has_landed:
        landed.on_landed(draft, batch)


def hold(draft: Draft, issue_ids: Iterable[str], obstacle: str) -> None:
    """Record what keeps these issues from landing. People get one notification, and none when it recurs."""
    tasks, obstacle = [draft.durable.tasks[issue_id] for issue_id in issue_ids], draft.redact(obstacle)
    if newly_held := [task.issue for task in tasks if not task.obstacle]:
        names = [issue.identifier for issue in newly_held]
        draft.log("landing_held", f"{', '.join(names)} {obstacle}", newly_held[0].id)
        announcements.notify(draft, "landing_held", newly_held[0], obstacle, issues=names)
    for task in tasks:
        draft.change_task(task.issue.id, obstacle=obstacle)


def give_up(draft: Draft) -> None:
    """Drop the batch, and try again after a backoff."""
    drop(draft)
    _back_off(draft)


def _back_off(draft: Draft) -> None:
    failures = draft.state.queue.failures
    retry = draft.timer(min(FIRST_RETRY_MS << min(failures, 10), LONGEST_RETRY_MS))
    draft.change_queue(suspects=(), failures=failures + 1, retry=retry)


def _enter(draft: Draft, stage: BatchStage, **changes: Any) -> None:
    draft.durable.batches[BATCH] = replace(draft.durable.batches[BATCH], stage=stage, **changes)
    draft.change_queue(confirmed=frozenset(), retry=Timer())
    if stage == "passed":  # A read that is under way began too early.
        draft.state.to_confirm |= {*draft.durable.batches[BATCH].members}


def drop(draft: Draft) -> None:
    draft.durable.batches.pop(BATCH, None)


def _pass_key(batch: Batch) -> str:
    return f"{batch.merge.tree} {batch.hooks}"


def _names(state: State, batch: Batch) -> str:
    return ", ".join(state.durable.tasks[issue_id].issue.identifier for issue_id in batch.members)
