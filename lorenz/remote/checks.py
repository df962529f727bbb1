"""Findings for `TrackerClient.check` and `Forge.check`."""

from collections.abc import Callable, Iterable

from lorenz.model.issue import state_key
from lorenz.remote.limiter import tool_call
from lorenz.sdk import Finding, ForgeError, TrackerError, TrackerSettings


def run_checks(**checks: Callable[[], Finding | str]) -> list[Finding]:
    """Runs the checks in order, up to the first that raises, since the later ones build on it.

    A check that passes may return just its message.
    """
    findings: list[Finding] = []
    for name, check in checks.items():
        try:
            with tool_call():
                found = check()
        except (TrackerError, ForgeError) as error:
            return [*findings, Finding(name, "error", str(error))]
        findings.append(Finding(name, "ok", found) if isinstance(found, str) else found)
    return findings


def check_states(settings: TrackerSettings, known: Iterable[str]) -> Finding:
    """The default terminal states are guesses at several trackers' names, so only one of those need exist."""
    names = {state_key(name): name for name in known}
    fix = f"The tracker has: {', '.join(names.values()) or 'none'}."
    active = [state for state in settings.active_states if state_key(state) not in names]
    terminal = [state for state in settings.terminal_states if state_key(state) not in names]
    if active:
        return Finding("states", "error", f"tracker.active_states: no state is named {', '.join(active)}. {fix}")
    if settings.review_state and state_key(settings.review_state) not in names:
        cause = f"no state is named {settings.review_state}, so no work could be submitted"
        return Finding("states", "error", f"{cause}. Add it, or set delivery.review_state. {fix}")
    if len(terminal) == len(settings.terminal_states):
        return Finding("states", "error", f"none of tracker.terminal_states exists, so no issue would finish. {fix}")
    if unknown := [state for state in terminal if state not in TrackerSettings(provider="").terminal_states]:
        return Finding("states", "warning", f"tracker.terminal_states: no state is named {', '.join(unknown)}. {fix}")
    return Finding("states", "ok", "the configured states exist")
