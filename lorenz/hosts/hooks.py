"""Running a workflow's hooks, and saying what happened."""

import threading
from collections.abc import Callable, Collection
from typing import Any

from lorenz.hosts.host import Host, UnreachableError
from lorenz.hosts.script import KEPT_CHARACTERS, run_script
from lorenz.model.issue import Issue
from lorenz.model.settings import HookName, Hooks
from lorenz.workflow.errors import TemplateError
from lorenz.workflow.known_secrets import CUT_MARK
from lorenz.workflow.templates import render_hook

MAX_OUTPUT_CHARACTERS = 4096


class HookError(Exception):
    """A hook failed, or could not run."""

    def __init__(self, message: str, status: int | None = None, *, cut_off: bool = False) -> None:
        super().__init__(message)
        self.status = status  # None: it did not run to its end.
        self.cut_off = cut_off  # The connection was lost, so the hook itself has not failed.


class HookRunner:
    """Runs one issue's hooks on a host, and reports the start and the end of each."""

    def __init__(
        self,
        host: Host,
        hooks: Hooks,
        issue: Issue,
        report: Callable[[dict[str, Any]], None],
        redact: Callable[[str], str] = str,
        advice: Callable[[str], str] = lambda _output: "",
    ) -> None:
        """`redact` sees text before it is cut, as nobody later could recognise half a secret."""
        self._advice = advice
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
                self._host, command, cwd, timeout_ms, cancel, stdin=stdin, withhold=withhold, ends_leftovers=is_check
            )
        except UnreachableError as cause:
            raise self._report_cut_off(name, about, str(cause)) from None
        except (TemplateError, OSError) as cause:
            error = f"hook {name} could not start: {cause}"
            self._report({"status": "failed", **about, "error": error})
            raise HookError(error) from None
        text = self._cut_to_end(end, length).strip()  # A program says last why it failed.
        was_cut = length > MAX_OUTPUT_CHARACTERS
        if text:
            about |= {"output": text, "outputTruncated": was_cut}
        if status == 0:
            self._report({"status": "completed", **about, "exitCode": 0})
            return
        if outage := self._host.outage:
            raise self._report_cut_off(name, about, outage)
        if isinstance(status, str):
            error = f"hook {status}: {text}" if text else f"hook {status}"
        else:
            error = f"{'workspace ' if self._host.name else ''}hook failed with status {status}: {text}"
            error += self._advice(start + end)
            about |= {"exitCode": status, "errorTruncated": was_cut}
        self._report({"status": "failed", **about, "error": error})
        raise HookError(error, status if isinstance(status, int) else None)

    def _report_cut_off(self, name: HookName, about: dict[str, Any], outage: str) -> HookError:
        error = f"hook {name} was cut off: {outage}"
        self._report({"status": "cut_off", **about, "error": error})
        return HookError(error, cut_off=True)

    def _cut(self, command: str) -> str:
        length = len(command)
        mark = CUT_MARK if length > KEPT_CHARACTERS else ""  # It has half a secret beside it masked.
        kept, lost = self._redact(command[:KEPT_CHARACTERS] + mark).removesuffix(mark), length - MAX_OUTPUT_CHARACTERS
        return f"{kept[:MAX_OUTPUT_CHARACTERS]}\n[truncated {lost} chars]" if lost > 0 else kept

    def _cut_to_end(self, end: str, length: int) -> str:
        mark = CUT_MARK if length > len(end) else ""
        kept, lost = self._redact(mark + end).removeprefix(mark), length - MAX_OUTPUT_CHARACTERS
        return f"[truncated {lost} chars]\n{kept[-MAX_OUTPUT_CHARACTERS:]}" if lost > 0 else kept
