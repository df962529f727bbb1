"""An operator's commands. Each returns what to tell the operator."""

from msgspec.structs import replace

from lorenz.coordinator import accounts, approvals, budgets, mail, parking
from lorenz.coordinator.draft import Draft
from lorenz.coordinator.orders import stop
from lorenz.model.issue import Comment, Issue
from lorenz.model.messages import Stop
from lorenz.model.operator import Command, Done

REMEMBERED_COMMANDS = 200


class Refused(Exception):
    pass


def on_command(draft: Draft, command: Command) -> None:
    commands = draft.books.commands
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
    if paused != draft.books.totals.paused:
        draft.change_totals(paused=paused)
        draft.log("dispatch_paused" if paused else "dispatch_resumed", f"running={len(draft.books.runs)}")
        draft.poll_soon()
    return "Paused: live runs go on, and no new one starts until `lorenz resume`." if paused else "Resumed."


def _say(draft: Draft, issue: Issue, author: str, text: str) -> str:
    if not text.strip():
        raise Refused("The message is empty.")
    if len(text.encode()) > mail.MAX_MESSAGE_BYTES:
        raise Refused(f"The message is over {mail.MAX_MESSAGE_BYTES >> 10} KiB. Put it in a file and name that.")
    if not mail.has_room(draft.state, issue, text):
        raise Refused(f"{mail.MAX_WAITING_BYTES >> 10} KiB of messages already wait for {issue.identifier}'s agent.")
    if runs := mail.post(draft, issue, Comment(draft.now, author, text)):
        return f"Sent to {', '.join(run.id for run in runs)}: now if the agent can be steered, else as its next turn."
    return f"{issue.identifier} has no live run, so the message goes with its next one."


def _decide(draft: Draft, issue: Issue, command: Command) -> str:
    if decided := approvals.decide(draft, issue, command.verb == "approve", command.author, command.text or None):
        return decided
    raise Refused(f"{issue.identifier} has no {'such ' if command.text else ''}request that waits for approval.")


def _cancel(draft: Draft, issue: Issue, author: str) -> str:
    runs = draft.state.runs_of(issue.id)
    for run in runs:
        stop(draft, run, Stop(f"canceled by the {author}"))
    if issue.id not in draft.books.parked:
        parking.park(draft, issue, f"canceled by the {author}")
    stopping = f"Stopping {', '.join(run.id for run in runs)}. " if runs else ""
    return f"{stopping}{issue.identifier} is parked until `lorenz retry {issue.identifier}`, or a change of its state."


def _retry(draft: Draft, issue: Issue) -> str:
    books = draft.books
    budgets.renew(draft, issue.id)
    was_parked = books.parked.pop(issue.id, None)
    waiting = {key: retry for key, retry in books.retries.items() if retry.issue.id == issue.id}
    books.retries |= {key: replace(retry, timer=draft.timer(0)) for key, retry in waiting.items()}
    draft.poll_soon()
    if not was_parked and not waiting:
        return f"{issue.identifier} was neither parked nor backing off. `lorenz why {issue.identifier}` says more."
    draft.log("issue_unparked" if was_parked else "retry_requested", f"{issue.identifier} retried", issue.id)
    return f"{issue.identifier} runs again as soon as the gates allow."
