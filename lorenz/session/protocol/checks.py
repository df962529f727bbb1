"""The Session's part in a hand-off. It happens beside the turn, once for each number that the Coordinator orders.

If messages wait, the hand-off is refused and they are its answer. Otherwise the work is committed and checked.
"""

from lorenz.ledger.traces.deliveries import as_prompt
from lorenz.model.messages import Checked
from lorenz.model.text import paragraphs
from lorenz.session.protocol import messages
from lorenz.session.protocol.effects import CancelCheck, FetchFiles, RunCheck
from lorenz.session.protocol.events import FilesFetched
from lorenz.session.protocol.state import WITH_AGENT, Draft, State


def on_orders(draft: Draft) -> None:
    state = draft.state
    if state.orders.check > state.check_ordered and _takes_checks(state):
        if state.is_checking:
            draft.do(CancelCheck())
        state.check_ordered = state.orders.check


def advance(draft: Draft) -> None:
    state = draft.state
    # While messages are being offered to the turn, it is not known whether they still wait.
    if state.check_started == state.check_ordered or state.offered or not _takes_checks(state):
        return
    number = state.check_started = state.check_ordered
    draft.do(FetchFiles("handoff", number) if messages.waiting(state) else RunCheck(number))


def on_files(draft: Draft, fetched: FilesFetched) -> None:
    state, number = draft.state, fetched.request.number
    if number != state.check_ordered:
        return
    if waiting := messages.waiting(state):
        # They count as heard only once Orders say so, since the Coordinator may discard this answer.
        text = paragraphs(fetched.files.text, as_prompt(waiting))
        on_checked(draft, Checked(number, text, "messages", heard=waiting[-1].number))
    elif _takes_checks(state):
        draft.do(RunCheck(number))


def on_checked(draft: Draft, checked: Checked) -> None:
    if checked.number == draft.state.check_ordered:
        draft.state.checked = checked
        draft.report()


def _takes_checks(state: State) -> bool:
    has_agent = state.stage in (*WITH_AGENT, "closing")
    return state.spec.role == "author" and has_agent and not state.is_interrupted
