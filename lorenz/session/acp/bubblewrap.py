"""Noticing that an agent's own sandbox cannot start. No I/O.

Codex and Claude run each command under bubblewrap, which needs a user namespace. Where that is refused, as in most
containers, every command fails, and the agent ends its turn like a good one.
"""

import re
from typing import Any

from lorenz.model.json_values import dig, text_at

_REFUSAL = re.compile(r'(?:^|"|\\n)(bwrap: [^"\\\n]*(?:namespace|not permitted|Permission denied)[^"\\\n]{0,200})')
ADVICE = (
    "This machine seems to refuse user namespaces. In a container that is itself the boundary, set "
    "LORENZ_IN_CONTAINER=1 for Lorenz. Or turn that sandbox off in the agent's provider_config: "
    "`sandbox_mode: danger-full-access` for Codex, `sandbox: {enabled: false}` for Claude."
)


class Commands:
    """How a run's shell commands have fared."""

    def __init__(self) -> None:
        self._refusal = ""
        self._running: set[str] = set()
        self._has_run_one = False

    def observe(self, update: Any, output: str) -> None:
        call_id, status = text_at(update, "toolCallId"), dig(update, "status")
        is_tool_of_a_server = dig(update, "rawInput", "server")  # Codex gives those the same kind.
        if dig(update, "kind") == "execute" and not is_tool_of_a_server:
            self._running.add(call_id)
        if found := _REFUSAL.search(output):
            self._refusal = found[1]
            self._running.discard(call_id)
        if call_id in self._running and status in ("completed", "failed"):
            self._running.remove(call_id)
            self._has_run_one |= status == "completed"

    @property
    def warning(self) -> str | None:
        return f"the agent's own sandbox cannot start ({self._refusal}). {ADVICE}" if self._refusal else None

    @property
    def failure(self) -> str | None:
        return f"no command could run, since {self.warning}" if self._refusal and not self._has_run_one else None
