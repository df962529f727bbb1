"""A live run: its reports, its tool calls, and its orders."""

from msgspec.structs import replace

from lorenz.coordinator.draft import Draft
from lorenz.coordinator.state import Contact, Run
from lorenz.model.messages import Authorize, CallEnded, Grant, Orders, Report, Stop, session_name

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
        absorb(draft, run, report)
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
    return draft.change_run(
        run,
        token_hash=report.token_hash,
        progress=new if is_news and (matters or report.ending) else old,
        events_seen=max([run.events_seen, *report.events]),
        inbox=tuple(said for said in run.inbox if said.number > report.heard),
    )


def send_orders(draft: Draft, run_id: str) -> None:
    run, contact = draft.books.runs[run_id], draft.state.contacts.get(run_id)
    if contact is None:
        return  # Its next report is answered.
    orders = Orders(
        run=run.id,
        issue=run.issue if contact.report.between_turns else None,
        cleared=contact.cleared,
        stop=run.stop,
        inbox=run.inbox,
        events_seen=run.events_seen,
    )
    draft.send(session_name(run.id), orders)


def stop(draft: Draft, run: Run, order: Stop) -> None:
    """A stop can only become more urgent."""
    if run.stop is None or (run.stop.after_turn and not order.after_turn):
        draft.change_run(run, stop=replace(run.stop, after_turn=False) if run.stop else order)
        send_orders(draft, run.id)


def on_authorize(draft: Draft, request: Authorize) -> None:
    run = next((run for run in draft.books.runs.values() if run.token_hash == request.token_hash), None)
    if run is None or not request.token_hash or draft.state.options.dry_run:
        draft.reply(Grant())
        return
    if draft.state.loading and run.workflow != draft.state.workflow.digest:
        return  # Its tracker is not known yet, and Web asks again.
    if request.call:
        draft.change_run(run, calls=run.calls | {request.call: draft.timer(CALL_EXPIRY_MS)})
    workflow = draft.state.workflow_of(run)
    draft.reply(Grant(run.id, run.issue.id, workflow.tracker, workflow.secrets))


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
