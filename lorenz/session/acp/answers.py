"""What a bridge's answer to a prompt means. Pure."""

from typing import Literal, NamedTuple

from lorenz.model.bridges import Family
from lorenz.session.acp.updates import Turn

GOOD_ENDS = ("end_turn", "max_tokens", "max_turn_requests")
DENIED = (
    "This request of yours was denied, and was not carried out: {}. Do not try to get the same effect in another way. "
    "Go on with the task without it or, if you can't, say so on the issue."
)


class TurnEnd(NamedTuple):
    kind: Literal["turn_completed", "turn_cancelled", "turn_failed"]  # For the trace.
    problem: str | None = None
    remark: str = ""  # For the next prompt.


def judge_answer(stop_reason: object, turn: Turn, family: Family | None, commands_failure: str | None) -> TurnEnd:
    """`commands_failure`: why none of the agent's commands can run, if that is known."""
    ends_at_denial = stop_reason == "cancelled" or family == "copilot"  # Codex's only "no" cancels the turn.
    if ends_at_denial and turn.denial and not turn.cancelled:
        return TurnEnd("turn_completed", remark=DENIED.format(turn.denial))
    if stop_reason == "cancelled":
        return TurnEnd("turn_cancelled", "acp_turn_cancelled")
    if turn.failed:
        return TurnEnd("turn_failed", f"acp_turn_failed: {turn.notice.strip() or 'systemError'}")
    if stop_reason not in GOOD_ENDS:
        return TurnEnd("turn_failed", f"acp_turn_failed: {stop_reason or 'the answer has no stopReason'}")
    if commands_failure:
        return TurnEnd("turn_failed", f"acp_turn_failed: {commands_failure}")
    return TurnEnd("turn_completed")
