"""This machine, as a Host."""

import math
import os
import re
import shlex
import shutil
import signal
import stat
import subprocess
import tempfile
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Protocol, TypeVar, cast

import psutil

from actors.reaping import end_tree, find_tree, keep_exit_status, new_marker, note_session
from lorenz.hosts.host import UNFINISHED, DiskSpace, Kind, bypass_proxy, expand_with

Result = TypeVar("Result")

FOR_PROFILES = ("TMPDIR", "PYENV_REHASH_TIMEOUT")  # The exports that a login profile needs too.
MAX_ARGUMENT_BYTES = 32 << 10  # Linux refuses an argument of 128 KiB, and macOS counts the environment too.
# Every user can read bash's argv. Plain words will be in the program's own, but an assignment may be a secret.
_PLAIN_WORDS = re.compile(rb"""(?!\s*\w+=)(?:[^;|&<>\n'"]|'[^']*+'|"[^"]*+")*+""")

# A login profile may replace PATH, as Debian's does, or put the system's folders first, as that of macOS does.
# The daemon's entries come back in their own order. One that the profile added follows the entry that it followed there
# or, if it came before all of the daemon's, goes before the first of those.
RESTORE_PATH = """\
_lorenz_rest=$PATH: _lorenz_lead= _lorenz_done=
while [ -n "$_lorenz_rest" ]; do
  _lorenz_entry=${_lorenz_rest%%:*}: _lorenz_rest=${_lorenz_rest#*:}
  case $_LORENZ_PATH in
    *":$_lorenz_entry"*)
      _lorenz_done=${_LORENZ_PATH%%":$_lorenz_entry"*}:$_lorenz_lead$_lorenz_entry _lorenz_lead=
      _LORENZ_PATH=$_lorenz_done${_LORENZ_PATH#*":$_lorenz_entry"} ;;
    *) if [ -z "$_lorenz_done" ]; then _lorenz_lead=$_lorenz_lead$_lorenz_entry; continue; fi
      _LORENZ_PATH=$_lorenz_done$_lorenz_entry${_LORENZ_PATH#"$_lorenz_done"}
      _lorenz_done=$_lorenz_done$_lorenz_entry ;;
  esac
done
PATH=${_LORENZ_PATH#:}$_lorenz_lead; export PATH=${PATH%:}
unset _LORENZ_PATH _lorenz_rest _lorenz_lead _lorenz_entry _lorenz_done"""


class LocalProcess:
    """A child process, together with everything that it starts."""

    def __init__(self, child: "subprocess.Popen[bytes]", marker: str) -> None:
        self.pid = child.pid
        self.stdin = cast(IO[bytes], child.stdin)
        self.stdout = cast(IO[bytes], child.stdout)
        self.stderr = cast(IO[bytes], child.stderr)
        self._child = child
        self._marker = marker
        note_session(self.pid)

    def wait(self, seconds: float) -> int | None:
        was_running = self._child.returncode is None
        try:
            status = self._child.wait(seconds)
        except subprocess.TimeoutExpired:
            return None
        if was_running:
            note_session(self.pid)
        return status

    def end(self, grace_seconds: float) -> None:
        end_tree(self._tree, grace_seconds)
        if self._child.poll() is None or not psutil.pid_exists(self.pid):  # Otherwise its pid has been reused.
            # A search can miss a process that keeps forking, but a signal to its group cannot.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
        self.wait(1)

    def _tree(self) -> list[psutil.Process]:
        # Its session also reveals an orphan that cleared its environment. A session's id is not reused while
        # it has a member, so a process under that number after ours was collected is not ours.
        if self._child.poll() is not None and psutil.pid_exists(self.pid):
            return find_tree(self._marker)
        return find_tree(self._marker, sessions={self.pid: math.inf})


class Confiner(Protocol):
    """What LocalHost needs of a sandbox."""

    @property
    def exports(self) -> Mapping[str, str]:
        """Set after the login profile, which may set them too."""

    def run(self, action: Callable[[], Result]) -> Result:
        """What the action starts is confined."""


class LocalHost:
    """The Host for the machine that this process is on."""

    name = ""
    outage = None

    def __init__(self, confiner: Confiner | None = None) -> None:
        self._confiner = confiner

    def close(self) -> None:
        pass  # The job's keeper ends what is left.

    def expand(self, path: str) -> str:
        return expand_with(lambda name: str(Path.home()) if name == "HOME" else os.environ.get(name), path)

    def reach(self, mcp_url: str) -> str:
        return mcp_url

    def spawn(
        self,
        command: str,
        cwd: str,
        *,
        env: Mapping[str, str] | None = None,
        withhold: Collection[str] = (),
        no_proxy: str = "",
    ) -> LocalProcess:
        marker = new_marker()
        environment = {key: value for key, value in {**os.environ, **(env or {})}.items() if key not in withhold}
        environment |= {marker: "1", "_LORENZ_PATH": f":{path}:" if (path := environment.get("PATH")) else ":"}
        prelude = f"{RESTORE_PATH}; {bypass_proxy(no_proxy)}" if no_proxy else RESTORE_PATH
        if withhold:  # The profile may have exported them again.
            prelude += f"; unset -v {shlex.join(withhold)} 2>/dev/null"
        if self._confiner:
            exports = (f"{name}={value}" for name, value in self._confiner.exports.items())
            environment["_LORENZ_EXPORTS"] = f"export {shlex.join(exports)}"
            # It waits for a line first. While the thread that started it lives, it could reach us through that thread.
            prelude += '; eval "$_LORENZ_EXPORTS"; read -r _LORENZ_EXPORTS; unset _LORENZ_EXPORTS'
            environment |= {name: value for name, value in self._confiner.exports.items() if name in FOR_PROFILES}
        script = command.replace("\0", "").encode(errors="replace")
        with ExitStack() as stack:
            descriptors = []
            if len(script) > MAX_ARGUMENT_BYTES:
                file = stack.enter_context(tempfile.TemporaryFile())
                file.write(script)
                file.seek(0)
                descriptors.append(file.fileno())
                script = f'eval "exec {file.fileno()}<&-; $(cat <&{file.fileno()})"'.encode()
            elif not _PLAIN_WORDS.fullmatch(script.strip()):
                environment["_LORENZ_SCRIPT"] = os.fsdecode(script)
                script = b'eval "unset _LORENZ_SCRIPT; $_LORENZ_SCRIPT"'

            def start() -> "subprocess.Popen[bytes]":
                child = subprocess.Popen(
                    # Old bash execs only a line of its own.
                    ["bash", "-lc", b"%s\n%s" % (os.fsencode(prelude), script)],
                    cwd=cwd,
                    env=environment,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    bufsize=0,
                    start_new_session=True,
                    pass_fds=descriptors,
                )
                keep_exit_status(child)
                return child

            child = self._confiner.run(start) if self._confiner else start()
        if self._confiner:
            with suppress(BrokenPipeError):  # It has ended already.
                os.write(cast(IO[bytes], child.stdin).fileno(), b"\n")
        return LocalProcess(child, marker)

    def kind(self, path: str) -> Kind:
        try:
            mode = os.lstat(path).st_mode
        except (FileNotFoundError, NotADirectoryError):
            return "missing"
        if stat.S_ISLNK(mode):
            return "symlink"
        return "folder" if stat.S_ISDIR(mode) else "file"

    def real_path(self, path: str) -> str:
        return os.path.realpath(path)

    def list_folder(self, path: str) -> dict[str, Kind]:
        return {name: self.kind(os.path.join(path, name)) for name in os.listdir(path)}

    def make_folders(self, path: str) -> None:
        os.makedirs(path, exist_ok=True)

    def make_private(self, path: str) -> None:
        os.makedirs(path, stat.S_IRWXU, exist_ok=True)
        os.chmod(path, stat.S_IRWXU)

    def make_new_folder(self, path: str) -> bool:
        try:
            os.mkdir(path)
        except (FileExistsError, FileNotFoundError):
            return False
        return True

    def disk_space(self, path: str) -> DiskSpace:
        usage = shutil.disk_usage(path)
        return DiskSpace(usage.free, usage.total)

    def read(self, path: str) -> bytes:
        return Path(path).read_bytes()

    def write(self, path: str, content: bytes, mode: int = 0o644) -> None:
        descriptor, unfinished = tempfile.mkstemp(prefix=UNFINISHED, dir=os.path.dirname(path))
        try:
            with open(descriptor, "wb") as file:
                file.write(content)
                os.fchmod(descriptor, mode)
            os.replace(unfinished, path)
        except OSError:
            self.unlink(unfinished)
            raise

    def rename(self, path: str, to: str) -> None:
        os.rename(path, to)

    def unlink(self, path: str) -> None:
        try:
            os.unlink(path)
        except OSError:
            if self.kind(path) in ("file", "symlink"):
                raise

    def remove(self, path: str) -> None:
        self.unlink(path)
        shutil.rmtree(path, ignore_errors=True)
        if self.kind(path) == "folder":
            _make_writable(path)
            with suppress(FileNotFoundError):  # Someone else is removing it too.
                shutil.rmtree(path)


def _make_writable(folder: str) -> None:
    """With every folder inside it. Go's module cache, for one, is read-only."""
    _allow_owner(folder)
    for parent, names, _ in os.walk(folder):
        for path in (os.path.join(parent, name) for name in names):
            if not os.path.islink(path):
                _allow_owner(path)


def _allow_owner(folder: str) -> None:
    with suppress(FileNotFoundError, PermissionError):  # The removal that follows names a folder of another user's.
        os.chmod(folder, stat.S_IRWXU)
