"""A person's messages. Each reaches the agent once: in a prompt, in the turn in flight, or in a hand-off's answer."""

from lorenz.ledger.traces.deliveries import as_prompt
from lorenz.model.messages import IssueMessage
from lorenz.model.text import paragraphs
from lorenz.session.protocol.effects import FetchFiles, Steer
from lorenz.session.protocol.events import FilesFetched, Steered
from lorenz.session.protocol.state import Draft, State

MAX_BYTES_A_TURN = 64 << 10


def waiting(state: State) -> list[IssueMessage]:
    """The messages that the agent has not been given, as many as fit in one turn."""
    messages: list[IssueMessage] = []
    size = 0
    for message in state.orders.inbox:
        if message.number > state.taken:
            size += len(message.text.encode())
            if messages and size > MAX_BYTES_A_TURN:
                break
            messages.append(message)
    return messages


def take_for_prompt(draft: Draft) -> None:
    state = draft.state
    if messages := waiting(state):
        state.messages_text, state.taken = as_prompt(messages), messages[-1].number


def last_heard(draft: Draft) -> int:
    """The number of the last one that reached the agent. Those in a prompt count once it is sent."""
    return draft.state.taken if draft.is_prompt_sent else draft.state.taken_before_prompt


def offer(draft: Draft) -> None:
    """Offer those that wait to the turn in flight, once. The files that came with them are fetched first."""
    state, messages = draft.state, waiting(draft.state)
    is_busy = state.is_fetching_for_offer or state.offered
    if is_busy or not (messages and _can_steer(draft)):
        return
    this_offer = (messages[-1].number, draft.seen.progress.turns_started)
    if this_offer != state.last_offer:
        state.last_offer, state.is_fetching_for_offer = this_offer, True
        draft.do(FetchFiles("steering", state.turn_number))


def on_files(draft: Draft, fetched: FilesFetched) -> None:
    state, messages = draft.state, waiting(draft.state)
    state.is_fetching_for_offer = False
    if messages and fetched.request.number == state.turn_number and _can_steer(draft):
        state.offered = messages[-1].number
        draft.do(Steer(paragraphs(fetched.files.text, as_prompt(messages)), fetched.files))
    else:
        state.last_offer = None  # The agent was not asked, so they may be offered again.


def on_steered(draft: Draft, steered: Steered) -> None:
    state = draft.state
    if steered.has_joined:
        state.taken = state.offered
        draft.report()
    state.offered = 0


def _can_steer(draft: Draft) -> bool:
    state = draft.state
    is_in_turn = state.stage == "turn" and draft.is_prompt_sent
    # A hand-off gives them itself, since they would come too late for the work. And a bridge that waits for an
    # approval may drop what it is told, or take it late.
    is_held = state.stop or state.orders.is_handing_off or draft.seen.approvals
    return state.agent.can_be_steered and is_in_turn and not is_held
