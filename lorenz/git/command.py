"""Running git on the daemon's machine."""

import os
import re
import selectors
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

from lorenz.git.errors import GitError, GitKilled
from lorenz.hosts.workspace import WorkspaceError

MINIMUM_VERSION = (2, 34)
TIMEOUT_SECONDS = 1800

# Whoever started Lorenz from a git hook or alias has these set, for another repository.
REPOSITORY_VARIABLES = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
    "GIT_SHALLOW_FILE",
    "GIT_CONFIG",
)
ENVIRONMENT = {"GIT_TERMINAL_PROMPT": "0", "GIT_NO_REPLACE_OBJECTS": "1", "GIT_DEFAULT_REF_FORMAT": "files"}
SETTINGS = ("core.hooksPath=/dev/null", "core.fsmonitor=", "gc.auto=0", "maintenance.auto=false")
FALLBACK_IDENTITY = {"user.name": "Lorenz", "user.email": "lorenz@localhost"}


@dataclass(frozen=True)
class Git:
    """Git, aimed at one repository. A command that fails raises GitError."""

    folder: Path | None
    cancel: threading.Event | None = None
    settings: tuple[str, ...] = SETTINGS
    env: Mapping[str, str] = field(default_factory=dict)
    seconds: int = TIMEOUT_SECONDS
    lock: int | None = None  # A descriptor that git inherits, so that it stays locked if git outlives its caller.

    def using(self, *settings: str, **env: str) -> "Git":
        return replace(self, settings=(*self.settings, *settings), env={**self.env, **env})

    def within(self, seconds: int) -> "Git":
        return replace(self, seconds=seconds)

    def __call__(self, *arguments: str, stdin: Iterable[str] = ()) -> str:
        """`stdin` is lines."""
        return os.fsdecode(self.raw(*arguments, stdin=os.fsencode("".join(f"{line}\n" for line in stdin)))).rstrip("\n")

    def lines(self, *arguments: str, stdin: Iterable[str] = ()) -> list[str]:
        return list(filter(None, self(*arguments, stdin=stdin).split("\n")))

    def ask(self, *arguments: str) -> str | None:
        """The output, or None if it fails. This is for commands that say no by failing."""
        try:
            return self(*arguments)
        except GitKilled:
            raise  # That is no answer.
        except GitError:
            return None

    def commit(self, name: str) -> str | None:
        return self.ask("rev-parse", "-q", "--verify", "--end-of-options", f"{name}^{{commit}}")

    def refs(self, *patterns: str) -> dict[str, str]:
        lines = self.lines("for-each-ref", "--format=%(refname) %(objectname)", *patterns)
        return dict(line.split(" ") for line in lines)

    def raw(self, *arguments: str, stdin: bytes | IO[bytes] = b"", stdout: IO[bytes] | None = None) -> bytes:
        command = ["git", *(word for setting in self.settings for word in ("-c", setting))]
        command += [f"--git-dir={self.folder}"] if self.folder else []
        inherited = {name: value for name, value in os.environ.items() if name not in REPOSITORY_VARIABLES}
        with ExitStack() as stack:
            # Files, since an ssh or a credential helper that git leaves running would hold a pipe open.
            complaints = stack.enter_context(tempfile.TemporaryFile())
            if isinstance(stdin, bytes):
                data, stdin = stdin, stack.enter_context(tempfile.TemporaryFile())
                stdin.write(data)
                stdin.seek(0)
            try:
                child = subprocess.Popen(
                    [*command, *arguments],
                    cwd=self.env.get("GIT_WORK_TREE", "/"),
                    env={**inherited, **ENVIRONMENT, **self.env},
                    stdin=stdin,
                    stdout=stdout or subprocess.PIPE,
                    stderr=complaints,
                    pass_fds=() if self.lock is None else (self.lock,),
                    start_new_session=True,  # So that ssh cannot ask on the daemon's terminal.
                )
            except FileNotFoundError:
                raise WorkspaceError("workspace.repo needs git, which is not on PATH. Install it.") from None
            output = self._wait(stack.enter_context(child), arguments[0])
            if child.returncode:
                complaints.seek(0)
                complaint = complaints.read().decode(errors="replace")
                if child.returncode < 0:
                    raise GitKilled(f"git {arguments[0]} was killed by signal {-child.returncode}")
                raise GitError(complaint or f"git {arguments[0]} failed with status {child.returncode}")
        return output or b""

    def _wait(self, child: "subprocess.Popen[bytes]", name: str) -> bytes:
        """`communicate` with a timeout sleeps between looks at the exit, which is longer than most commands take."""
        began, chunks = time.monotonic(), list[bytes]()
        with selectors.DefaultSelector() as selector:
            if child.stdout:
                selector.register(child.stdout, selectors.EVENT_READ)
            while True:
                if child.stdout is None:
                    with suppress(subprocess.TimeoutExpired):
                        child.wait(0.1)
                        return b""
                elif selector.select(0.1):
                    chunks.append(os.read(child.stdout.fileno(), 1 << 16))
                    if not chunks[-1]:
                        child.wait()
                        return b"".join(chunks)
                is_canceled = self.cancel is not None and self.cancel.is_set()
                if time.monotonic() - began > (0.1 if is_canceled else self.seconds):
                    os.killpg(child.pid, signal.SIGTERM)
                    cause = "was canceled" if is_canceled else f"timed out after {self.seconds} s"
                    raise WorkspaceError(f"git {name} {cause}")


def version_refusal(banner: str) -> str | None:
    """`banner` is what `git version` printed."""
    found = re.search(r"(\d+)\.(\d+)", banner)
    if found and (int(found[1]), int(found[2])) >= MINIMUM_VERSION:
        return None
    needed = ".".join(map(str, MINIMUM_VERSION))
    return f"workspace.repo needs git {needed} or later, and this is {banner.strip()}. Install a newer git."


def as_lorenz(seconds: str) -> dict[str, str]:
    """The environment for a commit that only holds a state. The same state and time give the same commit."""
    values = {"NAME": "Lorenz", "EMAIL": "lorenz@localhost", "DATE": f"@{seconds} +0000"}
    return {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in values.items()}
