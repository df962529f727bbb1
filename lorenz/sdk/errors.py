"""The errors that a plug-in raises on purpose. Lorenz shows their messages, so each should name the cause and the fix.

Lorenz reports any other exception as a bug in the plug-in.
"""

from typing import Any


class OptionError(Exception):
    """An option in the workflow is wrong. `key` is its name in snake_case, with which Lorenz finds its line."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


class TrackerError(Exception):
    """A call to a tracker failed. Lorenz never takes it to mean that an issue is gone. Name the cause and the fix."""


class ForgeError(Exception):
    """A call to a forge failed. Lorenz keeps what it last read, and tries again later. Name the cause and the fix."""


class ToolError(Exception):
    """A tool failed. The agent gets `{"error": {"message": ..., **details}}`.

    To give the agent another JSON value, set `payload` to it.
    """

    def __init__(self, message: str, **details: Any) -> None:
        super().__init__(message)
        self.details = details
        self.payload: Any = None


class WorkerError(Exception):
    """A driver's call failed. Name the cause and the fix. From `probe`, `permanent` says that waiting won't help."""

    def __init__(self, message: str, *, permanent: bool = False) -> None:
        super().__init__(message)
        self.permanent = permanent
