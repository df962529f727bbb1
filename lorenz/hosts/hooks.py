"""Running a workflow's hooks, and saying what happened."""

import codecs
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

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

    def run(self, name: HookName, cwd: str, cancel: threading.Event | None = None) -> None:
        """Raises HookError, after reporting it."""
        if not (script := self._hooks.scripts.get(name)):
            return
        about: dict[str, Any] = {"command": self._cut(script), "cwd": cwd, "hookName": name}
        if self._host.name:
            about["workerHost"] = self._host.name
        try:
            command = render_hook(script, self._issue)
            about["command"] = self._cut(command)
            self._report({"status": "started", **about})
            process = self._host.spawn(f"exec 2>&1; {command}", cwd, withhold=(TOKEN_VARIABLE,))
        except (TemplateError, OSError) as cause:
            error = f"hook {name} could not start: {cause}"
            self._report({"status": "failed", **about, "error": error})
            raise HookError(error) from None
        process.stdin.close()
        output = _Output(process.stdout, process.stderr)
        status = self._wait(process, cancel or threading.Event())
        start, length = output.collect()
        text, was_cut = self._cut(start, length).strip(), length > MAX_OUTPUT_CHARACTERS
        if text:
            about |= {"output": text, "outputTruncated": was_cut}
        if status == 0:
            self._report({"status": "completed", **about, "exitCode": 0})
            return
        if outage := self._host.outage:
            status = f"hook {name} was cut off: {outage}"
        if isinstance(status, str):
            error = status
        else:
            error = f"{'workspace ' if self._host.name else ''}hook failed with status {status}: {text}"
            about |= {"exitCode": status, "errorTruncated": was_cut}
        self._report({"status": "failed", **about, "error": error})
        raise HookError(error, status if isinstance(status, int) else None)

    def _wait(self, process: Process, cancel: threading.Event) -> int | str:
        """Its exit status, or why it was ended."""
        deadline = time.monotonic() + self._hooks.timeout_ms / 1000
        while (status := process.wait(0.05)) is None:
            if cancel.is_set() or time.monotonic() >= deadline:
                why = "hook canceled" if cancel.is_set() else f"hook timed out after {self._hooks.timeout_ms}ms"
                process.end(KILL_GRACE_SECONDS)
                return why
        return status

    def _cut(self, start: str, length: int | None = None) -> str:
        kept = self._redact(start[:KEPT_CHARACTERS])
        lost = (length or len(start)) - MAX_OUTPUT_CHARACTERS
        return f"{kept[:MAX_OUTPUT_CHARACTERS]}\n[truncated {lost} chars]" if lost > 0 else kept


class _Output:
    """Keeps the start of what the streams carry. It reads on to their end, so that no writer blocks or gets SIGPIPE."""

    def __init__(self, *streams: IO[bytes]) -> None:
        self._start = ""
        self._length = 0
        self._lock = threading.Lock()
        self._readers = [threading.Thread(target=self._read, args=(stream,), daemon=True) for stream in streams]
        for reader in self._readers:
            reader.start()

    def collect(self) -> tuple[str, int]:
        """The start of the text so far, and the length of all of it."""
        for reader in self._readers:
            reader.join(LAST_OUTPUT_SECONDS)
        with self._lock:
            return self._start, self._length

    def _read(self, stream: IO[bytes]) -> None:
        with stream, suppress(OSError):
            for text in codecs.iterdecode(iter(lambda: stream.read(1 << 16), b""), "utf-8", "replace"):
                with self._lock:
                    self._start += text[: KEPT_CHARACTERS - len(self._start)]
                    self._length += len(text)
