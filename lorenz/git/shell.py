"""One shell on a host for all the git commands of an operation, since each login may take long."""

import os
import secrets
import shlex
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from io import BytesIO
from pathlib import Path
from typing import IO, NamedTuple

from lorenz.git.command import ENVIRONMENT, REPOSITORY_VARIABLES, TIMEOUT_SECONDS
from lorenz.git.errors import GitError
from lorenz.git.parts import CHUNK_BYTES
from lorenz.hosts.host import Host, Process
from lorenz.hosts.script import ABSOLUTE_PATH
from lorenz.hosts.workspace import WorkspaceError
from lorenz.model.worker_agents import TOKEN_VARIABLE

STATUS_DIGITS = 3
GRACE_SECONDS = 5

_FUNCTIONS = Path(__file__).with_name("shell.sh").read_text(encoding="utf-8")


class Stream(NamedTuple):
    """Input that is too large to hold."""

    size: int
    chunks: Iterable[bytes]


class Shell:
    """A bash process on a host. Its commands start in the workspace, and have a private folder in `$scratch`."""

    def __init__(
        self, host: Host, process: Process, end: bytes, cancel: threading.Event | None, outside: "Opener | None" = None
    ) -> None:
        self._outside = outside
        self._host, self._process, self._end, self._cancel = host, process, end, cancel
        self._deadline: float | None = time.monotonic() + TIMEOUT_SECONDS
        self._closed = threading.Event()
        self._why_ended: str | None = None
        threading.Thread(target=self._watch, daemon=True).start()

    def open_outside(self) -> AbstractContextManager["Shell"]:
        """Open a shell outside the sandbox. It must touch nothing that an agent has written."""
        assert self._outside
        return self._outside()

    def await_start(self) -> None:
        self._read_answer(BytesIO())  # What a login profile prints comes before it.

    def close(self) -> None:
        self._closed.set()
        self._process.stdin.close()
        if self._process.wait(GRACE_SECONDS) is None:
            self._process.end(GRACE_SECONDS)
        self._process.stdout.close()
        self._process.stderr.close()

    def run(self, line: str, stdin: bytes | Stream = b"", into: IO[bytes] | None = None) -> bytes:
        """Raises GitError if it fails, and WorkspaceError if the shell is lost."""
        stream = Stream(len(stdin), [stdin]) if isinstance(stdin, bytes) else stdin
        output = BytesIO()
        self._deadline = time.monotonic() + TIMEOUT_SECONDS
        self._write(b"%d\n%s\0" % (stream.size, os.fsencode(line)))
        for chunk in stream.chunks:
            self._write(chunk)
        if status := self._read_answer(into or output):
            complaint = self.run('contents "$scratch/last-errors"; rm -f "$scratch/last-errors"')
            raise GitError(complaint.decode(errors="replace") or f"a git command failed with status {status}")
        return output.getvalue()

    def text(self, line: str, stdin: bytes = b"") -> str:
        return os.fsdecode(self.run(line, stdin)).rstrip("\n")

    def put(self, path: str, content: bytes | Stream, mode: int = 0o644) -> None:
        """Write a file, all or nothing. `path` is relative to the workspace. Raises GitError."""
        answer = self.run(f"put {shlex.quote(target := f'./{path}')} {mode:o}", content)
        match os.fsdecode(answer).split("\0"):
            case ["symlink", link]:
                raise GitError(f"{link} is a symlink, so {target} cannot be written. Remove the link.")
            case ["folder", folder]:
                raise GitError(f"{folder} is a folder.")

    def _write(self, data: bytes) -> None:
        try:
            while data:
                data = data[self._process.stdin.write(data) :]
        except OSError:
            raise self._lost() from None

    def _read_answer(self, into: IO[bytes]) -> int:
        tail, length = b"", len(self._end) + STATUS_DIGITS
        while len(tail) < length or not tail.startswith(self._end):
            if not (chunk := self._process.stdout.read(CHUNK_BYTES)):
                raise self._lost()
            data = tail + chunk
            into.write(data[:-length])
            tail = data[-length:]
        self._deadline = None
        return int(tail[-STATUS_DIGITS:])

    def _lost(self) -> WorkspaceError:
        status = self._process.wait(GRACE_SECONDS)
        cause = self._why_ended or self._host.outage
        return WorkspaceError(cause or f"its shell ended with status {status}. Check the permissions and free space.")

    def _watch(self) -> None:
        while not self._closed.wait(0.1):
            if self._cancel and self._cancel.is_set():
                self._why_ended = "it was canceled"
            elif (deadline := self._deadline) and time.monotonic() > deadline:
                self._why_ended = f"git timed out after {TIMEOUT_SECONDS} s"
            if self._why_ended:
                try:
                    self._process.end(GRACE_SECONDS)
                except OSError as error:
                    self._why_ended += f", and git could not be ended: {error}"
                return


Opener = Callable[[], AbstractContextManager[Shell]]


@contextmanager
def open_shell(
    host: Host, workspace: str, scratch: str, cancel: threading.Event | None = None, outside: Opener | None = None
) -> Iterator[Shell]:
    end = f"lorenz-{secrets.token_hex(12)}-"
    prelude = f"exec 2>/dev/null; set +euC; unset CDPATH {' '.join(REPOSITORY_VARIABLES)}; {ABSOLUTE_PATH}"
    exports = shlex.join(f"{name}={value}" for name, value in ENVIRONMENT.items())
    script = (
        f"{prelude}\nexport {exports}\n{_FUNCTIONS}\ncd {shlex.quote(workspace)} && serve {shlex.quote(scratch)} {end}"
    )
    process = host.spawn(script, workspace, withhold=[TOKEN_VARIABLE])
    with closing(Shell(host, process, end.encode(), cancel, outside)) as shell:
        shell.await_start()
        yield shell
