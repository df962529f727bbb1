"""The little that workspace, hook and bridge code needs of a machine, so that it is written once."""

from collections.abc import Collection, Mapping
from typing import IO, Literal, Protocol

Kind = Literal["folder", "file", "symlink", "missing"]

UNFINISHED = ".lorenz-unfinished-"  # How the name of a file starts while `write` is at it.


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
    """Every method may raise OSError."""

    name: str  # Empty: this machine.

    def spawn(
        self, command: str, cwd: str, *, env: Mapping[str, str] | None = None, withhold: Collection[str] = ()
    ) -> Process:
        """Run a shell line under `bash -lc`, with `env` added to the environment and `withhold` taken out."""

    def kind(self, path: str) -> Kind:
        """Of the entry itself. Whatever is neither a folder nor a symlink is a file."""

    def real_path(self, path: str) -> str: ...

    def list_folder(self, path: str) -> dict[str, Kind]: ...

    def make_folders(self, path: str) -> None:
        """As `mkdir -p`."""

    def read(self, path: str) -> bytes: ...

    def write(self, path: str, content: bytes, mode: int = 0o644) -> None:
        """All or nothing. A symlink at the path is replaced, not followed."""

    def rename(self, path: str, to: str) -> None: ...

    def unlink(self, path: str) -> None:
        """Remove a file or a symlink. A folder at the path stays, and no entry is fine."""

    def remove(self, path: str) -> None:
        """Remove whatever is there, read-only parts too, following no symlink. No entry is fine."""
