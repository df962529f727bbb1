"""Starting a turn, and what follows one."""

from lorenz.ledger.traces.deliveries import without_false_blocks
from lorenz.model.runs import Ending
from lorenz.model.text import paragraphs
from lorenz.session.agents import NewFiles
from lorenz.session.protocol import messages, stopping, texts
from lorenz.session.protocol.effects import FetchFiles, StartTurn, Warn
from lorenz.session.protocol.events import AgentOpened
from lorenz.session.protocol.state import Draft, State, Turns

LAST_CLEARANCE_TICKS = 5  # A run that would end anyway does not wait long for a daemon that is away.


def next_turn(turns: Turns, max_turns: int, *, called_tools: bool, has_messages: bool) -> Turns | None:
    """The count after an author's next turn, or None if the run is over. A reviewer's turns are not decided here."""
    if has_messages and turns.for_messages < max_turns:
        return Turns("messages", turns.prompted, turns.for_messages + 1)
    has_run_dry = turns.last == "continuation" and not called_tools
    if turns.prompted >= max_turns or has_run_dry:
        return None
    return Turns("continuation", turns.prompted + 1, turns.for_messages)


def on_agent_opened(draft: Draft, agent: AgentOpened) -> None:
    state = draft.state
    state.agent = agent
    if agent.is_resumed:
        state.taken = state.spec.heard
    _prepare_prompt(draft, with_messages=state.spec.role == "author")


def start(draft: Draft, files: NewFiles) -> None:
    state = draft.state
    if state.turns.last == "first":
        state.full_prompt = paragraphs(without_false_blocks(state.task), files.text, state.messages_text)
        text = paragraphs(texts.opening(state.spec, resumed=state.agent.is_resumed), state.full_prompt)
    elif state.turns.last == "reminder":
        text = paragraphs(state.last_turn.remark, texts.REMINDER, files.text)
    elif state.last_turn.remark or state.messages_text:
        text = paragraphs(state.last_turn.remark, files.text, state.messages_text)
    else:
        text = paragraphs(texts.continuation_prompt(state.turns.prompted, state.settings.max_turns), files.text)
    stopping.unless_stopped(draft, "turn", StartTurn(text, state.full_prompt, files))


def on_tick(draft: Draft) -> None:
    state = draft.state
    if state.stage == "between_turns" and state.clearance_ticks:
        state.clearance_ticks -= 1


def advance(draft: Draft) -> None:
    """Take the run as far towards its next turn as it can go."""
    state = draft.state
    if state.stage == "turn_ended" and not state.offered:
        _conclude_turn(draft)
    if state.stage in ("awaiting_check", "between_turns") and state.stop:
        stopping.finish(draft)
    # The check comes first, or the Coordinator's read of the issue would be as old as the check is long.
    if state.stage == "awaiting_check" and not state.is_checking:
        state.stage = "between_turns"
        state.clearance_ticks = None if _following_turn(state) else LAST_CLEARANCE_TICKS
        draft.report()
    if state.stage == "between_turns" and not state.is_checking:
        _await_clearance(draft)


def _conclude_turn(draft: Draft) -> None:
    state, spec = draft.state, draft.state.spec
    state.stage = "awaiting_check"
    if state.turns.last == "reminder":
        _succeed(draft)
    elif spec.role == "author":
        state.delivered = max(state.taken, state.orders.heard)
        draft.report()
        if warning := texts.unmeasured_caps(spec.budget, spec.agent, draft.seen.progress.usage):
            draft.do(Warn(warning))


def _await_clearance(draft: Draft) -> None:
    """Go on once Orders allow the next turn. The Coordinator sends those when it has read the issue again."""
    state, orders = draft.state, draft.state.orders
    # A hand-off's outcome may still have to move the issue, or to reach the agent.
    has_waited_enough = state.clearance_ticks == 0 and not state.check_ordered
    if orders.issue and orders.cleared >= draft.seen.progress.turn_count:
        state.issue, state.settings = orders.issue, orders.settings or state.settings
        _on_cleared(draft)
    elif has_waited_enough:
        _succeed(draft)


def _on_cleared(draft: Draft) -> None:
    state, spec = draft.state, draft.state.spec
    unreached = None if state.orders.reached_tools else texts.unreached_tools(spec.agent, state.agent.takes_tools)
    if unreached:
        draft.do(Warn(unreached))
    if state.last_turn.is_out_of_budget:
        stopping.halt(draft, stopping.SHARE_SPENT)
        stopping.finish(draft)
    elif following := _following_turn(state):
        state.turns = following
        _prepare_prompt(draft, with_messages=following.last == "messages")
    elif unreached and spec.family:  # The published bridges always connect, unless something is in the way.
        stopping.finish(draft, Ending("failed", draft.seen.now, unreached))
    else:
        _succeed(draft)


def _following_turn(state: State) -> Turns | None:
    if state.spec.role == "reviewer":
        return Turns("reminder")  # If it has given a verdict, the Coordinator stops it before this turn.
    if state.settings.has_other_agent:
        return None  # The issue's new state or labels ask for another agent.
    last, max_turns = state.last_turn, state.settings.max_turns
    has_messages = bool(last.remark or messages.waiting(state))
    return next_turn(state.turns, max_turns, called_tools=last.called_tools, has_messages=has_messages)


def _prepare_prompt(draft: Draft, *, with_messages: bool) -> None:
    """The messages are taken before the files are listed, so that the files which came with them are there."""
    state, is_first = draft.state, draft.state.turns.last == "first"
    state.turn_number = draft.seen.progress.turns_started + 1
    state.messages_text, state.taken_before_prompt = "", state.taken
    if with_messages:
        messages.take_for_prompt(draft)
    if is_first or state.messages_text or state.lacks_files:
        request = FetchFiles("prompt", agent_knows_those_here=is_first and state.agent.is_resumed)
        stopping.unless_stopped(draft, "fetching", request)
    else:
        start(draft, NewFiles())


def _succeed(draft: Draft) -> None:
    stopping.finish(draft, Ending("success", draft.seen.now))
