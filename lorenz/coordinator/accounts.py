"""An account's limit is not the issue's failure: the agent kind pauses, and later one run probes."""

from msgspec.structs import replace

from lorenz.coordinator import parking
from lorenz.coordinator.draft import Draft
from lorenz.coordinator.state import Hold, Run, State, backoff_ms
from lorenz.model.runs import Ending
from lorenz.model.time import iso

PROVEN_MS = 60_000  # A rate limit may let the first few calls of a probe through.
LONGEST_PAUSE_MS = 8 * 86_400_000  # A weekly quota's. A later reset time is more likely misread than true.


def holds_back(state: State, run: Run) -> str | None:
    hold = state.books.holds.get(run.agent_kind)
    return f"{run.agent_kind} is paused: {hold.reason}" if hold and hold.probe != run.id else None


def on_claim(draft: Draft, run: Run) -> None:
    if hold := draft.books.holds.get(run.agent_kind):
        draft.books.holds[run.agent_kind] = replace(hold, probe=run.id)


def on_working(draft: Draft, run: Run) -> None:
    hold = draft.books.holds.get(run.agent_kind)
    if hold and hold.probe == run.id:
        del draft.books.holds[run.agent_kind]
        draft.log("agent_resumed", f"{run.agent_kind} works again")
        draft.poll_soon()


def on_ending(draft: Draft, run: Run, ending: Ending) -> None:
    holds, kind = draft.books.holds, run.agent_kind
    hold = holds.get(kind)
    if hold and hold.probe != run.id:
        return  # It began before the pause, so it brings no news.
    if ending.limit is None:
        if hold:
            holds[kind] = replace(hold, probe=None)
        return
    strikes = hold.strikes + 1 if hold else 1
    until_reset = min((ending.limit.resets_at or 0) - draft.now, LONGEST_PAUSE_MS)
    wait = until_reset if until_reset > 0 else backoff_ms(strikes, draft.state.workflow.base.max_retry_backoff_ms)
    reason = f"{ending.limit.kind.replace('_', ' ')}: {ending.error}"
    refused = (*(each for each in hold.refused if each != run.issue.id), run.issue.id) if hold else ()
    holds[kind] = Hold(reason=reason, timer=draft.timer(wait), strikes=strikes, refused=refused)
    draft.log("agent_paused", f"{kind} until {iso(draft.now + wait)}: {reason}", run.issue.id)
    if hold is None:
        parking.notify(draft, "agent_paused", run.issue, reason, agent=kind, until=iso(draft.now + wait))


def probe_now(draft: Draft) -> None:
    draft.books.holds = {kind: replace(hold, timer=draft.timer(0)) for kind, hold in draft.books.holds.items()}
    draft.poll_soon()


def on_tick(draft: Draft) -> None:
    for kind, hold in draft.books.holds.items():
        if hold.timer.wait and hold.timer.is_due(draft.now):
            draft.books.holds[kind] = replace(hold, timer=draft.timer(0))
            draft.poll_soon()
