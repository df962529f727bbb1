"""The backoff for an action that failed on one pull request. Other pull requests go on meanwhile."""

from lorenz.coordinator.draft import Draft
from lorenz.coordinator.records.delivery import ForgeRetry
from lorenz.coordinator.state import State

FIRST_MS, LONGEST_MS = 1000, 300_000
FAILURES_BEFORE_TELLING = 4  # Failures in a row, after which a person is told.


def is_due(draft: Draft, what: str, issue_id: str) -> bool:
    return draft.state.forge_retries.get((what, issue_id), ForgeRetry()).timer.is_due(draft.now)


def failures(state: State, what: str, issue_id: str) -> int:
    return state.forge_retries.get((what, issue_id), ForgeRetry()).failures


def keeps_failing(state: State, what: str, issue_id: str) -> bool:
    """Whether it has failed so often that people are told. It is still tried, but a drain does not wait for it."""
    return failures(state, what, issue_id) >= FAILURES_BEFORE_TELLING


def count_failure(draft: Draft, what: str, issue_id: str, is_lasting: bool = False) -> None:
    count = failures(draft.state, what, issue_id)
    wait = LONGEST_MS if is_lasting else min(FIRST_MS << min(count, 20), LONGEST_MS)
    draft.state.forge_retries[what, issue_id] = ForgeRetry(draft.timer(wait), count + 1)


def forget(draft: Draft, issue_id: str, what: str | None = None) -> None:
    for key in [key for key in draft.state.forge_retries if key[1] == issue_id and what in (None, key[0])]:
        del draft.state.forge_retries[key]


def is_waiting_for_a_rule(draft: Draft, what: str, issue_id: str) -> bool:
    return draft.state.forge_retries.get((what, issue_id), ForgeRetry()).timer.wait == LONGEST_MS
