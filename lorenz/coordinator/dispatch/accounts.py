"""When an agent's account hits a limit, that kind of agent pauses. Later one run, the probe, tries it again."""

from msgspec.structs import replace

from lorenz.coordinator.draft import Draft
from lorenz.coordinator.records.durable import AccountBackoff
from lorenz.coordinator.records.runs import Run
from lorenz.coordinator.state import State, backoff_ms
from lorenz.coordinator.tasks import announcements
from lorenz.model.runs import Ending
from lorenz.model.time import DAY_MS, iso

PROVEN_MS = 60_000  # A rate limit may let the first few calls of a probe through.
LONGEST_PAUSE_MS = 8 * DAY_MS  # Enough for a weekly quota. A later reset time was probably misread.


def pause_reason(state: State, run: Run) -> str | None:
    backoff = state.durable.account_backoffs.get(run.agent_kind)
    return f"{run.agent_kind} is paused: {backoff.reason}" if backoff and backoff.probe != run.id else None


def on_claim(draft: Draft, run: Run) -> None:
    if backoff := draft.durable.account_backoffs.get(run.agent_kind):
        draft.durable.account_backoffs[run.agent_kind] = replace(backoff, probe=run.id)


def on_working(draft: Draft, run: Run) -> None:
    backoff = draft.durable.account_backoffs.get(run.agent_kind)
    if backoff and backoff.probe == run.id:
        del draft.durable.account_backoffs[run.agent_kind]
        draft.log("agent_resumed", f"{run.agent_kind} works again")
        draft.poll_soon()


def on_ending(draft: Draft, run: Run, ending: Ending) -> None:
    backoffs, kind = draft.durable.account_backoffs, run.agent_kind
    backoff = backoffs.get(kind)
    if backoff and backoff.probe != run.id:
        return  # It began before the pause, so it does not show whether the account works now.
    if ending.limit is None:
        if backoff:
            backoffs[kind] = replace(backoff, probe=None)
        return
    failures = backoff.failures + 1 if backoff else 1
    until_reset = min((ending.limit.resets_at or 0) - draft.now, LONGEST_PAUSE_MS)
    wait = until_reset if until_reset > 0 else backoff_ms(failures, draft.state.workflow.base.max_retry_backoff_ms)
    reason = f"{ending.limit.kind.replace('_', ' ')}: {ending.error}"
    refused = (*(each for each in backoff.refused if each != run.issue.id), run.issue.id) if backoff else ()
    backoffs[kind] = AccountBackoff(reason=reason, timer=draft.timer(wait), failures=failures, refused=refused)
    draft.log("agent_paused", f"{kind} until {iso(draft.now + wait)}: {reason}", run.issue.id)
    if backoff is None:
        announcements.notify(
            draft, "agent_paused", run.issue, draft.redact(reason), agent=kind, until=iso(draft.now + wait)
        )


def probe_now(draft: Draft) -> None:
    draft.durable.account_backoffs = {
        kind: replace(backoff, timer=draft.timer(0)) for kind, backoff in draft.durable.account_backoffs.items()
    }
    draft.poll_soon()


def on_tick(draft: Draft) -> None:
    for kind, backoff in draft.durable.account_backoffs.items():
        if backoff.timer.wait and backoff.timer.is_due(draft.now):
            draft.durable.account_backoffs[kind] = replace(backoff, timer=draft.timer(0))
            draft.poll_soon()
