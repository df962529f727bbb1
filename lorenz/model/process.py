"""A process on some machine."""

from typing import IO, Protocol


class Process(Protocol):
    """A process that runs on a worker. Its `stdin`, `stdout` and `stderr` are unbuffered streams of bytes."""

    pid: int
    stdin: IO[bytes]
    stdout: IO[bytes]
    stderr: IO[bytes]

    def wait(self, seconds: float) -> int | None:
        """The exit status (minus the number of a fatal signal), or None if it still runs."""

    def end(self, grace_seconds: float) -> None:
        """End it and all that it started: SIGTERM, and SIGKILL after the grace. Returns when they are gone."""
