"""Sending a Session its Orders."""

from msgspec.structs import replace

from lorenz.coordinator.dispatch.budgets import allowance
from lorenz.coordinator.draft import Draft
from lorenz.coordinator.records.runs import Run
from lorenz.model.messages import Orders, Stop, TurnSettings
from lorenz.model.routing import agent_for
from lorenz.model.workers import orders_address

QUIET_REPORTS_A_SECOND = 50


def send_orders(draft: Draft, run_id: str) -> None:
    run, session = draft.durable.runs[run_id], draft.state.sessions.get(run_id)
    if session is None:
        return  # Its next report is answered.
    orders = Orders(
        run=run.id,
        issue=run.issue if session.report.between_turns else None,
        settings=_turn_settings(draft, run) if session.report.between_turns else None,
        cleared=session.cleared,
        stop=run.stop,
        inbox=draft.state.unheard(draft.durable.tasks[run.issue.id], run.slot),
        heard=run.heard,
        is_handing_off=run.is_handing_off,
        reached_tools=run.reached_tools,
        allowance=allowance(draft.state, run, draft.now),
        events_seen=run.events_seen,
        answers=run.answers,
        report_seconds=_report_seconds(draft, run),
        check=run.handoff.number if run.handoff else 0,
    )
    draft.send(orders_address(run.id, run.location.worker), orders)


def _turn_settings(draft: Draft, run: Run) -> TurnSettings:
    workflow = draft.state.workflow_of(run)
    at_start = replace(run.issue, state=run.started_in, labels=run.started_with_labels)
    has_other_agent = agent_for(run.issue, workflow, run.slot) != agent_for(at_start, workflow, run.slot)
    return TurnSettings(workflow.profile(run.issue.state).max_turns, has_other_agent)


def _report_seconds(draft: Draft, run: Run) -> int:
    """How often a Session with no news reports. The more runs there are, the less often each does."""
    if run.location.worker.has_remote_sessions:
        return 1  # It must notice a partition at once, since its slot goes to another run after a fixed time.
    return 1 + len(draft.durable.runs) // QUIET_REPORTS_A_SECOND


def stop(draft: Draft, run: Run, order: Stop) -> None:
    """Tell a run to stop. The first reason stays; a later stop can only drop the wait for the end of the turn."""
    earlier = draft.durable.runs[run.id].stop
    is_more_urgent = earlier and earlier.after_turn and not order.after_turn
    if earlier is None or is_more_urgent:
        draft.change_run(run, stop=replace(earlier, after_turn=False) if earlier else order)
        send_orders(draft, run.id)


def stop_reviewers(draft: Draft, issue_id: str, reason: str, *, even_after_verdict: bool = False) -> None:
    """By default, one that has given its verdict is left to end its turn and report what it spent."""
    for run in draft.state.runs_of(issue_id):
        if run.role == "reviewer" and (run.stop is None or even_after_verdict):
            stop(draft, run, Stop(reason))
