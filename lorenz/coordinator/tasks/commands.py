"""An operator's commands. Each returns what to tell the operator."""

from lorenz.coordinator.dispatch import accounts
from lorenz.coordinator.draft import Draft
from lorenz.coordinator.runs import approvals
from lorenz.coordinator.runs.orders import stop
from lorenz.coordinator.tasks import lifecycle, messages, parking
from lorenz.model.issue import Comment, Issue
from lorenz.model.messages import Stop
from lorenz.model.operator import Command, Done
from lorenz.model.task import IssueSpend, Task

REMEMBERED_COMMANDS = 200


class Refused(Exception):
    pass


def on_command(draft: Draft, command: Command) -> None:
    commands = draft.durable.commands
    if command.id not in commands:
        try:
            commands[command.id] = (draft.now, _obey(draft, command))
        except Refused as refusal:
            draft.reply(Done(str(refusal), ok=False))
            return
    draft.reply(Done(commands[command.id][1]))
    if len(commands) > REMEMBERED_COMMANDS:
        del commands[min(commands.keys() - {command.id}, key=commands.__getitem__)]


def _obey(draft: Draft, command: Command) -> str:
    if draft.state.options.dry_run:
        raise Refused("This daemon is a dry run, so it changes nothing. Start it without --dry-run.")
    if draft.state.storage_error and command.verb == "say":
        raise Refused(f"The message could not be kept: {draft.state.storage_error}")
    if command.verb in ("pause", "resume"):
        return _pause(draft, command.verb == "pause")
    if command.issue is None:
        raise Refused(f"Name the issue to {command.verb}.")
    is_finished = draft.state.workflow.tracker.is_terminal(command.issue.state)
    if is_finished and not draft.state.runs_of(command.issue.id) and command.verb in ("say", "cancel"):
        raise Refused(f"{command.issue.identifier} is {command.issue.state} and has no run. Reopen it first.")
    if command.verb == "say":
        return _say(draft, command.issue, command.author, command.text)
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


def _say(draft: Draft, issue: Issue, author: str, text: str) -> str:
    if not text.strip():
        raise Refused("The message is empty.")
    if len(text.encode()) > messages.MAX_MESSAGE_BYTES:
        raise Refused(f"The message is over {messages.MAX_MESSAGE_BYTES >> 10} KiB. Put it in a file and name that.")
    if not messages.has_room(draft.state, _task_of(draft, issue), text):
        raise Refused(
            f"{messages.MAX_WAITING_BYTES >> 10} KiB of messages already wait for {issue.identifier}'s agent."
        )
    if runs := messages.post(draft, issue.id, Comment(draft.now, author, text)):
        return f"Sent to {', '.join(run.id for run in runs)}: now if the agent can be steered, else as its next turn."
    return f"{issue.identifier} has no agent at work, so the message goes with its next run."


def _decide(draft: Draft, issue: Issue, command: Command) -> str:
    if decided := approvals.decide(draft, issue, command.verb == "approve", command.author, command.text or None):
        return decided
    raise Refused(f"{issue.identifier} has no {'such ' if command.text else ''}request that waits for approval.")


def _cancel(draft: Draft, issue: Issue, author: str) -> str:
    task, runs = _task_of(draft, issue), draft.state.runs_of(issue.id)
    for run in runs:
        stop(draft, run, Stop(f"canceled by the {author}"))
    if task.phase != "parked":
        draft.change_task(issue.id, issue=issue)  # Only a later change of its state ends the park.
        draft.confirm(issue.id)  # A read that is under way may be older.
        parking.park(draft, issue.id, f"canceled by the {author}")
    stopping = f"Stopping {', '.join(run.id for run in runs)}. " if runs else ""
    return f"{stopping}{issue.identifier} is parked until `lorenz retry {issue.identifier}`, or a change of its state."


def _retry(draft: Draft, issue: Issue) -> str:
    task = draft.durable.tasks.get(issue.id)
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
