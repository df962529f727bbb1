"""What a read of its issue means for a live run."""

from typing import NamedTuple

from msgspec.structs import replace

from lorenz.coordinator.delivery import readiness
from lorenz.coordinator.dispatch.gates import unwanted
from lorenz.coordinator.draft import Draft
from lorenz.coordinator.records.runs import Run
from lorenz.coordinator.runs import handoffs, reports
from lorenz.coordinator.runs.orders import stop
from lorenz.coordinator.state import READ_AGAIN_MS, Reading, State
from lorenz.model.issue import Issue
from lorenz.model.messages import Stop
from lorenz.model.runs import Outcome
from lorenz.model.settings import TrackerSettings

LAST_READS = 7


class Unwanted(NamedTuple):
    """Why an issue should no longer have a run."""

    reason: str  # For the event log.
    detail: str


def why_unwanted(state: State, issue: Issue | None, tracker: TrackerSettings) -> Unwanted | None:
    if issue is None:
        return Unwanted("missing", "the tracker no longer lists it")
    if refusal := unwanted(state, issue, tracker):
        return Unwanted("unrouted" if refusal.reason == "unassigned" else refusal.reason, refusal.detail)
    return None


def on_read(draft: Draft, run: Run, reading: Reading, tracker: TrackerSettings, is_fresh: bool) -> None:
    if isinstance(reading, str):
        _wait_for_tracker(draft, run, reading)
    elif draft.state.workflow_of(run).tracker == tracker:
        _on_answer(draft, run, reading, tracker, is_fresh)


def _on_answer(draft: Draft, run: Run, issue: Issue | None, tracker: TrackerSettings, is_fresh: bool) -> None:
    sessions = draft.state.sessions
    session = sessions.get(run.id)
    is_between_turns = session is not None and reports.awaits_clearance(session)
    if issue:
        run = draft.change_run(run, issue=issue)
    if session and session.missed != (issue is None):
        # A rebase or a sync takes a card away for a moment, so "gone" takes two reads.
        again = None if issue else draft.timer(READ_AGAIN_MS)
        session = sessions[run.id] = replace(session, missed=issue is None, read_again=again)
    awaits_second_read = session is None or session.read_again
    if issue is None and awaits_second_read:
        return
    if run.role == "reviewer" and not _awaits_review(draft.state, issue):
        _stop(draft, run, Unwanted("reviewed", "its work no longer waits for a review"), is_own_move=False)
    elif run.role == "author" and (why := why_unwanted(draft.state, issue, tracker)):
        _stop(draft, run, why, is_own_move=issue is not None and (run.may_have_moved_its_issue or is_between_turns))
    elif is_fresh:
        draft.change_run(run, wrote=False)
        if session and is_between_turns:
            turns = session.report.progress.turn_count
            sessions[run.id] = replace(session, confirmed=turns, failed_reads=0, read_again=None)
            reports.clear_next_turn(draft, run.id)
    if is_fresh and issue:
        handoffs.on_read(draft, run.id)


def _awaits_review(state: State, issue: Issue | None) -> bool:
    return bool(issue and readiness.to_review(state, state.durable.tasks[issue.id]))


def _stop(draft: Draft, run: Run, why: Unwanted, is_own_move: bool) -> None:
    if run.stop:
        return
    draft.log("run_reconciled", f"{run.issue.identifier} {why.reason}", run.issue.id)
    is_handoff = is_own_move and handoffs.is_handoff_state(run.issue.state, draft.state.workflow_of(run).tracker)
    if is_handoff:
        draft.change_task(run.issue.id, handed_back=True)
        if draft.state.workflow.delivery:
            draft.poll_soon()  # The issues that it blocks may start on its work.
    # A move that is only noticed between turns may be a person's, so nothing is committed for it.
    hands_back = is_handoff and run.may_have_moved_its_issue
    outcome: Outcome = "success" if is_own_move else "canceled"
    stop(draft, run, Stop(why.detail, outcome, after_turn=is_own_move, hands_back=hands_back))


def _wait_for_tracker(draft: Draft, run: Run, fault: str) -> None:
    """Read again later. A failed read only delays the next turn, unless the daemon is waiting to exit."""
    session = draft.state.sessions.get(run.id)
    if not session or not reports.awaits_clearance(session) or session.read_again:
        return
    is_awaited = draft.state.intent != "run" or draft.state.options.once  # Someone waits for the daemon to exit.
    if is_awaited and session.failed_reads >= LAST_READS:
        stop(draft, run, Stop(draft.redact(f"its issue could not be read: {fault}"), "success", True))
    else:
        again = draft.timer(READ_AGAIN_MS * min(session.failed_reads + 1, 15))
        draft.state.sessions[run.id] = replace(session, failed_reads=session.failed_reads + 1, read_again=again)
