"""Opening and closing a task.

A finished task stays in the ledger but leaves the Coordinator's memory. The actor recalls it before an event that
may concern it.
"""

from difflib import SequenceMatcher

from msgspec.structs import replace

from actors.wire import Message
from lorenz.coordinator.dispatch.locations import location_for
from lorenz.coordinator.draft import Draft
from lorenz.coordinator.events import TasksRecalled
from lorenz.coordinator.records.jobs import Removal
from lorenz.coordinator.state import LOOKUP, State
from lorenz.coordinator.tasks import follow_ups, phases
from lorenz.model.issue import Issue, state_key
from lorenz.model.messages import Fetched, LiveJobs
from lorenz.model.operator import Command, Land
from lorenz.model.runs import THIS_MACHINE
from lorenz.model.task import Slot, Task

REWORDED_LIKENESS = 0.5


def ids_to_recall(state: State, event: Message) -> set[str]:
    match event:
        case Fetched() if LOOKUP in state.requests and getattr(state.requests[LOOKUP].message, "id", "") == event.id:
            ids = {issue.id for issue in event.listing.issues}
        case Command(issue=Issue() as issue):
            ids = {issue.id}
        case Land(issue_ids=named):
            ids = {*(named or ())}
        case LiveJobs():
            ids = {state.durable.jobs[job.id].issue.id for job in event.ended if job.id in state.durable.jobs}
        case _:
            return set()
    return ids - state.durable.tasks.keys()


def on_recalled(draft: Draft, event: TasksRecalled) -> None:
    for task in event.tasks:
        draft.durable.tasks.setdefault(task.issue.id, task)


def on_tick(draft: Draft) -> None:
    """Drop finished tasks from memory. This runs first in its step, so an earlier step has recorded them."""
    if not draft.state.storage_error:
        for issue_id in [issue_id for issue_id, task in draft.durable.tasks.items() if not task.is_open]:
            del draft.durable.tasks[issue_id]
    for task in [task for task in draft.durable.tasks.values() if task.attached and task.attached.is_due(draft.now)]:
        detach(draft, task.issue.id, "`lorenz attach` is gone")


def detach(draft: Draft, issue_id: str, cause: str) -> None:
    task = draft.change_task(issue_id, attached=None)
    draft.log("issue_detached", f"{task.issue.identifier} {cause}", issue_id)
    draft.confirm(issue_id)
    draft.poll_soon()


def is_another_card(task: Task, issue: Issue) -> bool:
    """Whether a number has been given to a new issue, as on a board of files. An edit does not make one."""
    old = task.issue
    if old.created_at == issue.created_at:
        return False
    has_other_title, has_other_text = old.title != issue.title, old.description != issue.description
    if task.missing:
        return has_other_title or has_other_text
    # It may have been deleted unseen: when it was finished, or while no daemon ran.
    has_kept_its_text = issue.description and not has_other_text
    if not has_other_title or has_kept_its_text:
        return False
    if not task.is_open:
        return True
    # Some editors save a card as a new file, so a reworded title is still an edit.
    is_reworded = SequenceMatcher(None, old.title.casefold(), issue.title.casefold()).ratio() >= REWORDED_LIKENESS
    return task.phase != "working" and old.created_at is not None and not is_reworded


def open_task(draft: Draft, issue: Issue) -> Task:
    """The issue's task, which is made or reopened if need be."""
    tasks = draft.durable.tasks
    task = tasks.get(issue.id)
    if task is None:
        tasks[issue.id] = Task(issue=issue, cause="it has not started", since=draft.now)
    elif not task.is_open and is_another_card(task, issue):
        draft.log("issue_replaced", f"{issue.identifier} is a new issue under the number of a deleted one", issue.id)
        follow_ups.forget(draft, issue.id)
        draft.poll_soon()
        if draft.state.options.once:  # Its only poll cannot start the card while the old workspace is being removed.
            draft.change_polling(count=0)
        if task.missing:  # Else its workspace went when it was finished.
            _remove_workspaces(draft, task)
        tasks[issue.id] = Task(issue=issue, generation=task.generation + 1, cause="it has not started", since=draft.now)
    elif not task.is_open:
        if task.landed:  # What it submitted is in the base now.
            slots = {index: replace(slot, submission=None) for index, slot in task.slots.items()}
            draft.change_task(issue.id, slots=slots, landed=None, builds_on=(), pull=None)
        draft.change_task(issue.id, issue=issue, missing=None, parked_for=None, choice=None)
        phases.enter(draft, issue.id, "queued", "it was reopened")
        if task.parked_for is not None and state_key(issue.state) == state_key(task.issue.state):
            phases.enter(draft, issue.id, "parked", task.parked_for)
    return tasks[issue.id]


def send_back(draft: Draft, task: Task) -> None:
    """The issue is active again, so the slots of the round work on. After a person's move, all slots do."""
    task = withdraw_approvals(draft, task.issue.id)
    slots = {
        index: replace(slot, finished=False, sent_back=True, attempt=0, retry=None)
        for index, slot in task.slots.items()
        if index in task.returning or not task.returning or draft.state.unheard(task, index)
    }
    if not task.returning:  # A person's move.
        draft.change_task(task.issue.id, choice=None, spend=replace(task.spend, rounds=0))
        lapse_forge_approvals(draft, task.issue.id)
    draft.change_task(task.issue.id, handed_back=False, returning=(), obstacle=None, slots=task.slots | slots)
    draft.log("issue_sent_back", f"{task.issue.identifier} moved to {task.issue.state}", task.issue.id)
    draft.poll_soon()


def withdraw_approvals(draft: Draft, issue_id: str) -> Task:
    for index, slot in draft.durable.tasks[issue_id].slots.items():
        if slot.submission and slot.submission.approval:
            draft.change_slot(issue_id, index, submission=replace(slot.submission, approval=None))
    return draft.durable.tasks[issue_id]


def lapse_forge_approvals(draft: Draft, issue_id: str) -> None:
    """Stop counting the forge's approvals. It still shows them, but a person has decided otherwise."""
    if pull := draft.durable.tasks[issue_id].pull:
        draft.change_pull(issue_id, lapsed=(*pull.lapsed, *pull.approvals))


def close_finished(draft: Draft, task: Task) -> None:
    """Close the task of an issue that is finished or has landed. It keeps its spend, and where its work went."""
    issue = task.issue
    for message in task.messages:
        if not any(slot.heard >= message.number for slot in task.slots.values()):
            draft.log("message_dropped", f"{issue.identifier} {message.author}: the issue was finished first", issue.id)
    if _remove_workspaces(draft, task):
        draft.log("workspace_cleanup", f"{issue.identifier} terminal", issue.id)
    slots = {
        index: Slot(
            location=it.location,
            earlier_locations=it.earlier_locations,
            agent_kind=it.agent_kind,
            submission=it.submission,
            work=it.work,
            sent_back=bool(it.submission and it.work and it.work.branch),  # A new workspace starts from that.
        )
        for index, it in task.slots.items()
    }
    draft.change_task(issue.id, slots=slots, messages=(), cursor=None, handed_back=False, returning=(), attached=None)
    if landed := task.landed:
        phases.enter(draft, issue.id, "landed", f"it landed on {landed.where}")
    else:
        withdraw_approvals(draft, issue.id)
        lapse_forge_approvals(draft, issue.id)
        phases.enter(draft, issue.id, "closed", f"it was moved to {issue.state}")
    for other in draft.state.open_tasks() if draft.state.workflow.delivery else ():
        if any(each.id == issue.id for each in other.issue.blockers):
            draft.confirm(other.issue.id)  # Its own copy of this one's state is out of date.


def close_missing(draft: Draft, task: Task) -> None:
    """Close the task of an issue that is gone. Its workspace and conversations stay, in case it comes back."""
    withdraw_approvals(draft, task.issue.id)
    draft.change_task(task.issue.id, parked_for=task.cause if task.phase == "parked" else None)
    phases.enter(draft, task.issue.id, "closed", "the tracker no longer has it")


def _remove_workspaces(draft: Draft, task: Task) -> bool:
    state = draft.state
    # A disposable worker takes its workspaces along when it goes.
    hosts = {"", *(status.worker.host for status in state.workers)}
    left = [each for each in task.folders() if each.worker.host in hosts or not state.workflow.worker.disposable]
    if not left and task.folders() and state.workflow.workspace.repo:
        # Only the home repository still has its leftovers, and a removal on this machine saves them from there.
        left = [location_for(state.workflow, task.issue.identifier, THIS_MACHINE)]
    for location in left:
        draft.add_job(Removal(issue=task.issue, owner=state.owner_of(task), location=location))
    return bool(left)
