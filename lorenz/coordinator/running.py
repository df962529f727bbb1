"""A live run: its reports, its tool calls, and its orders."""

from msgspec.structs import replace

from lorenz.coordinator import accounts, approvals, budgets, handoffs
from lorenz.coordinator.draft import Draft
from lorenz.coordinator.orders import send_orders, stop
from lorenz.coordinator.state import Contact, Run
from lorenz.model.messages import Authorize, CallEnded, Grant, Orders, Report, Stop

CALL_EXPIRY_MS = 120_000  # For a call whose end was never reported.


def on_report(draft: Draft, report: Report) -> None:
    state, run = draft.state, draft.books.runs.get(report.run)
    if state.options.dry_run:
        return
    if run is None or run.token_hash not in ("", report.token_hash):
        draft.reply(Orders(run=report.run, stop=Stop("the ledger has no claim for this run")))
        return
    contact = state.contacts.get(run.id)
    if contact is None or report.seq > contact.report.seq:
        was_waiting = contact is not None and awaits_clearance(contact)
        contact = state.contacts[run.id] = replace(contact, report=report) if contact else Contact(report=report)
        if awaits_clearance(contact) and not was_waiting:
            draft.confirm(run.issue.id)
        run = absorb(draft, run, report)
        approvals.announce(draft, run, report)
        handoffs.on_checked(draft, run, report.checked)
    send_orders(draft, run.id)


def awaits_clearance(contact: Contact) -> bool:
    return contact.report.between_turns and contact.cleared < contact.report.progress.turn_count


def absorb(draft: Draft, run: Run, report: Report) -> Run:
    """Keep what must outlast this Coordinator. The rest, the Session says again."""
    for number, event in sorted(report.events.items()):
        if number > run.events_seen:
            draft.note(event)
    draft.state.rate_limits = report.progress.rate_limits or draft.state.rate_limits
    old, new = run.progress, report.progress
    # After a restart of the Coordinator an old report may arrive late, and usage never falls.
    is_news = new.usage.total_tokens >= old.usage.total_tokens and new.turns_started >= old.turns_started
    matters = (new.usage, new.session_id, new.turns_started) != (old.usage, old.session_id, old.turns_started)
    if is_news and new.usage != old.usage:
        budgets.charge(draft, run.issue, new.usage.since(old.usage))
    if new.turn_count or (new.tool_call_count and abs(draft.now - run.started_at) >= accounts.PROVEN_MS):
        accounts.on_working(draft, run)
    return draft.change_run(
        run,
        token_hash=report.token_hash,
        progress=new if is_news and (matters or report.ending) else old,
        events_seen=max([run.events_seen, *report.events]),
        inbox=tuple(said for said in run.inbox if said.number > report.heard),
    )


def clear_next_turn(draft: Draft, run_id: str) -> None:
    """Once the issue has been read again, and nothing that the next turn should hear is still on its way."""
    state, run, contact = draft.state, draft.books.runs[run_id], draft.state.contacts.get(run_id)
    if not contact or contact.cleared >= contact.confirmed or run.stop:
        return
    if run.wrote or run.issue.id in state.to_hear or (run.check and not run.check.settled):
        return
    spent = budgets.overspent(state, run.issue) or budgets.day_is_spent(state, draft.now)
    if reason := spent or accounts.holds_back(state, run):
        stop(draft, run, Stop(reason, after_turn=True, resume=True))
    else:
        state.contacts[run_id] = replace(contact, cleared=contact.confirmed)
        send_orders(draft, run_id)


def on_authorize(draft: Draft, request: Authorize) -> None:
    run = next((run for run in draft.books.runs.values() if run.token_hash == request.token_hash), None)
    if run is None or not request.token_hash:
        draft.reply(Grant())
        return
    if draft.state.options.dry_run:
        return  # To a run that was kept, a dry run is no daemon, and its token is as good as ever.
    if draft.state.loading and run.workflow != draft.state.workflow.digest:
        return  # Its tracker is not known yet, and Web asks again.
    if request.call:
        draft.change_run(run, calls=run.calls | {request.call: draft.timer(CALL_EXPIRY_MS)})
    workflow = draft.state.workflow_of(run)
    draft.reply(Grant(run.id, run.issue.id, workflow.tracker, workflow.secrets, "verify" in workflow.hooks.scripts))


def on_call_ended(draft: Draft, ended: CallEnded) -> None:
    if run := draft.books.runs.get(ended.run):
        calls = {call: timer for call, timer in run.calls.items() if call != ended.call}
        draft.change_run(run, calls=calls, wrote=run.wrote or ended.wrote)
        if ended.wrote:
            draft.confirm(run.issue.id)


def on_tick(draft: Draft) -> None:
    for run in list(draft.books.runs.values()):
        for call, expiry in run.calls.items():
            if expiry.is_due(draft.now):
                on_call_ended(draft, CallEnded(run.id, call, wrote=True))
        contact = draft.state.contacts.get(run.id)
        if contact and contact.read_again and contact.read_again.is_due(draft.now):
            draft.state.contacts[run.id] = replace(contact, read_again=None)
            draft.confirm(run.issue.id)
        # A first turn asks for no clearance, and its set-up may be long.
        if not run.progress.turns_started and (spent := budgets.day_is_spent(draft.state, draft.now)):
            stop(draft, run, Stop(spent, after_turn=True, resume=True))
        handoffs.on_tick(draft, run)
        clear_next_turn(draft, run.id)
