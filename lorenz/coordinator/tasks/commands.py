"""An operator's commands. Each returns what to tell the operator."""

from msgspec.structs import replace

from lorenz.coordinator.delivery import readiness, rounds
from lorenz.coordinator.dispatch import accounts
from lorenz.coordinator.draft import Draft
from lorenz.coordinator.runs import approvals
from lorenz.coordinator.runs.orders import stop
from lorenz.coordinator.tasks import announcements, lifecycle, messages, parking
from lorenz.model.issue import Comment, Issue
from lorenz.model.messages import Stop
from lorenz.model.operator import Command, Done
from lorenz.model.task import IssueSpend, Task

REMEMBERED_COMMANDS = 200
ATTACHED_MS = 30_000  # `lorenz attach` renews it, so one that was killed holds nothing for long.


class Refused(Exception):
    """The command cannot be carried out. The text tells the operator why."""


def on_command(draft: Draft, command: Command) -> None:
    if command.id not in draft.durable.commands:
        try:
            remember(draft, command.id, _carry_out(draft, command))
        except Refused as refusal:
            draft.reply(Done(str(refusal), ok=False))
            return
    draft.reply(Done(draft.durable.commands[command.id][1]))


def remember(draft: Draft, command_id: str, answer: str) -> None:
    commands = draft.durable.commands
    if len(commands) >= REMEMBERED_COMMANDS:
        del commands[min(commands, key=commands.__getitem__)]
    commands[command_id] = (draft.now, answer)


def _carry_out(draft: Draft, command: Command) -> str:
    if draft.state.storage_error and command.verb in ("say", "rework"):
        raise Refused(f"The message could not be kept: {draft.state.storage_error}")
    if command.verb in ("pause", "resume"):
        return _pause(draft, command.verb == "pause")
    if command.issue is None:
        raise Refused(f"Name the issue to {command.verb}.")
    is_finished = draft.state.workflow.tracker.is_terminal(command.issue.state)
    if is_finished and not draft.state.runs_of(command.issue.id) and command.verb in ("say", "cancel"):
        raise Refused(f"{command.issue.identifier} is {command.issue.state} and has no run. Reopen it first.")
    task = draft.state.find_open_task(command.issue.id)
    is_about_its_attachment = task and task.attached and command.verb in ("attach", "detach")
    if task and readiness.may_have_landed(draft.state, task) and not is_about_its_attachment:
        raise Refused(f"{command.issue.identifier} has landed, or is landing just now. Reopen it afterwards to go on.")
    if command.verb == "rework":
        return _rework(draft, command.issue, command)
    if command.verb in ("attach", "detach"):
        return _attach(draft, command.issue) if command.verb == "attach" else _detach(draft, command.issue, command)
    if command.verb == "say":
        return _say(draft, command.issue, command)
    if command.verb in ("approve", "deny"):
        return _decide(draft, command.issue, command)
    return _cancel(draft, command.issue, command.author) if command.verb == "cancel" else _retry(draft, command.issue)


def _pause(draft: Draft, paused: bool) -> str:
    if not paused:
        accounts.probe_now(draft)
    if paused != draft.durable.totals.paused:
        draft.change_totals(paused=paused)
        draft.log("dispatch_paused" if paused else "dispatch_resumed", f"running={len(draft.durable.runs)}")
        draft.poll_soon()
    return "Paused: live runs go on, and no new one starts until `lorenz resume`." if paused else "Resumed."


def _task_of(draft: Draft, issue: Issue) -> Task:
    task = lifecycle.open_task(draft, issue)
    if lifecycle.is_another_card(task, issue):
        draft.confirm(issue.id)
        raise Refused(f"An earlier card with the number {issue.identifier} is being put away. Try again in a moment.")
    return task


def _say(draft: Draft, issue: Issue, command: Command) -> str:
    if command.slot is not None:
        _require_slot(_worked_on(draft, issue), command.slot)
    task = _with_room_for(draft, issue, command.text)
    if runs := messages.post(draft, issue.id, Comment(draft.now, command.author, command.text), command.slot):
        return f"Sent to {', '.join(run.id for run in runs)}: now if the agent can be steered, else as its next turn."
    if task.phase == "asking":
        return f"{issue.identifier} goes on with that answer."
    return f"{issue.identifier} has no agent at work, so the message goes with its next run."


def _with_room_for(draft: Draft, issue: Issue, text: str) -> Task:
    if not text.strip():
        raise Refused("The message is empty.")
    if len(text.encode()) > messages.MAX_MESSAGE_BYTES:
        raise Refused(f"The message is over {messages.MAX_MESSAGE_BYTES >> 10} KiB. Put it in a file and name that.")
    if not messages.has_room(draft.state, task := _task_of(draft, issue), text):
        raise Refused(
            f"{messages.MAX_WAITING_BYTES >> 10} KiB of messages already wait for {issue.identifier}'s agent."
        )
    return task


def _worked_on(draft: Draft, issue: Issue) -> Task:
    task = draft.durable.tasks.get(issue.id)
    if task is None or not task.slots or lifecycle.is_another_card(task, issue):
        raise Refused(f"No agent has worked on {issue.identifier}. `lorenz why {issue.identifier}` says why.")
    return task


def _require_slot(task: Task, slot: int | None) -> None:
    if slot is not None and not 0 <= slot < task.size:
        raise Refused(f"{task.issue.identifier} has no slot {slot}. It has {task.size}, which count from 0.")


def _require_commit(task: Task, commit: str) -> None:
    name = task.issue.identifier
    if not task.is_open:
        raise Refused(f"{name} has been finished meanwhile: {task.cause}. `lorenz rework {name} TEXT` reopens it.")
    if not any(slot.submission and slot.submission.is_named_by(commit) for slot in task.slots.values()):
        raise Refused(f"{name} has submitted other work since {commit[:8]}. Read that, and then send it back.")


def _rework(draft: Draft, issue: Issue, command: Command) -> str:
    _require_slot(task := _worked_on(draft, issue), command.slot)
    if command.commit:
        _require_commit(task, command.commit)
    _with_room_for(draft, issue, command.text)
    # Only a later change of its state is a person's change of mind.
    task = draft.change_task(issue.id, issue=replace(issue, blockers=draft.durable.tasks[issue.id].issue.blockers))
    rounds.rework(draft, task, Comment(draft.now, command.author, command.text), command.slot)
    announcements.post_copy(
        draft, issue, f"Sent back by the {command.author}:\n\n{draft.redactor().code(command.text)}"
    )
    draft.confirm(issue.id)
    return f"{issue.identifier} goes back to its agent."


def _attach(draft: Draft, issue: Issue) -> str:
    if not (task := _worked_on(draft, issue)).is_open:
        raise Refused(f"{issue.identifier} is finished, so its workspace has been removed. Reopen it first.")
    if not task.attached:
        draft.log("issue_attached", f"{issue.identifier} is held for a person", issue.id)
    draft.change_task(issue.id, attached=draft.timer(ATTACHED_MS))
    for run in draft.state.runs_of(issue.id):
        stop(draft, run, Stop("a person attached to it", resume=True))
    return f"{issue.identifier} is held."


def _detach(draft: Draft, issue: Issue, command: Command) -> str:
    if (task := _worked_on(draft, issue)).is_open:
        lifecycle.detach(draft, issue.id, "it was handed back")
        comment = Comment(draft.now, command.author, command.text)
        if command.text.strip() and task.phase == "parked":
            messages.post(draft, issue.id, comment, command.slot)
        elif command.text.strip():
            rounds.rework(draft, draft.durable.tasks[issue.id], comment, command.slot)
    return f"{issue.identifier} is handed back."


def _decide(draft: Draft, issue: Issue, command: Command) -> str:
    if decided := approvals.decide(draft, issue, command.verb == "approve", command.author, command.text or None):
        return decided
    raise Refused(f"{issue.identifier} has no {'such ' if command.text else ''}request that waits for approval.")


def _cancel(draft: Draft, issue: Issue, author: str) -> str:
    task, runs = _task_of(draft, issue), draft.state.runs_of(issue.id)
    for run in runs:
        stop(draft, run, Stop(f"canceled by the {author}"))
    lifecycle.lapse_forge_approvals(draft, issue.id)
    if task.phase != "parked":
        draft.change_task(issue.id, issue=issue)  # Only a later change of its state ends the park.
        draft.confirm(issue.id)  # A read that is under way may be older.
        parking.park(draft, issue.id, f"canceled by the {author}")
    stopping = f"Stopping {', '.join(run.id for run in runs)}. " if runs else ""
    return f"{stopping}{issue.identifier} is parked until `lorenz retry {issue.identifier}`, or a change of its state."


def _retry(draft: Draft, issue: Issue) -> str:
    task = draft.durable.tasks.get(issue.id)
    if task and task.phase == "asking":
        messages.end_questions(draft, issue.id)
        return f"{issue.identifier} goes on with no answer."
    waiting = [index for index, slot in task.slots.items() if slot.retry] if task else []
    for index in waiting:
        draft.change_slot(issue.id, index, retry=draft.timer(0))
    draft.poll_soon()
    if task and task.phase == "parked":
        parking.unpark(draft, issue.id, "retried")
    elif task and not draft.state.runs_of(issue.id):
        draft.change_task(issue.id, spend=IssueSpend())
    if task is None or not (waiting or task.phase == "parked"):
        return f"{issue.identifier} was neither parked nor backing off. `lorenz why {issue.identifier}` says more."
    if task.phase != "parked":
        draft.log("retry_requested", f"{issue.identifier} retried", issue.id)
    return f"{issue.identifier} runs again as soon as the gates allow."
