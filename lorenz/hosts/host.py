"""The little that workspace, hook and bridge code needs of a machine, so that it is written once."""

from collections.abc import Collection, Mapping
from typing import IO, Protocol


class Process(Protocol):
    """Its streams are unbuffered."""

    pid: int
    stdin: IO[bytes]
    stdout: IO[bytes]
    stderr: IO[bytes]

    def wait(self, seconds: float) -> int | None:
        """The exit status (minus the number of a fatal signal), or None if it still runs."""

    def end(self, grace_seconds: float) -> None:
        """End it and all that it started: SIGTERM, and SIGKILL after the grace. Returns when they are gone."""


class Host(Protocol):
    name: str  # Empty: this machine.

    def spawn(
        self, command: str, cwd: str, *, env: Mapping[str, str] | None = None, withhold: Collection[str] = ()
    ) -> Process:
        """Run a shell line under `bash -lc`, with `env` added to the environment and `withhold` taken out."""
