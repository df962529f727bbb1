"""Claude's commands that go on after its answer. Pure; times are monotonic seconds.

When one ends, Claude takes up the result by itself, with no prompt. The turn lasts until it has done so.
"""

from typing import Any

from lorenz.model.json_values import Json, dig, objects_at, text_at

RAW_MESSAGES = ("background_tasks_changed", "session_state_changed")
WAKE_SECONDS = 2  # From a command's end until Claude has surely begun on its result.


class Background:
    """Follows the background commands of one bridge process."""

    def __init__(self) -> None:
        self.is_agent_active = False
        # The JSON-RPC error, if any, that ended Claude's latest work on a command's result.
        self.error: Json | None = None
        self._error_kind = ""
        self._commands: dict[str, str] = {}  # The description of each, by id.
        self._given_up: set[str] = set()
        self._ended_at: float | None = None  # When the last command ended. None once Claude is idle again.

    def observe(self, raw: Any, now: float) -> None:
        if dig(raw, "subtype") == "background_tasks_changed":
            tasks = (task for task in objects_at(raw, "tasks") if not task.get("ambient"))
            commands = {text_at(task, "task_id"): text_at(task, "description") or "a command" for task in tasks}
            if self._commands.keys() - commands.keys():
                self._ended_at = now
            self._commands = commands
        elif dig(raw, "type") == "assistant":
            self._error_kind = text_at(raw, "error")
        elif dig(raw, "type") == "result" and self._ended_at:
            said = text_at(raw, "result") or " ".join(map(str, raw.get("errors") or ())) or text_at(raw, "subtype")
            self.error = {"message": said, "data": {"errorKind": self._error_kind}} if raw.get("is_error") else None
        elif dig(raw, "subtype") == "session_state_changed":
            self.is_agent_active = raw.get("state") != "idle"
            if not self.is_agent_active and self._ended_at and now - self._ended_at > WAKE_SECONDS:
                self._ended_at = None

    @property
    def command(self) -> str | None:
        """The description of the oldest command that is waited for."""
        return next((text for task, text in self._commands.items() if task not in self._given_up), None)

    def is_waking(self, now: float) -> bool:
        """A command has ended, and Claude is at work on its result, or about to be."""
        return self._ended_at is not None and (self.is_agent_active or now - self._ended_at < WAKE_SECONDS)

    def is_busy(self, now: float) -> bool:
        return self.is_waking(now) or self.command is not None

    def give_up(self) -> None:
        """Stop waiting for the running commands. One may be a server, which would otherwise hold up every turn."""
        self._given_up |= self._commands.keys()
