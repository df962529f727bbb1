"""Running a workflow's hooks, and saying what happened."""

import codecs
import threading
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import IO, Any, NamedTuple

from lorenz.hosts.host import Host, Process
from lorenz.model.agents import TOKEN_VARIABLE
from lorenz.model.issue import Issue
from lorenz.model.settings import HookName, Hooks
from lorenz.workflow.errors import TemplateError
from lorenz.workflow.templates import render_hook

MAX_OUTPUT_CHARACTERS = 4096
KEPT_CHARACTERS = 4 * MAX_OUTPUT_CHARACTERS
KILL_GRACE_SECONDS = 5
LAST_OUTPUT_SECONDS = 0.5  # How long to wait for the end of the output, which a background process may hold open.


class HookError(Exception):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status  # None: it did not run to its end.


class Result(NamedTuple):
    status: int | str  # The exit status, or why it was ended.
    start: str  # Of the output.
    end: str
    length: int


class HookRunner:
    def __init__(
        self,
        host: Host,
        hooks: Hooks,
        issue: Issue,
        report: Callable[[dict[str, Any]], None],
        redact: Callable[[str], str] = str,
    ) -> None:
        """`redact` sees text before it is cut, as nobody later could recognise half a secret."""
        self._host = host
        self._hooks = hooks
        self._issue = issue
        self._report = report
        self._redact = redact

    def run(
        self,
        name: HookName,
        cwd: str,
        cancel: threading.Event | None = None,
        *,
        stdin: str = "",
        withhold: Collection[str] = (),
    ) -> None:
        """Raises HookError, after reporting it."""
        if not (script := self._hooks.scripts.get(name)):
            return
        about: dict[str, Any] = {"command": self._cut(script), "cwd": cwd, "hookName": name}
        if self._host.name:
            about["workerHost"] = self._host.name
        is_check = name == "verify"
        timeout_ms = self._hooks.verify_timeout_ms if is_check else self._hooks.timeout_ms
        try:
            command = render_hook(script, self._issue)
            about["command"] = self._cut(command)
            self._report({"status": "started", **about})
            status, start, end, length = run_script(
                self._host, command, cwd, timeout_ms, cancel, stdin=stdin, withhold=withhold, tidy=is_check
            )
        except (TemplateError, OSError) as cause:
            error = f"hook {name} could not start: {cause}"
            self._report({"status": "failed", **about, "error": error})
            raise HookError(error) from None
        # A test run has its verdict at the end.
        text = (self._cut_to_end(end, length) if is_check else self._cut(start, length)).strip()
        was_cut = length > MAX_OUTPUT_CHARACTERS
        if text:
            about |= {"output": text, "outputTruncated": was_cut}
        if status == 0:
            self._report({"status": "completed", **about, "exitCode": 0})
            return
        if outage := self._host.outage:
            error, status = f"hook {name} was cut off: {outage}", outage
        elif isinstance(status, str):
            error = f"hook {status}: {text}" if is_check and text else f"hook {status}"
        else:
            error = f"{'workspace ' if self._host.name else ''}hook failed with status {status}: {text}"
            about |= {"exitCode": status, "errorTruncated": was_cut}
        self._report({"status": "failed", **about, "error": error})
        raise HookError(error, status if isinstance(status, int) else None)

    def _cut(self, start: str, length: int | None = None) -> str:
        kept = self._redact(start[:KEPT_CHARACTERS])
        lost = (length or len(start)) - MAX_OUTPUT_CHARACTERS
        return f"{kept[:MAX_OUTPUT_CHARACTERS]}\n[truncated {lost} chars]" if lost > 0 else kept

    def _cut_to_end(self, end: str, length: int) -> str:
        kept, lost = self._redact(end), length - MAX_OUTPUT_CHARACTERS
        return f"[truncated {lost} chars]\n{kept[-MAX_OUTPUT_CHARACTERS:]}" if lost > 0 else kept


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
    tidy: bool = False,
) -> Result:
    """`tidy` ends whatever it leaves running. Raises OSError if it can't start."""
    process = host.spawn(f"exec 2>&1; {script}", cwd, env=env, withhold=(TOKEN_VARIABLE, *withhold))
    threading.Thread(target=_feed, args=(process.stdin, stdin.encode()), daemon=True).start()
    output = _Output(process.stdout, process.stderr)
    status = _wait(process, timeout_ms, cancel or threading.Event())
    if tidy or isinstance(status, str):
        process.end(KILL_GRACE_SECONDS)
    return output.collect(status)


def _feed(stream: IO[bytes], data: bytes) -> None:
    with suppress(OSError), stream:  # It need not read any.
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

    def collect(self, status: int | str) -> Result:
        for reader in self._readers:
            reader.join(LAST_OUTPUT_SECONDS)
        with self._lock:
            return Result(status, self._start, self._end, self._length)

    def _read(self, stream: IO[bytes]) -> None:
        with stream, suppress(OSError):
            for text in codecs.iterdecode(iter(lambda: stream.read(1 << 16), b""), "utf-8", "replace"):
                with self._lock:
                    self._start += text[: KEPT_CHARACTERS - len(self._start)]
                    self._end = (self._end + text)[-KEPT_CHARACTERS:]
                    self._length += len(text)
