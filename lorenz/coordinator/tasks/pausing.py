"""An agent ends its run to wait: for a person's answer, or for the parts that it split its issue into."""

from typing import Literal

from lorenz.coordinator.draft import Draft
from lorenz.coordinator.records.runs import Run
from lorenz.coordinator.runs.orders import stop
from lorenz.coordinator.tasks import announcements, conversation
from lorenz.model.messages import AskQuestion, AwaitParts, Stop, ToolResult

ASKED = "Your question is with a person. End your turn now; this conversation goes on when they answer."
SPLIT = "The parts are filed. End your turn now; this conversation goes on when their work is ready."


def on_question(draft: Draft, request: AskQuestion) -> None:
    if not (run := _may_pause(draft, request.run)):
        return
    issue, question = run.issue, draft.redactor().code(request.question)
    if draft.durable.tasks[issue.id].slot(run.slot).question != question:  # Else Web asks again.
        draft.change_slot(issue.id, run.slot, question=question)
        _pause(draft, run, "answer", "it has asked a question")
        who = "The agent" if run.size == 1 else f"The agent of slot {run.slot}"
        ways = f"Answer with a comment, or with `lorenz say {issue.identifier} TEXT`."
        conversation.record(draft, issue.id, "question", run.agent_kind, question, slot=run.slot)
        announcements.post_copy(draft, issue, f"{who} asks:\n\n{question}\n\n{ways}")
        draft.log("question_asked", f"{issue.identifier} {question[:200]}", issue.id)
        announcements.notify(draft, "question_asked", issue, question)
    draft.reply(ToolResult({"ok": True, "message": ASKED}))


def on_split(draft: Draft, request: AwaitParts) -> None:
    if not (run := _may_pause(draft, request.run)):
        return
    issue, names = run.issue, [part.identifier for part in draft.state.parts_of(run.issue.id)]
    if not run.has_concluded:
        _pause(draft, run, "parts", "it has split its issue")
        announcements.post(draft, issue, f"The agent has split this issue, which now waits for {', '.join(names)}.")
        draft.log("issue_split", f"{issue.identifier} into {', '.join(names)}", issue.id)
        draft.poll_soon()
    draft.reply(ToolResult({"ok": True, "parts": names, "message": SPLIT}))


def on_run_ended(draft: Draft, run: Run, has_had_a_turn: bool) -> None:
    task = draft.durable.tasks[run.issue.id]
    if has_had_a_turn and not run.has_concluded:
        draft.change_slot(run.issue.id, run.slot, waited_for=None)
    if draft.state.unheard(task, run.slot):  # It may be the answer.
        draft.change_slot(run.issue.id, run.slot, question=None)


def _may_pause(draft: Draft, run_id: str) -> Run | None:
    """The run, if it may pause. Otherwise the refusal has been sent."""
    run = draft.durable.runs.get(run_id)
    if run is None or run.role != "author":
        refusal = "this run has ended"
    elif run.is_handing_off or run.moved_to or draft.durable.tasks[run.issue.id].slot(run.slot).finished:
        refusal = "your work is already handed off. End your turn"
    else:
        return run
    draft.reply(ToolResult.failure(f"Nothing was done: {refusal}."))
    return None


def _pause(draft: Draft, run: Run, until: Literal["answer", "parts"], reason: str) -> None:
    draft.change_slot(run.issue.id, run.slot, waited_for=until, returned=None)
    stop(draft, draft.change_run(run, has_concluded=True), Stop(reason, "success", after_turn=True))
