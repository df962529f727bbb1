"""Updating a `Pull` from a read of the forge. What is known of its checks is reset when its head or base changes."""

from collections.abc import Sequence

from msgspec.structs import replace

from lorenz.model.forge import CheckState, ForgeCheck, PullRequest
from lorenz.model.forge_requests import PullReading
from lorenz.model.pull import ChecksVerdict, Pull
from lorenz.model.settings import ForgeSettings
from lorenz.model.task_status import file_list

KEPT_CHECKS = 20
STEADY_MS = 30_000  # A quick check may pass before a slow one has reported at all.
_VERDICTS: dict[CheckState, ChecksVerdict] = {  # The first state that any check has decides.
    "failed": "failed",
    "pending": "pending",
    "expected": "none",
    "cancelled": "cancelled",
    "passed": "passed",
}


def observed(known: Pull, reading: PullReading, settings: ForgeSettings, now: int) -> Pull:
    if (seen := reading.pull) is None:
        return replace(known, state="closed", is_queued=False)
    if seen.state != "open":
        state = "closed" if seen.base in known.blocker_branches else seen.state
        ended = replace(known, state=state, head=seen.head, base=seen.base, merge_commit=seen.merge_commit)
        return replace(ended, is_queued=False)
    pull = replace(_at_head(known, seen, now), incoming=reading.incoming)
    if reading.pushed:
        pull = replace(pull, pushed=reading.pushed)
    if pull.is_queued and not seen.is_queued:
        pull = replace(pull, dropped=seen.blocked_by or "it gave no reason")
    pull = replace(
        pull,
        url=seen.url,
        is_draft=seen.is_draft,
        is_queued=seen.is_queued,
        mergeability=seen.mergeability,
        reviews=seen.reviews,
        lapsed=tuple(review for review in pull.lapsed if review in seen.reviews),
        digest=reading.digest,
        dropped=None if seen.is_queued else pull.dropped,
    )
    return _with_checks(pull, seen.checks, settings, now)


def verdict_of(checks: Sequence[ForgeCheck]) -> ChecksVerdict:
    states = {check.state for check in checks}
    return next((verdict for state, verdict in _VERDICTS.items() if state in states), "none")


def _at_head(known: Pull, seen: PullRequest, now: int) -> Pull:
    if (known.state, known.head, known.base) == ("open", seen.head, seen.base):
        return known
    reported = known.reported_failures if known.head == seen.head else ()
    fresh = replace(
        known, state="open", head=seen.head, base=seen.base, reported_failures=reported, is_queued=False, dropped=None
    )
    return replace(fresh, checks=(), check_count=0, checks_since=now, is_green=False, seems_behind=False)


def _with_checks(pull: Pull, checks: Sequence[ForgeCheck], settings: ForgeSettings, now: int) -> Pull:
    order = list(_VERDICTS)
    kept = tuple(sorted(checks, key=lambda check: (order.index(check.state), check.name))[:KEPT_CHECKS])
    has_changed = len(checks) != pull.check_count or _states(kept) != _states(pull.checks)
    since = now if has_changed or pull.checks_since > now else pull.checks_since
    verdict, waited = verdict_of(checks), now - since
    has_no_ci = not checks and not settings.expect_checks
    has_passed = verdict == "passed" or has_no_ci
    is_green = has_passed and waited >= min(settings.interval_ms, STEADY_MS)
    pull = replace(pull, verdict=verdict, checks=kept, check_count=len(checks), checks_since=since, is_green=is_green)
    return replace(pull, stall=None if has_passed else _stall(pull, settings, waited))


def _states(checks: Sequence[ForgeCheck]) -> list[tuple[str, CheckState]]:
    return [(check.name, check.state) for check in checks]


def _stall(pull: Pull, settings: ForgeSettings, waited: int) -> str | None:
    names = [check.name for check in pull.checks if _VERDICTS[check.state] == pull.verdict]
    which = f"checks of {pull.name} ({file_list(names)})"
    if pull.verdict == "failed":  # New failures go to the agent first, so only repeated ones stall.
        return f"the {which} still fail" if {*names}.issubset(pull.reported_failures) else None
    if pull.verdict == "pending":
        return f"the {which} have not finished in time" if waited >= settings.checks_timeout_ms else None
    if waited < settings.checks_start_ms:
        return None
    if pull.verdict == "cancelled":
        return f"the {which} were cancelled"
    return f"the required {which} have not started" if names else f"no check has reported on {pull.name}"
