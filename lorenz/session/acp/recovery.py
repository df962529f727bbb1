"""What is said when a bridge has died: to the operator, and to the agent that takes over. Pure."""

import signal
from collections.abc import Sequence

from lorenz.model.bridges import Family, bridge_family, executable_of, install_hint
from lorenz.model.settings import AgentRecord

COMMAND_NOT_FOUND = 127
CARRY_ON = (
    "Your process was restarted in the middle of your turn, and commands that were running have been stopped. "
    "The workspace is as you left it. Check what was finished, then carry on."
)
EARLY_ENDS = {
    "max_tokens": "the agent ended its turn early, at a limit on tokens",
    "max_turn_requests": "the agent ended its turn early, at its limit on model calls or in a loop",
}
CONTEXT_IS_FULL = "the conversation does not fit the model's context"


def is_context_full(family: Family | None, stop_reason: object) -> bool:
    """Whether `max_tokens` means a full context.

    For Gemini CLI it does, and each later prompt gets the same answer. For other agents it means that one reply was too
    long.
    """
    return family == "gemini" and stop_reason == "max_tokens"


def describe_exit(status: int | None) -> str:
    if status is None:
        return "ACP connection closed"
    if status >= 0:
        return f"acp bridge exited with status {status}"
    names = {known.value: known.name for known in signal.Signals}
    return f"acp bridge exited with signal {names.get(-status, -status)}"


def missing_bridge_advice(record: AgentRecord, status: int | None) -> str | None:
    if status != COMMAND_NOT_FOUND:
        return None
    if family := bridge_family(record.bridge_command):
        return f"Install the bridge with `{install_hint(family)}`; a login shell's PATH must lead to it and to node."
    return f"Install `{executable_of(record.bridge_command)}`, or correct agents.{record.kind}.bridge_command."


def prompt_after_restart(
    text: str, full_prompt: str, *, restored: bool, interrupted: bool, received: bool, steered: Sequence[str]
) -> str:
    """`text` is the turn's prompt. What was steered into it is repeated, as the model may not have seen it yet."""
    if not restored:
        parts = [text] if full_prompt in text else [full_prompt, text]
    elif not interrupted:
        parts = [text]
    else:
        parts = [CARRY_ON] if received else [CARRY_ON, "In case it did not reach you, the last message was:", text]
    return "\n\n".join([*parts, *steered])
