"""An agent hands its issue on only after `hooks.verify` has passed in its workspace.

The check may outlast the agent's call, Web and the daemon, so it is in the books, and the move is made from here.
"""

from typing import Any

from msgspec.structs import replace

from lorenz.coordinator import mail
from lorenz.coordinator.draft import Draft
from lorenz.coordinator.orders import send_orders
from lorenz.coordinator.state import Check, Run, Timer
from lorenz.model.issue import Comment, state_key
from lorenz.model.messages import TRACKER, CallTool, Checked, Handoff, HandoffAnswer, ToolResult
from lorenz.model.settings import TrackerSettings

PATIENCE_MS = 45_000  # MCP clients give up after 60 s.
UNCOLLECTED_MS = 5000
CANCELLATIONS = ("cancelled", "canceled", "duplicate", "won't do", "wont do", "won't fix", "wontfix", "not planned")
STILL_RUNNING = {
    "pending": True,
    "message": "The status has not changed yet: hooks.verify is still running. End your turn now, and leave the "
    "files as they are. If the check passes Lorenz changes the status; if it fails, its output is your next message.",
}


def needs_check(arguments: dict[str, Any], tracker: TrackerSettings) -> bool:
    status = arguments.get("status")
    return isinstance(status, str) and not tracker.is_active(status) and state_key(status) not in CANCELLATIONS


def is_own_issue(run: Run, arguments: dict[str, Any]) -> bool:
    """In doubt it is: trackers accept several spellings of an issue, and none may slip past the check."""
    named = _plain(str(arguments.get("issueId") or ""))
    own = {_plain(run.issue.id), _plain(run.issue.identifier)}
    return not named or named in own or run.issue.identifier.endswith(f"-{named}")


def on_handoff(draft: Draft, request: Handoff) -> None:
    run = draft.books.runs.get(request.run)
    if run is None or (run.check and request.call in run.check.replaced):
        # Web repeats its question, also when the run has died during the check.
        draft.reply(HandoffAnswer(_refusal("a later call took this one's place" if run else "this run has ended")))
        return
    if not is_own_issue(run, request.arguments):
        draft.reply(HandoffAnswer(None))
        return
    check = run.check
    if not needs_check(request.arguments, draft.state.workflow_of(run).tracker):
        if check and not check.settled:
            draft.change_run(run, check=replace(check, settled=True))  # The agent has changed its mind.
        draft.reply(HandoffAnswer(None))
    elif check is None or check.call != request.call:
        number = (check.number if check else 0) + 1  # One under way began before the agent's latest edits.
        check = Check(
            number=number,
            call=request.call,
            tool=request.name,
            arguments=request.arguments,
            patience=draft.timer(PATIENCE_MS),
            replaced=tuple(call for call in (*check.replaced, check.call) if call in run.calls) if check else (),
        )
        draft.change_run(run, check=check)
        send_orders(draft, run.id)
    elif check.result and not check.caller_left:
        draft.change_run(run, check=replace(check, settled=True))
        draft.reply(HandoffAnswer(check.result))
    elif check.caller_left or check.patience.is_due(draft.now):
        draft.change_run(run, check=replace(check, caller_left=True))
        draft.reply(HandoffAnswer(ToolResult(STILL_RUNNING)))


def on_checked(draft: Draft, run: Run, checked: Checked | None) -> None:
    check = run.check
    if not check or not checked or checked.number != check.number or check.passed or check.result or check.settled:
        return
    kind = "verify_passed" if checked.failure is None else "verify_failed"
    draft.log(kind, f"{run.issue.identifier} before the move to {check.arguments['status']}", run.issue.id)
    if checked.failure is None:
        draft.change_run(run, check=replace(check, passed=True))
        draft.confirm(run.issue.id)  # A person may have moved it meanwhile, and the move must not undo that.
    else:
        _refuse(draft, run, check, f"hooks.verify failed. Fix this, then call {check.tool} again.\n\n{checked.failure}")


def on_moved(draft: Draft, result: ToolResult) -> None:
    draft.answered(result.call)
    for run in list(draft.books.runs.values()):
        if run.check and run.check.call == result.call and not run.check.result:
            calls = {call: timer for call, timer in run.calls.items() if call != _note(run)}
            draft.change_run(run, check=replace(run.check, result=result), wrote=True, calls=calls)
            draft.confirm(run.issue.id)


def on_tick(draft: Draft, run: Run) -> None:
    run = draft.books.runs[run.id]
    if not (check := run.check) or check.settled:
        return
    if check.result is None:
        if check.passed and run.stop:
            move(draft, run)
    elif check.caller_left or Timer(check.patience.since, PATIENCE_MS + UNCOLLECTED_MS).is_due(draft.now):
        if check.result.is_error:
            mail.post(draft, run.issue, Comment(draft.now, "lorenz", _text(check.result.payload)), run)
        draft.change_run(run, check=replace(check, settled=True, caller_left=True))


def move(draft: Draft, run: Run) -> None:
    """Call it when the issue has just been read. It makes the move that a passed check waits for, if there is one."""
    check, topic = run.check, _note(run)
    if not (check and check.passed) or check.result or check.settled or topic in draft.state.questions:
        return
    if state_key(run.issue.state) == state_key(check.arguments["status"]):  # The last Coordinator died over it.
        draft.change_run(run, check=replace(check, result=ToolResult({"ok": True})))
        return
    if run.stop and not run.stop.resume:
        _refuse(draft, run, check, f"this run is ending: {run.stop.reason}")
        return
    tracker = draft.state.workflow_of(run).tracker
    draft.change_run(run, calls=run.calls | {topic: draft.timer(2 * PATIENCE_MS)})
    draft.ask(
        topic, TRACKER, lambda _: CallTool(check.call, "", tracker, run.issue.id, check.tool, check.arguments, True)
    )


def _refuse(draft: Draft, run: Run, check: Check, why: str) -> None:
    draft.change_run(run, check=replace(check, result=_refusal(why)))


def _refusal(why: str) -> ToolResult:
    return ToolResult({"error": {"message": f"The status was not changed: {why}"}}, is_error=True)


def _note(run: Run) -> str:
    return f"handoff of {run.id}"


def _plain(name: str) -> str:
    return name.strip().lstrip("#").casefold()


def _text(failure: Any) -> str:
    match failure:
        case {"error": {"message": str(message)}}:
            return message
    return f"The status was not changed: {failure}"
