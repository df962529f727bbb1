"""One workspace's sandbox, for as long as a job works there."""

import hashlib
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TypeVar

import psutil

from lorenz.hosts.host import Host
from lorenz.hosts.local import LocalHost
from lorenz.hosts.workspace import note_path
from lorenz.model.bridges import BRIDGES, Family, bridge_family
from lorenz.model.private_folders import lorenz_home, make_private_folder
from lorenz.model.settings import Protection, SandboxSettings
from lorenz.sandbox.homes import plan_home
from lorenz.sandbox.kernel import SOCKETS_ABI, Grant, confine_thread, landlock_abi
from lorenz.sandbox.logins import Loan
from lorenz.sandbox.readable import Readable, is_within
from lorenz.sandbox.variables import redirections, without_signing

Result = TypeVar("Result")

DEVICES = tuple(f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts", "shm"))
SCRATCH_PREFIX = "lorenz-run-"  # The job's pid follows.
MAX_TEMPORARY_BYTES = 24  # Of the folder that holds it. A socket's path ends at 108, and tools add much to TMPDIR.
WRAPPER_BYTES = 4096
_REFUSAL = re.compile(r"permission denied|operation not permitted|EACCES|EPERM|no new privileges", re.IGNORECASE)


class Sandbox:
    """It gives the Hosts on which hooks and the agent start. Where Landlock does not apply, that is the plain one."""

    def __init__(
        self,
        host: Host,
        protection: Protection,
        settings: SandboxSettings,
        root: str,
        path: str,
        borrowed: Sequence[str] = (),
    ) -> None:
        """`path` is the workspace, as it is named under `root`. `borrowed` has the git objects that it uses."""
        self.protection = protection
        self._host, self._settings, self._root, self._path, self._borrowed = host, settings, root, path, borrowed
        self._provided: list[str] = []
        self._is_shared = os.path.normpath(path) == os.path.normpath(root)

    @cached_property
    def own(self) -> str:
        """The workspace's private folder. It is among the notes, so it is removed and restored with the workspace."""
        if not self._is_shared:
            return note_path(self._root, self._path, "sandbox")
        # A shared workspace holds its notes, so an agent could put a link in that folder's place.
        return self._host.expand(f"~/.lorenz/sandboxes/{hashlib.sha256(os.fsencode(self._root)).hexdigest()[:16]}")

    @property
    def is_new(self) -> bool:
        """It applies, and nothing has run in it in this workspace yet."""
        return self.protection == "landlock" and not os.path.exists(self.own)

    def for_hook(self, script: str) -> Host:
        """Raises OSError."""
        if self.protection != "landlock":
            return self._host
        return LocalHost(self._confinement.widened(self._readable.for_program(script), {}))

    def provide(self, name: str, program: bytes) -> str:
        """Put a program where the agent can run it but not change it, and return its path. Raises OSError."""
        self._host.make_folders(os.path.dirname(path := f"{self.own}-{name}"))
        self._host.write(path, program, 0o755)
        self._provided.append(path)
        return path

    @contextmanager
    def for_agent(
        self,
        command: str,
        family: Family | None,
        warn: Callable[[str], None],
        learn: Callable[[str], None],
        conversation: str | None = None,
    ) -> Iterator[Host]:
        """With the agent's install folder, its settings, its login and the conversation to reopen. Raises OSError."""
        if self.protection != "landlock":
            yield self._host
            return
        readable = [*self._provided, *self._readable.for_bridge(command)]
        program = self._readable.program_of(command)
        if program and (script := _start_of_script(program)):
            readable += self._readable.for_bridge(script)
            if not bridge_family(command) and (wrapped := bridge_family(script)):
                family, program = wrapped, self._readable.program_of(BRIDGES[wrapped].command)
        if not family:
            yield LocalHost(self._confinement.widened(readable, {}))
            return
        # Runs that share a workspace share their links to the login too.
        lent = Path(f"{self.own}-login") if self._is_shared else self._scratch / "login"
        make_private_folder(lent)
        with ExitStack() as stack:
            loan = Loan(family, lent, self._out_of_reach(program), os.environ, warn=warn, learn=learn)
            stack.enter_context(closing(loan))
            home = plan_home(family, Path(self.own), os.environ, loan.links, conversation)
            readable += [str(lent), *self._readable.allowed(home.targets())]
            confinement = self._confinement.widened(readable, home.exports | loan.env)
            confinement.run(home.furnish)
            # Gemini saves a renewed login in its link's place, and Codex the API key that it was given.
            if family != "claude" and not self._is_shared:
                stack.callback(confinement.run, partial(home.remove, [*loan.links, "auth.json"]))
            yield LocalHost(confinement)

    def advice(self, output: str) -> str:
        """What to add to a failure, if the sandbox may be its cause."""
        if self.protection != "landlock" or not _REFUSAL.search(output):
            return ""
        sockets = "" if landlock_abi() >= SOCKETS_ABI else ", or set sandbox.unix_sockets for a Unix socket"
        return (
            f"\nThe sandbox may have refused this. To allow it, add the path to sandbox.read or sandbox.write{sockets}."
        )

    def close(self) -> None:
        """Delete its temporary folder, and those of jobs that were killed."""
        if "_scratch" not in vars(self):
            return
        for folder in self._scratch.parent.glob(f"{SCRATCH_PREFIX}*"):
            pid = folder.name.removeprefix(SCRATCH_PREFIX).partition("-")[0]
            with suppress(OSError):
                is_left = pid.isdecimal() and not psutil.pid_exists(int(pid)) and folder.lstat().st_uid == os.getuid()
                if folder == self._scratch or is_left:
                    LocalHost().remove(str(folder))

    def _out_of_reach(self, program: str | None) -> Path | None:
        """Its real path, unless it is in a workspace. What is installed with it will run outside the sandbox."""
        real = program and os.path.realpath(program)
        return Path(real) if real and not is_within(real, os.path.realpath(self._root)) else None

    @cached_property
    def _scratch(self) -> Path:
        usual = tempfile.gettempdir()
        base = usual if len(os.fsencode(usual)) <= MAX_TEMPORARY_BYTES else "/tmp"
        return Path(tempfile.mkdtemp(prefix=f"{SCRATCH_PREFIX}{os.getpid()}-", dir=base))

    @cached_property
    def _readable(self) -> Readable:
        private = (*self._settings.private, str(lorenz_home()), self._root, tempfile.gettempdir())
        return Readable(os.environ, str(Path.home()), map(os.path.expanduser, private))

    @cached_property
    def _confinement(self) -> "Confinement":
        settings, temporary = self._settings, self._scratch / "t"
        temporary.mkdir(exist_ok=True)
        make_private_folder(Path(self.own))
        read, write = ([os.path.expanduser(path) for path in paths] for paths in (settings.read, settings.write))
        exports = redirections(self.own, str(temporary), os.environ)
        keys = [os.path.expanduser(folder) for folder in ("~/.ssh", "~/.gnupg")]
        if not any(is_within(path, key) or is_within(key, path) for key in keys for path in (*read, *write)):
            exports |= without_signing(os.environ)
        grants = [Grant(path, "read") for path in (*self._readable.by_default(), *self._borrowed, *read)]
        grants += [Grant(path, "write") for path in (self._path, self.own, str(temporary), *DEVICES, *write)]
        return Confinement(grants, exports, settings.unix_sockets)


class Confinement:
    """All that a process is allowed and told."""

    def __init__(self, grants: Sequence[Grant], exports: Mapping[str, str], any_unix_socket: bool) -> None:
        self.exports = exports
        self._grants, self._any_unix_socket = grants, any_unix_socket

    def widened(self, readable: Iterable[str], exports: Mapping[str, str]) -> "Confinement":
        grants = [*self._grants, *(Grant(path, "read") for path in readable)]
        return Confinement(grants, {**self.exports, **exports}, self._any_unix_socket)

    def run(self, action: Callable[[], Result]) -> Result:
        """On a thread of its own, which is confined and then ends."""

        def confined() -> Result:
            confine_thread(self._grants, landlock_abi(), any_unix_socket=self._any_unix_socket)
            return action()

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(confined).result()


def _start_of_script(program: str) -> str:
    """If it is a shell script, which as a wrapper names the bridge that it starts."""
    with suppress(OSError), open(program, "rb") as file:
        if re.match(rb"#!.*sh\b", start := file.read(WRAPPER_BYTES)):
            return start[2:].decode(errors="replace")
    return ""
