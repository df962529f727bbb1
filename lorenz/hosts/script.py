"""Running a script on a host, within a time, and keeping both ends of its output."""

import codecs
import threading
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import IO, NamedTuple

from lorenz.hosts.host import Host, Process
from lorenz.model.worker_agents import TOKEN_VARIABLE

KEPT_CHARACTERS = 16_384  # Of each end.
KILL_GRACE_SECONDS = 5
LAST_OUTPUT_SECONDS = 0.5  # How long to wait for the end of the output, which a background process may hold open.
# For Lorenz's own scripts. In a workspace, an entry such as ./node_modules/.bin has programs that an agent wrote.
ABSOLUTE_PATH = (
    '_rest=$PATH: PATH=; while [ -n "$_rest" ]; do case $_rest in /*) PATH=$PATH:${_rest%%:*} ;; esac; '
    "_rest=${_rest#*:}; done; PATH=${PATH#:}"
)


class ScriptResult(NamedTuple):
    """How a script ended, and both ends of its output."""

    status: int | str  # The exit status, or why it was ended.
    start: str  # Of the output.
    end: str
    length: int


def run_script(
    host: Host,
    script: str,
    cwd: str,
    timeout_ms: int,
    cancel: threading.Event | None = None,
    *,
    stdin: str = "",
    env: Mapping[str, str] | None = None,
    withhold: Collection[str] = (),
    ends_leftovers: bool = False,
) -> ScriptResult:
    """`ends_leftovers` ends whatever it leaves running. Raises OSError if it can't start."""
    process = host.spawn(f"exec 2>&1; {script}", cwd, env=env, withhold=(TOKEN_VARIABLE, *withhold))
    threading.Thread(target=_feed, args=(process.stdin, stdin.encode()), daemon=True).start()
    output = _Output(process.stdout, process.stderr)
    status = _wait(process, timeout_ms, cancel or threading.Event())
    if ends_leftovers or isinstance(status, str):
        process.end(KILL_GRACE_SECONDS)
    return output.collect(status)


def _feed(stream: IO[bytes], data: bytes) -> None:
    with suppress(BrokenPipeError), stream:  # The script need not read its input.
        while data:
            data = data[stream.write(data) :]


def _wait(process: Process, timeout_ms: int, cancel: threading.Event) -> int | str:
    deadline = time.monotonic() + timeout_ms / 1000
    while (status := process.wait(0.05)) is None:
        if cancel.is_set():
            return "canceled"
        if time.monotonic() >= deadline:
            return f"timed out after {timeout_ms}ms"
    return status


class _Output:
    """Keeps both ends of what the streams carry. It reads all of it, so that no writer blocks or gets SIGPIPE."""

    def __init__(self, *streams: IO[bytes]) -> None:
        self._start = self._end = ""
        self._length = 0
        self._lock = threading.Lock()
        self._readers = [threading.Thread(target=self._read, args=(stream,), daemon=True) for stream in streams]
        for reader in self._readers:
            reader.start()

    def collect(self, status: int | str) -> ScriptResult:
        for reader in self._readers:
            reader.join(LAST_OUTPUT_SECONDS)
        with self._lock:
            return ScriptResult(status, self._start, self._end, self._length)

    def _read(self, stream: IO[bytes]) -> None:
        with stream:
            for text in codecs.iterdecode(iter(lambda: stream.read(1 << 16), b""), "utf-8", "replace"):
                with self._lock:
                    self._start += text[: KEPT_CHARACTERS - len(self._start)]
                    self._end = (self._end + text)[-KEPT_CHARACTERS:]
                    self._length += len(text)
