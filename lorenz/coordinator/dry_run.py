"""`--dry-run`: the Coordinator polls and plans, and changes nothing.

Every effect of a dry run passes through `harmless`, so no other code has to guard what it sends.
"""

from collections.abc import Callable

from msgspec.structs import replace

from actors.tree import Finished
from actors.wire import Message
from lorenz.coordinator import exiting
from lorenz.coordinator.dispatch import polling
from lorenz.coordinator.draft import Draft
from lorenz.coordinator.effects import Effect, Log, Reply, Send
from lorenz.coordinator.jobs import launching
from lorenz.model.messages import Authorize, Fetch, ListJobs, LiveJobs, Report
from lorenz.model.operator import Command, Done, Land, LandAnswer

REFUSAL = "This daemon is a dry run, so it changes nothing. Start it without --dry-run."


def handle(draft: Draft, event: Message, as_usual: Callable[[Draft, Message], None]) -> None:
    durable = draft.durable
    match event:
        case Command() if event.id not in durable.commands:
            draft.reply(Done(REFUSAL, ok=False))
        case Land() if event.id not in durable.commands:
            draft.reply(LandAnswer((), REFUSAL))
        # A run that an earlier daemon left gets no answer, so it goes on as if no daemon were there.
        case Report():
            pass
        case Authorize(token_hash=token) if token and any(run.token_hash == token for run in durable.runs.values()):
            pass
        case LiveJobs():
            # The plan must know which runs have ended, but the next real daemon is the one to record that.
            as_usual(draft, event)
            draft.effects, durable.jobs, draft.state.to_confirm = [], {}, frozenset()
        case _:
            as_usual(draft, event)


def advance(draft: Draft) -> None:
    state = draft.state
    launching.ask_for_jobs(draft)
    if state.live_jobs is None or state.loading:
        return
    polling.poll_if_due(draft)
    if exiting.wants_to_exit(state):
        exiting.finish(draft)


def harmless(effects: list[Effect]) -> list[Effect]:
    """Those that only read, answer, log or exit."""
    kept: list[Effect] = []
    for effect in effects:
        match effect:
            case Send(message=Fetch() as fetch):  # A chat tracker that is watched writes reactions and answers buttons.
                kept.append(Send(effect.to, replace(fetch, watch=False)))
            case Send(message=ListJobs() | Finished()) | Reply() | Log():
                kept.append(effect)
    return kept
