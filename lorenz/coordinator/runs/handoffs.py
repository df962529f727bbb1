"""The hand-off: an agent moves its issue to a state which says that its work is ready.

Its Session gives it any message that waits, commits what it left, and runs `hooks.verify`. Then the issue and its
comments are read once more, and only then does the issue move. All that may outlast the agent's tool call, and a
restart of Web or the daemon. So its progress is stored with the run, and the Coordinator makes the move.
"""

from typing import Any

from msgspec.structs import replace

from actors.wire import Message
from lorenz.coordinator.delivery.readiness import hooks_digest
from lorenz.coordinator.delivery.stacks import commits_of
from lorenz.coordinator.draft import Draft
from lorenz.coordinator.records.runs import HandoffProgress, Run
from lorenz.coordinator.runs.orders import send_orders, stop
from lorenz.coordinator.state import READ_AGAIN_MS, State
from lorenz.coordinator.tasks import announcements, conversation, messages, moving
from lorenz.model.issue import Comment, is_cancellation, state_key
from lorenz.model.messages import (
    TRACKER,
    WEB,
    Answerable,
    CallTool,
    Checked,
    Handoff,
    HandoffAnswer,
    IssueMoved,
    MoveIssue,
    Stop,
    ToolResult,
)
from lorenz.model.settings import TrackerSettings
from lorenz.model.task import Submission, Task
from lorenz.model.time import Timer

CALL_WAIT_MS = 45_000  # MCP clients give up after 60 s.
UNCOLLECTED_MS = 5000
KEPT_OUTPUT = 1000  # Characters of a failed check, which fit in the comment that parks the issue.
STILL_RUNNING = {
    "pending": True,
    "message": "The status has not changed yet: your work is still being checked. End your turn now, and leave the "
    "files as they are. If the check passes Lorenz changes the status; if it fails, its output is your next message.",
}
SLOT_FINISHED = {
    "ok": True,
    "message": "Your work is handed off. Other agents have this issue too, and Lorenz changes its status when the last "
    "has finished. End your turn now.",
}
MESSAGES_CAME = "messages arrived during the check. Act on them, then call {tool} again."
REFUSALS = {
    "messages": "read these messages first. Act on them, then call {tool} again.",
    "commit": "your work could not be handed off. Fix this, then call {tool} again.",
    "verify": "hooks.verify failed. Fix this, then call {tool} again.",
}


def is_handoff_state(state: str, tracker: TrackerSettings) -> bool:
    """Whether an agent that moves its issue there says that the work is ready."""
    return not tracker.is_active(state) and not is_cancellation(state)


def on_handoff(draft: Draft, request: Handoff) -> None:
    """Web repeats its request until it has an answer, so this both begins a hand-off and reports how it went."""
    run = draft.durable.runs.get(request.run)
    is_replaced = run and run.handoff and request.call in run.handoff.replaced
    if run is None or is_replaced:
        # Web repeats its question, also when the run has died during the check.
        draft.reply(HandoffAnswer(_refusal("a later call took this one's place" if run else "this run has ended")))
        return
    handoff, workflow = run.handoff, draft.state.workflow_of(run)
    if workflow.delivery and is_cancellation(request.state):
        refusal = "only a person may close this issue unfinished. Call lorenz_ask, and say why it should be."
        draft.reply(HandoffAnswer(_refusal(refusal)))
    elif run.has_concluded and not workflow.tracker.is_active(request.state):
        draft.reply(HandoffAnswer(_refusal("this issue now waits for an answer, or for its parts. End your turn.")))
    elif not is_handoff_state(request.state, workflow.tracker):
        if handoff:
            settle(draft, run)
            _change(draft, run, stage="settled")  # The agent has changed its mind.
        draft.reply(HandoffAnswer(None))
    elif handoff is None or handoff.call != request.call:
        if run.id in draft.state.sessions:  # After a restart its Session must first say which checks it has made.
            _begin(draft, run, request)
    elif handoff.result and not handoff.caller_left:
        _change(draft, messages.mark_heard(draft, run, handoff.heard), stage="settled")
        draft.reply(HandoffAnswer(handoff.result))
        send_orders(draft, run.id)
    elif handoff.caller_left or handoff.patience.is_due(draft.now):
        _change(draft, run, caller_left=True)
        draft.reply(HandoffAnswer(ToolResult(STILL_RUNNING)))


def _begin(draft: Draft, run: Run, request: Handoff) -> None:
    earlier, workflow = run.handoff, draft.state.workflow_of(run)
    is_redirected = workflow.delivery is not None and workflow.tracker.is_terminal(request.state)
    settle(draft, run)
    handoff = HandoffProgress(
        number=_last_check(draft.state, run) + 1,  # A check that is under way began before the latest edits.
        call=request.call,
        tool=request.name,
        arguments=request.arguments,
        state=workflow.delivery.review_state if workflow.delivery and is_redirected else request.state,
        summary=draft.redactor().code(request.summary or ""),
        is_own_move=is_redirected or request.summary is not None,
        patience=draft.timer(CALL_WAIT_MS),
        replaced=tuple(call for call in (*earlier.replaced, earlier.call) if call in run.calls) if earlier else (),
    )
    draft.change_run(run, handoff=handoff)
    send_orders(draft, run.id)


def _last_check(state: State, run: Run) -> int:
    """The number of the run's latest check. Its Session may know a later one than a ledger whose disk was full."""
    session = state.sessions.get(run.id)
    reported = session.report.checked if session else None
    return max(run.handoff.number if run.handoff else 0, reported.number if reported else 0)


def on_checked(draft: Draft, run: Run, checked: Checked | None) -> None:
    handoff, issue = run.handoff, run.issue
    if handoff is None or handoff.stage != "checking":
        return
    if checked is None or checked.number != handoff.number:
        return  # It is the result of an earlier check.
    verifies = "verify" in draft.state.workflow_of(run).hooks.scripts
    if verifies and checked.step == "verify":
        kind = "verify_passed" if checked.failure is None else "verify_failed"
        draft.log(kind, f"{issue.identifier} before the move to {handoff.state}", issue.id)
        draft.change_run(run, failed_check=checked.failure and _end_of(checked.failure))
    if checked.failure is not None:
        _change(draft, run, heard=checked.heard)
        _answer(draft, run, _refusal(f"{REFUSALS[checked.step].format(tool=handoff.tool)}\n\n{checked.failure}"))
        return
    work = checked.work or draft.durable.tasks[issue.id].slot(run.slot).work
    submission = _submission(draft, run, handoff, checked)
    draft.change_slot(issue.id, run.slot, submission=submission, sent_back=False, work=work)
    _change(draft, draft.change_run(run, submitted=checked.commit), stage="passed")
    draft.confirm(issue.id)  # A person may have moved it or commented meanwhile, and the move must not pass over that.


def _submission(draft: Draft, run: Run, handoff: HandoffProgress, checked: Checked) -> Submission:
    workflow, work = draft.state.workflow_of(run), checked.work
    verifies, state = "verify" in workflow.hooks.scripts, state_key(handoff.state)
    earlier = draft.durable.tasks[run.issue.id].slot(run.slot).submission
    verdict = earlier.verdict if earlier and earlier.commit == checked.commit else None
    changes_files = work and work.commit == checked.commit and work.files
    return Submission(
        verdict=verdict if verdict and verdict.verdict == "changes" else None,  # The same commit keeps its objection.
        slot=run.slot,
        commit=checked.commit,
        summary=handoff.summary,
        verified=verifies,
        state=handoff.state,
        at=draft.now,
        run_number=run.number,
        worked_in=run.issue.state,
        # A move to a state such as Blocked hands the issue back, but says that the work is not ready.
        is_offered=state == state_key(workflow.tracker.review_state or "") or "review" in state,
        is_empty=not changes_files,
        passed_hooks=hooks_digest(workflow.hooks) if verifies and checked.is_exact else None,
        stacked_on=commits_of(run.stack),
    )


def on_read(draft: Draft, run_id: str) -> None:
    """Go on with a hand-off whose check has passed, now that its issue has been read again."""
    handoff, session = draft.durable.runs[run_id].handoff, draft.state.sessions.get(run_id)
    if handoff and handoff.stage == "passed" and session:
        draft.state.sessions[run_id] = replace(session, confirmed_handoff=handoff.number)
        proceed(draft, run_id)


def proceed(draft: Draft, run_id: str) -> None:
    """Act on a check that has passed, once the issue and its comments have been read since."""
    state, run, session = draft.state, draft.durable.runs[run_id], draft.state.sessions.get(run_id)
    handoff, task = run.handoff, draft.durable.tasks[run.issue.id]
    if handoff is None or handoff.stage != "passed":
        return
    if session is None or session.confirmed_handoff != handoff.number:
        return  # The issue has not been read since the check.
    if run.issue.id in state.unread_comments or moving.topic(run.issue.id) in state.requests:
        return
    if state_key(run.issue.state) == state_key(handoff.state):  # As when the last Coordinator died over the move.
        _mark_finished(draft, run, handoff)
        _on_move_made(draft, run, ToolResult({"ok": True}))
    elif run.stop and not _may_still_move(run, state.workflow_of(run).tracker):
        _answer(draft, run, _refusal(f"this run is ending: {run.stop.reason}"))
    elif state.unheard(task, run.slot):
        _change(draft, run, stage="checking", number=handoff.number + 1)  # Its first step gives them to the agent.
        send_orders(draft, run.id)
    else:
        _finish_slot(draft, run, handoff)


def _may_still_move(run: Run, tracker: TrackerSettings) -> bool:
    """Whether a run that was told to stop may move its issue. It may undo its own move, but not a person's."""
    assert run.stop
    is_where_it_was_left = tracker.is_active(run.issue.state) or state_key(run.issue.state) == state_key(run.moved_to)
    return is_where_it_was_left and (run.stop.resume or run.stop.outcome == "success")


def _finish_slot(draft: Draft, run: Run, handoff: HandoffProgress) -> None:
    """Move the issue if this is its last slot to finish. Otherwise only this slot's run ends."""
    state, issue_id = draft.state, run.issue.id
    task = _mark_finished(draft, run, handoff)
    is_last = task.handed_back or state.is_ready_to_move(task)
    is_agreed = run.size == 1 or state_key(moving.destination(state, task)) == state_key(handoff.state)
    if is_last and is_agreed:
        topic, tracker = moving.topic(issue_id), state.workflow_of(run).tracker
        draft.change_run(run, calls=run.calls | {topic: draft.timer(2 * CALL_WAIT_MS)})
        call: Message = CallTool(handoff.call, "", tracker, issue_id, handoff.tool, handoff.arguments, repeatable=True)
        if handoff.is_own_move:
            call = MoveIssue(handoff.call, tracker, issue_id, handoff.state)
        draft.ask(topic, TRACKER, lambda _: call, moving.sending(state))
    else:
        draft.log("slot_finished", f"{run.issue.identifier} slot={run.slot}", issue_id)
        _answer(draft, run, ToolResult(SLOT_FINISHED))
        stop(draft, run, Stop("it has handed its work off", "success", after_turn=True))


def _mark_finished(draft: Draft, run: Run, handoff: HandoffProgress) -> Task:
    if not handoff.is_posted:
        _announce(draft, run, handoff.summary)
        _change(draft, run, is_posted=True)
    return draft.change_slot(run.issue.id, run.slot, finished=True)


def _announce(draft: Draft, run: Run, summary: str) -> None:
    if submission := draft.durable.tasks[run.issue.id].slot(run.slot).submission:
        conversation.record_submission(draft, run.issue.id, submission, run.agent_kind, summary)
    if summary:
        who = "The agent" if run.size == 1 else f"The agent of slot {run.slot} ({run.agent_kind})"
        what = f"commit {run.submitted[:8]}" if run.submitted else "its work"
        announcements.post_copy(draft, run.issue, f"{who} has submitted {what}:\n\n{summary}")


def on_tool_result(draft: Draft, result: ToolResult) -> None:
    topic, call = draft.answered(result.call)
    if not topic or _on_move_ended(draft, call.issue_id, result):
        return
    if not result.is_error and draft.state.find_open_task(call.issue_id):
        draft.change_task(call.issue_id, handed_back=True)


def on_moved(draft: Draft, request: MoveIssue, answer: IssueMoved) -> bool:
    """Returns whether a hand-off was waiting for that move."""
    message = f"Your work is handed off, and the issue is in {request.state}. End your turn now."
    result = _refusal(answer.error) if answer.error else ToolResult({"ok": True, "message": message})
    return _on_move_ended(draft, request.issue_id, replace(result, call=request.id))


def _on_move_ended(draft: Draft, issue_id: str, result: ToolResult) -> bool:
    topic = moving.topic(issue_id)
    draft.confirm(issue_id)
    for run in draft.state.runs_of(issue_id):
        if topic in run.calls:
            draft.change_run(run, wrote=True, calls={key: timer for key, timer in run.calls.items() if key != topic})
        if run.handoff and run.handoff.call == result.call and run.handoff.stage == "passed":
            if result.is_error:
                draft.change_slot(issue_id, run.slot, finished=False)
                _answer(draft, run, result)
            else:
                _on_move_made(draft, run, result)
            return True
    return False


def _on_move_made(draft: Draft, run: Run, result: ToolResult) -> None:
    assert run.handoff
    draft.change_task(run.issue.id, handed_back=True)
    _answer(draft, draft.change_run(run, moved_to=run.handoff.state), result)


def on_tick(draft: Draft, run_id: str) -> None:
    run, session = draft.durable.runs[run_id], draft.state.sessions.get(run_id)
    if not (handoff := run.handoff):
        return
    if handoff.stage == "passed" and session and session.confirmed_handoff != handoff.number:
        # The read has failed, or an earlier Coordinator asked for it.
        draft.state.sessions[run_id] = replace(session, read_again=session.read_again or draft.timer(READ_AGAIN_MS))
    elif handoff.stage == "passed":
        proceed(draft, run_id)
    elif handoff.caller_left or Timer(handoff.patience.since, CALL_WAIT_MS + UNCOLLECTED_MS).is_due(draft.now):
        settle(draft, run)


def settle(draft: Draft, run: Run) -> None:
    """Close an answered hand-off whose caller has gone. A refusal then reaches the agent as a message."""
    handoff = run.handoff
    if handoff and handoff.stage == "answered" and handoff.result:
        _change(draft, run, stage="settled", caller_left=True)
        refusal = _refusal(MESSAGES_CAME.format(tool=handoff.tool)) if handoff.heard else handoff.result
        if refusal.is_error:
            messages.post(
                draft, run.issue.id, Comment(draft.now, conversation.LORENZ, _text(refusal.payload)), run.slot
            )


def _change(draft: Draft, run: Run, **changes: Any) -> None:
    handoff = draft.durable.runs[run.id].handoff
    assert handoff
    draft.change_run(run, handoff=replace(handoff, **changes))


def _answer(draft: Draft, run: Run, result: ToolResult) -> None:
    assert run.handoff
    _change(draft, run, stage="answered", result=result)
    draft.send(WEB, Answerable(run.handoff.call))


def _end_of(output: str) -> str:
    return output if len(output) <= KEPT_OUTPUT else f"…{output[-KEPT_OUTPUT:]}"


def _refusal(why: str) -> ToolResult:
    return ToolResult.failure(f"The status was not changed: {why}")


def _text(failure: Any) -> str:
    match failure:
        case {"error": {"message": str(message)}}:
            return message
    return f"The status was not changed: {failure}"
