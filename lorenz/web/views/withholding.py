"""What a caller without the control token gets of an open route's reply. An agent can be that caller.

It has all that scripts need to watch a daemon, such as why a run failed. It lacks the few pieces of transcripts and
comments that the state holds.
"""

import re
from typing import Any

from lorenz.model.json_values import Json

WITHHELD = "[needs the control token]"
# How the names start of the events that quote a person, an agent or a program's output.
QUOTING_EVENTS = ("message_queued", "approval_", "steering", "stderr", "malformed", "hook_execution", "question_")
SLOT_TEXTS = ("summary", "question", "notes", "markdown")
# The fields that say why something is as it is, and the words after which they quote an agent, or a check's output.
CAUSES = ("detail", "reason", "message", "obstacle")
QUOTATION = re.compile(r"(agent asks: |asks for changes: |once merged onto \S+: |Mend that: ).*", re.DOTALL)


def without_private_text(reply: Any, holder: str = "") -> Any:
    """`holder` is the name of the field that holds `reply`."""
    if isinstance(reply, list | tuple):
        return [without_private_text(entry, holder) for entry in reply]
    if not isinstance(reply, dict):
        return reply
    inner = {name: without_private_text(it, name) for name, it in reply.items() if isinstance(it, dict | list | tuple)}
    cut = {name: QUOTATION.sub(rf"\1{WITHHELD}", reply[name]) for name in CAUSES if isinstance(reply.get(name), str)}
    return reply | inner | cut | {name: WITHHELD for name in _private_fields(reply, holder) if reply.get(name)}


def _private_fields(entry: Json, holder: str) -> tuple[str, ...]:
    if holder == "approvals":
        return "title", "command"
    is_last_message = holder == "recent_events" and "issue_id" not in entry  # As one issue's view has it.
    if is_last_message or str(entry.get("event")).startswith(QUOTING_EVENTS):
        return ("message",)
    if holder == "checks":
        return ("summary",)
    if holder == "slots":
        return SLOT_TEXTS
    if "phase" in entry:
        may_wait_for_approval = entry["phase"] in ("working", "checking") and entry.get("needs_you")
        return (*SLOT_TEXTS, "detail") if may_wait_for_approval else SLOT_TEXTS
    return "last_message", "traceback"
