"""A live run: its reports, its tool calls, and its orders."""

from msgspec.structs import replace

from lorenz.coordinator.dispatch import accounts, budgets
from lorenz.coordinator.draft import Draft
from lorenz.coordinator.records.runs import Run, SessionStatus
from lorenz.coordinator.runs import approvals, handoffs
from lorenz.coordinator.runs.orders import send_orders, stop
from lorenz.coordinator.tasks import follow_ups, messages
from lorenz.model.messages import Authorize, CallEnded, Grant, Orders, Report, Stop

CALL_EXPIRY_MS = 120_000  # For a call whose end was never reported.


def on_report(draft: Draft, report: Report) -> None:
    state, run = draft.state, draft.durable.runs.get(report.run)
    if run is None or run.token_hash not in ("", report.token_hash):
        draft.reply(Orders(run=report.run, stop=Stop("the ledger has no claim for this run")))
        return
    session = state.sessions.get(run.id)
    if session is None or report.seq > session.report.seq:
        was_waiting = session is not None and awaits_clearance(session)
        session = state.sessions[run.id] = replace(session, report=report) if session else SessionStatus(report=report)
        if awaits_clearance(session) and not was_waiting:
            draft.confirm(run.issue.id)
        run = record_report(draft, run, report)
        approvals.announce(draft, run, report)
        handoffs.on_checked(draft, run, report.checked)
    send_orders(draft, run.id)


def awaits_clearance(session: SessionStatus) -> bool:
    """Whether the Session is between turns, and waits for permission to start the next."""
    return session.report.between_turns and session.cleared < session.report.progress.turn_count


def record_report(draft: Draft, run: Run, report: Report) -> Run:
    """Store the parts of a report that must outlast a restart. The Session repeats the others."""
    for number, event in sorted(report.events.items()):
        if number > run.events_seen:
            draft.add_event(event)
    draft.state.rate_limits = report.progress.rate_limits or draft.state.rate_limits
    old, new = run.progress, report.progress
    # After a restart of the Coordinator an old report may arrive late, and usage never falls.
    is_current = new.usage.total_tokens >= old.usage.total_tokens and new.turns_started >= old.turns_started
    matters = (new.usage, new.session_id, new.turns_started) != (old.usage, old.session_id, old.turns_started)
    if is_current and new.usage != old.usage:
        budgets.charge(draft, run.issue, new.usage.since(old.usage))
    has_worked_a_while = new.tool_call_count and abs(draft.now - run.started_at) >= accounts.PROVEN_MS
    if new.turn_count or has_worked_a_while:
        accounts.on_working(draft, run)
    messages.mark_heard(draft, run, report.heard)
    messages.mark_delivered(draft, run.issue.id, run.slot, report.delivered)
    return draft.change_run(
        run,
        token_hash=report.token_hash,
        progress=new if is_current and (matters or report.ending) else old,
        events_seen=max([run.events_seen, *report.events]),
    )


def clear_next_turn(draft: Draft, run_id: str) -> None:
    """Allow the next turn, once the issue has been read again and no comment or hand-off is pending."""
    state, run, session = draft.state, draft.durable.runs[run_id], draft.state.sessions.get(run_id)
    if not session or session.cleared >= session.confirmed or run.stop:
        return
    if run.wrote or run.issue.id in state.unread_comments or run.is_handing_off:
        return
    spent = budgets.overspent(state, run.issue) or budgets.day_is_spent(state, draft.now)
    if reason := spent or accounts.pause_reason(state, run):
        stop(draft, run, Stop(reason, after_turn=True, resume=True))
    else:
        state.sessions[run_id] = replace(session, cleared=session.confirmed)
        send_orders(draft, run_id)


def on_authorize(draft: Draft, request: Authorize) -> None:
    run = next((run for run in draft.durable.runs.values() if run.token_hash == request.token_hash), None)
    if run is None or not request.token_hash:
        draft.reply(Grant())
        return
    if draft.state.loading and run.workflow != draft.state.workflow.digest:
        return  # Its tracker is not known yet, and Web asks again.
    if request.is_agent and not run.reached_tools:
        run = draft.change_run(run, reached_tools=True)
    if request.call:
        draft.change_run(run, calls=run.calls | {request.call: draft.timer(CALL_EXPIRY_MS)})
    workflow = draft.state.workflow_of(run)
    made = follow_ups.made_by(draft.state, run.issue.id)
    parked = tuple(issue_id for issue_id, task in draft.durable.tasks.items() if task.phase == "parked")
    delivers = workflow.delivery is not None
    grant = Grant(run.id, run.issue.id, workflow.tracker, workflow.secrets, made, parked, run.role, delivers)
    draft.reply(replace(grant, has_forge=workflow.forge is not None))


def on_call_ended(draft: Draft, ended: CallEnded) -> None:
    follow_ups.on_call_ended(draft, ended)
    if run := draft.durable.runs.get(ended.run):
        calls = {call: timer for call, timer in run.calls.items() if call != ended.call}
        draft.change_run(run, calls=calls, wrote=run.wrote or ended.wrote)
        if ended.wrote:
            draft.confirm(run.issue.id)


def on_tick(draft: Draft) -> None:
    for run in list(draft.durable.runs.values()):
        for call, expiry in run.calls.items():
            if expiry.is_due(draft.now):
                on_call_ended(draft, CallEnded(run.id, call, wrote=True))
        session = draft.state.sessions.get(run.id)
        if session and session.read_again and session.read_again.is_due(draft.now):
            draft.state.sessions[run.id] = replace(session, read_again=None)
            draft.confirm(run.issue.id)
        # A first turn asks for no clearance, and its set-up may be long.
        if not run.progress.turns_started and (spent := budgets.day_is_spent(draft.state, draft.now)):
            stop(draft, run, Stop(spent, after_turn=True, resume=True))
        handoffs.on_tick(draft, run.id)
        clear_next_turn(draft, run.id)
