"""How long ago the daemon last renewed the lease on this worker's jobs."""

import time
from contextlib import suppress
from pathlib import Path

from lorenz.hosts.local import LocalHost
from lorenz.model.uplink import FRESH_MS

# Unlike `time.monotonic`, this goes on while the machine sleeps, as the daemon's count does.
CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


def uptime_ms() -> int:
    return time.clock_gettime_ns(CLOCK) // 1_000_000


class Lease:
    """The time of the last renewal. It is saved, so that it outlasts a restart of the Uplink."""

    def __init__(self, path: Path) -> None:
        self.stamp = -(1 << 53)  # Of the last Beat that was answered.
        self._path = path
        with suppress(OSError, ValueError):  # With no saved stamp the lease has ended, which is the safe side.
            if (saved := int(path.read_text())) <= uptime_ms():  # Or it is from before a reboot.
                self.stamp = saved

    @property
    def age_ms(self) -> int:
        return uptime_ms() - self.stamp

    @property
    def is_fresh(self) -> bool:
        return self.age_ms <= FRESH_MS

    def save(self) -> None:
        """For the next Uplink. If this fails, that one only stops the jobs sooner."""
        with suppress(OSError):
            LocalHost().write(str(self._path), str(self.stamp).encode())
