"""The little that workspace, hook and bridge code needs of a machine, so that it is written once."""

import posixpath
import re
import shlex
from collections.abc import Callable, Collection, Mapping
from typing import Literal, NamedTuple, Protocol

from lorenz.model.process import Process as Process

Kind = Literal["folder", "file", "symlink", "missing"]

UNFINISHED = ".lorenz-unfinished-"  # How the name of a file starts while `write` is at it.


class UnreachableError(OSError):
    """There is no connection to the machine, or no logging in."""


class DiskSpace(NamedTuple):
    """A file system's room, in bytes."""

    free: int
    total: int


class Host(Protocol):
    """A machine on which Lorenz starts processes and handles files. Every method may raise OSError."""

    name: str  # Empty: this machine.

    @property
    def outage(self) -> str | None:
        """Why the machine is out of reach just now. Its processes count as ended, and the next call reconnects."""

    def close(self) -> None:
        """Let go of another machine, after ending all that was started there. Raises nothing."""

    def expand(self, path: str) -> str:
        """Absolute, with a leading `~` or `$VAR` as that machine has it. A relative path starts at its home."""

    def reach(self, mcp_url: str) -> str:
        """The address at which a process there finds our MCP server. An outage may change it."""

    def spawn(
        self,
        command: str,
        cwd: str,
        *,
        env: Mapping[str, str] | None = None,
        withhold: Collection[str] = (),
        no_proxy: str = "",
    ) -> Process:
        """Run a shell line under `bash -lc`, with `env` added to the environment and `withhold` taken out.

        It reaches the host `no_proxy` directly, whatever proxy the environment or the login profile names.
        """

    def kind(self, path: str) -> Kind:
        """Of the entry itself. Whatever is neither a folder nor a symlink is a file."""

    def real_path(self, path: str) -> str: ...

    def list_folder(self, path: str) -> dict[str, Kind]: ...

    def make_folders(self, path: str) -> None:
        """As `mkdir -p`."""

    def make_private(self, path: str) -> None:
        """As `make_folders`, but the last folder is closed to other users, whether it is new or not."""

    def make_new_folder(self, path: str) -> bool:
        """False if it is there already, or its parent is not. Of several callers at once, only one gets True."""

    def disk_space(self, path: str) -> DiskSpace: ...

    def read(self, path: str) -> bytes: ...

    def write(self, path: str, content: bytes, mode: int = 0o644) -> None:
        """All or nothing. A symlink at the path is replaced, not followed."""

    def rename(self, path: str, to: str) -> None: ...

    def unlink(self, path: str) -> None:
        """Remove a file or a symlink. A folder at the path stays, and no entry is fine."""

    def remove(self, path: str) -> None:
        """Remove whatever is there, read-only parts too, following no symlink. No entry is fine."""


def bypass_proxy(host: str) -> str:
    """Shell that adds a host to both spellings of NO_PROXY. Programs differ in which they read. `*` stands alone."""
    own = shlex.quote(host)
    return (
        "{ NO_PROXY=${NO_PROXY:-${no_proxy-}} no_proxy=${no_proxy:-${NO_PROXY-}}; "
        f'[ "$NO_PROXY" = "*" ] || NO_PROXY=${{NO_PROXY:+$NO_PROXY,}}{own}; '
        f'[ "$no_proxy" = "*" ] || no_proxy=${{no_proxy:+$no_proxy,}}{own}; '
        "export NO_PROXY no_proxy; }"
    )


def expand_with(variable: Callable[[str], str | None], path: str) -> str:
    """`Host.expand`, given a way to read that machine's variables."""

    def value(name: str) -> str:
        if found := variable(name):
            return found
        raise OSError(f"${name} is not set on the worker, so {path} leads nowhere. Set it, or change workspace.root")

    if start := re.match(r"\$([A-Za-z_]\w*)|\$\{([A-Za-z_]\w*)\}", path, re.ASCII):
        path = value(start[1] or start[2]) + path[start.end() :]
    if path.startswith("/"):
        return path
    return posixpath.normpath(posixpath.join(value("HOME"), re.sub(r"^~(/+|$)", "", path)))
