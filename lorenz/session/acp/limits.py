"""When a turn has taken too long, or been silent too long. Pure; times are monotonic seconds."""

from typing import Literal, NamedTuple

from lorenz.model.settings import AgentRecord

TICK_SECONDS = 1
FROZEN_SECONDS = 2.5


class Stopwatch:
    """Counts only the time in which this process ran. It must be read at least once a tick."""

    def __init__(self, now: float) -> None:
        self.elapsed = 0.0
        self._read_at = self._awake_since = now

    def advance(self, now: float, *, paused: bool = False) -> None:
        """`paused`: the agent waits for a person."""
        if paused or now - self._read_at > FROZEN_SECONDS:
            self._awake_since = now  # We were stopped, so what the bridge said meanwhile is still in the pipe.
        else:
            self.elapsed += now - self._read_at
        self._read_at = now

    def silence(self, heard_at: float) -> float:
        return self._read_at - max(heard_at, self._awake_since)


class Overrun(NamedTuple):
    outcome: Literal["failed", "stalled"]
    reason: str


def overrun(record: AgentRecord, elapsed: float, silence: float, open_tool: str | None) -> Overrun | None:
    if 0 < record.turn_timeout_ms <= elapsed * 1000:
        return Overrun("failed", f"acp turn timed out after {record.turn_timeout_ms}ms (turn_timeout_ms)")
    if open_tool is None:
        if 0 < record.stall_timeout_ms <= silence * 1000:
            return Overrun("stalled", f"agent_stalled after {record.stall_timeout_ms}ms")
    elif 0 < record.tool_timeout_ms <= silence * 1000:
        return Overrun("stalled", f"agent_tool_timeout after {record.tool_timeout_ms}ms (tool_timeout_ms): {open_tool}")
    return None
