"""Telling a Session where it stands."""

from msgspec.structs import replace

from lorenz.coordinator.draft import Draft
from lorenz.coordinator.state import Run
from lorenz.model.messages import DISPATCHER, Orders, Stop, session_name

QUIET_REPORTS_A_SECOND = 50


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
        answers=run.answers,
        # A worker agent's run must notice a partition at once, since it is given away on a timetable.
        report_seconds=1 if run.site.worker.via == "agent" else 1 + len(draft.books.runs) // QUIET_REPORTS_A_SECOND,
        check=run.check.number if run.check else 0,
    )
    # The Dispatcher has the link to the worker agents.
    draft.send(DISPATCHER if run.site.worker.via == "agent" else session_name(run.id), orders)


def stop(draft: Draft, run: Run, order: Stop) -> None:
    """The first reason stands. A later stop can only hurry it."""
    earlier = draft.books.runs[run.id].stop
    if earlier is None or (earlier.after_turn and not order.after_turn):
        draft.change_run(run, stop=replace(earlier, after_turn=False) if earlier else order)
        send_orders(draft, run.id)
