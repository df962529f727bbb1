"""One workspace's sandbox, for as long as a job works there."""

import hashlib
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import psutil

from lorenz.hosts.host import Host
from lorenz.hosts.local import LocalHost
from lorenz.hosts.workspace import metadata_path
from lorenz.model.bridges import BRIDGES, Family, bridge_family
from lorenz.model.private_folders import lorenz_home, make_private_folder, states_folder
from lorenz.model.settings import Protection, SandboxSettings
from lorenz.sandbox import variables
from lorenz.sandbox.confinement import Confinement
from lorenz.sandbox.homes import LAYOUTS, plan_home
from lorenz.sandbox.kernel import SOCKETS_ABI, landlock_abi
from lorenz.sandbox.logins import LentLogin
from lorenz.sandbox.readable import Readable, is_within
from lorenz.workflow.references import certificates_in, registry_settings
from lorenz.workflow.user_files import read_text

DEVICES = tuple(f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts", "shm"))
SCRATCH_PREFIX = "lorenz-run-"  # The job's pid follows.
MAX_TEMPORARY_BYTES = 24  # Of the folder that holds it. A socket's path ends at 108, and tools add much to TMPDIR.
WRAPPER_CHARACTERS = 4096
_REFUSAL = re.compile(
    r"permission denied|operation not permitted|EACCES|EPERM|no new privileges"
    r"|not a git repository: /|does not appear to be a git repository",
    re.IGNORECASE,
)
_SHELL_SCRIPT = re.compile(r"#!.*sh\b")
_FROM_A_PROFILE = re.compile(r"^/\S*/\.\w*(profile|bashrc|bash_\w+): line \d+: .*", re.MULTILINE)


class Repository(NamedTuple):
    """`workspace.repo`, where the workspace is on the daemon's machine."""

    objects: str  # Those that the workspace borrows.
    source: str | None  # Its folder, unless it is a URL.


class Sandbox:
    """Gives the Hosts on which hooks, git and the agent start. Without Landlock, each is the plain Host."""

    def __init__(
        self,
        host: Host,
        protection: Protection,
        settings: SandboxSettings,
        root: str,
        path: str,
        repository: Repository | None = None,
    ) -> None:
        """`path` is the workspace, as it is named under `root`."""
        self.protection = protection
        self._host, self._settings, self._root, self._path, self._repository = host, settings, root, path, repository
        self._program_folders: list[str] = []
        self._is_shared = os.path.normpath(path) == os.path.normpath(root)

    @cached_property
    def private_folder(self) -> str:
        """It holds caches and the agent's home. It is in the workspace's metadata, and so is removed with that."""
        if not self._is_shared:
            return metadata_path(self._root, self._path, "sandbox")
        # A shared workspace holds its metadata, so an agent could put a link in that folder's place.
        return self._host.expand(f"~/.lorenz/sandboxes/{hashlib.sha256(os.fsencode(self._root)).hexdigest()[:16]}")

    @property
    def is_on(self) -> bool:
        return self.protection == "landlock"

    @property
    def is_new(self) -> bool:
        """Whether it applies, and nothing has run in it in this workspace yet."""
        return self.is_on and not os.path.exists(self.private_folder)

    def for_set_up(self) -> Host:
        """The Host for `after_create`. It is not confined, but its downloads go to the caches that the run will use."""
        return LocalHost(Confinement(None, variables.shared_caches(self.private_folder))) if self.is_on else self._host

    def for_hook(self, script: str) -> Host:
        """The Host for any other hook. Raises OSError."""
        return LocalHost(self._for_work.widened(read=self._readable.for_program(script))) if self.is_on else self._host

    def for_git(self, folder: str) -> Host:
        """The Host for Lorenz's own git, which follows an agent's links and filters. It may also write in `folder`."""
        if not self.is_on:
            return self._host
        os.makedirs(folder, exist_ok=True)
        return LocalHost(self._confinement.widened(write=[folder]))

    def install_program(self, name: str, program: bytes) -> str:
        """Put a program where the agent can run it but not change it, and return its path. Raises OSError."""
        self._host.make_folders(folder := f"{self.private_folder}-programs")
        self._host.write(path := f"{folder}/{name}", program, 0o755)
        self._program_folders.append(folder)  # opencode lists the folder of what it loads.
        return path

    @contextmanager
    def for_agent(
        self,
        command: str,
        family: Family | None,
        warn: Callable[[str], None],
        on_secret: Callable[[str], None],
        conversation: str | None = None,
        *,
        is_interactive: bool = False,
    ) -> Iterator[Host]:
        """The Host for the agent, with its install folder, settings, login and conversation. Raises OSError."""
        if not self.is_on:
            yield self._host
            return
        readable = [*self._program_folders, *self._readable.for_command(command)]
        program = self._readable.program_of(command)
        if program and (script := _start_of_script(program)):
            readable += self._readable.for_command(script)
            if not bridge_family(command) and (wrapped := bridge_family(script)):
                family, program = wrapped, self._readable.program_of(BRIDGES[wrapped].command)
        if not family:
            yield LocalHost(self._for_work.widened(read=readable))
            return
        lent, for_work = self._lent, self._for_work
        lent.mkdir(0o700, exist_ok=True)
        with ExitStack() as stack:
            if not self._is_shared:  # Other runs there use it too.
                stack.callback(LocalHost().remove, str(lent))
            login = LentLogin(family, lent, self._out_of_reach(program), os.environ, warn=warn, on_secret=on_secret)
            stack.enter_context(closing(login))
            trusted = os.path.realpath(self._path) if is_interactive else None  # Its runs have obeyed it already.
            home = plan_home(
                family, Path(self.private_folder), os.environ, self._readable, login.links, conversation, trusted
            )
            readable += [str(lent), *home.readable]
            confinement = for_work.widened(read=readable, exports=home.exports | login.env)
            if family != "claude" and not self._is_shared:  # Gemini and Copilot save a login in its link's place.
                discarded = [*login.links, *LAYOUTS[family].discarded]
                stack.callback(confinement.run, partial(home.remove, discarded, warn))
            yield LocalHost(replace(confinement, prepare=home.populate))

    def advice(self, output: str) -> str:
        """What to add to a failure, if the sandbox may be its cause."""
        if not self.is_on or not _REFUSAL.search(_FROM_A_PROFILE.sub("", output)):
            return ""
        sockets = "" if landlock_abi() >= SOCKETS_ABI else ", or set sandbox.unix_sockets for a Unix socket"
        return (
            f"\nThe sandbox may have refused this. To allow it, add the path to sandbox.read or sandbox.write{sockets}."
        )

    def close(self) -> None:
        """Delete the copies of the user's login, and the temporary folder. Raises OSError if one is left."""
        with ExitStack() as stack:
            if "_scratch" in vars(self):
                stack.callback(_delete_abandoned_scratch, self._scratch.parent)
                stack.callback(_delete, self._scratch, "the run's temporary folder")
            if self.is_on and not self._is_shared:
                _delete(self._lent, "the run's copy of your agent's login")

    def _out_of_reach(self, program: str | None) -> Path | None:
        """Its real path, unless it is in a workspace. What is installed with it will run outside the sandbox."""
        real = program and os.path.realpath(program)
        return Path(real) if real and not is_within(real, os.path.realpath(self._root)) else None

    @property
    def _lent(self) -> Path:
        """Holds the copies of the user's login."""
        return Path(f"{self.private_folder}-login")

    @cached_property
    def _scratch(self) -> Path:
        usual = tempfile.gettempdir()
        base = usual if len(os.fsencode(usual)) <= MAX_TEMPORARY_BYTES else "/tmp"
        return Path(tempfile.mkdtemp(prefix=f"{SCRATCH_PREFIX}{os.getpid()}-", dir=base))

    @cached_property
    def _readable(self) -> Readable:
        private = (*self._settings.private, str(lorenz_home()), str(states_folder()), self._root, tempfile.gettempdir())
        return Readable(os.environ, str(Path.home()), map(os.path.expanduser, private))

    @cached_property
    def _confinement(self) -> Confinement:
        settings, temporary = self._settings, self._scratch / "t"
        temporary.mkdir(exist_ok=True)
        if not os.path.isdir(os.path.dirname(self.private_folder)):
            make_private_folder(Path(self.private_folder).parent)
        Path(self.private_folder).mkdir(0o700, exist_ok=True)
        read = [*self._readable.by_default(), *map(os.path.expanduser, settings.read)]
        if repository := self._repository:
            if not os.path.isdir(repository.objects):  # Only what exists can be allowed.
                make_private_folder(Path(repository.objects))
            read += [
                repository.objects,
                *(self._readable.for_repository(repository.source) if repository.source else ()),
            ]
        write = [self._path, self.private_folder, str(temporary), *DEVICES, *map(os.path.expanduser, settings.write)]
        exports = variables.redirections(self.private_folder, str(temporary), os.environ)
        return Confinement((), exports, settings.unix_sockets).widened(read=read, write=write)

    @cached_property
    def _for_work(self) -> Confinement:
        """For hooks and agents: git does not sign, and registry settings are copies without their credentials."""
        exports = {} if any(map(self._is_allowed, ("~/.ssh", "~/.gnupg"))) else variables.without_signing(os.environ)
        readable: list[str] = []
        for name, usual in variables.REGISTRY_SETTINGS.items():
            paths = [os.environ[name]] if name in os.environ else [os.path.expanduser(each) for each in usual]
            if (path := next(filter(os.path.isfile, paths), None)) and not self._is_allowed(path):
                exports[name] = str(copy := self._scratch / name)
                copy.write_text(text := registry_settings(read_text(path)))
                readable += [str(copy), *filter(os.path.isfile, map(os.path.expanduser, certificates_in(text)))]
        return self._confinement.widened(read=readable, exports=exports)

    def _is_allowed(self, path: str) -> bool:
        """Whether the workflow allows the path, as a whole or in part."""
        named = map(os.path.expanduser, (*self._settings.read, *self._settings.write))
        path = os.path.expanduser(path)
        return any(is_within(each, path) or is_within(path, each) for each in named)


def _delete(folder: Path, what: str) -> None:
    try:
        LocalHost().remove(str(folder))
    except OSError as error:
        raise OSError(f"{what} could not be deleted: {error}. Delete {folder}.") from None


def _delete_abandoned_scratch(parent: Path) -> None:
    """Delete the temporary folders of this user's jobs that were killed."""
    for folder in parent.glob(f"{SCRATCH_PREFIX}*"):
        pid = folder.name.removeprefix(SCRATCH_PREFIX).partition("-")[0]
        if not pid.isdecimal() or psutil.pid_exists(int(pid)):
            continue
        with suppress(OSError):  # It is no fault of this run, and the end of every later run tries again.
            if folder.lstat().st_uid == os.getuid():
                LocalHost().remove(str(folder))


def _start_of_script(program: str) -> str:
    """If it is a shell script, which as a wrapper names the bridge that it starts."""
    start = read_text(program, WRAPPER_CHARACTERS)
    return start[2:] if _SHELL_SCRIPT.match(start) else ""
