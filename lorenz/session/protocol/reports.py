"""When a Session reports to the Coordinator, and what it says."""

from lorenz.model.messages import Report
from lorenz.session.protocol import messages
from lorenz.session.protocol.effects import SendReport
from lorenz.session.protocol.state import Draft

MAX_UNSEEN_EVENTS = 500


def on_orders(draft: Draft) -> None:
    state, orders = draft.state, draft.state.orders
    state.unanswered_ticks, state.quiet_ticks = 0, orders.report_seconds
    state.unseen_events = {number: each for number, each in state.unseen_events.items() if number > orders.events_seen}


def on_tick(draft: Draft) -> None:
    state = draft.state
    state.quiet_ticks -= 1
    has_news = draft.seen.progress != state.reported or draft.seen.log_events or state.unseen_events
    awaits_answer = state.unanswered_ticks or state.stage == "between_turns"
    if state.quiet_ticks <= 0 or has_news or awaits_answer:
        state.unanswered_ticks += 1
        draft.report(save=False)


def advance(draft: Draft) -> None:
    state, seen = draft.state, draft.seen
    if seen.log_events:
        numbered = [*state.unseen_events.items(), *enumerate(seen.log_events, state.event_count + 1)]
        state.unseen_events = dict(numbered[-MAX_UNSEEN_EVENTS:])
        state.event_count += len(seen.log_events)
    if draft.must_report:
        state.seq, state.reported = state.seq + 1, seen.progress
        draft.do(SendReport(_report(draft), draft.must_save))


def _report(draft: Draft) -> Report:
    state = draft.state
    return Report(
        run=state.spec.id,
        seq=state.seq,
        pid=state.pid,
        token_hash=state.token_hash,
        progress=draft.seen.progress,
        between_turns=state.stage == "between_turns",
        events=state.unseen_events,
        heard=messages.last_heard(draft),
        delivered=state.delivered,
        approvals=draft.seen.approvals,
        checked=state.checked,
        ending=state.ending if state.stage == "ended" else None,
        result=state.result,
    )
