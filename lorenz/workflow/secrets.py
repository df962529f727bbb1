"""Resolves `$VAR`, fallback variables and `op://` references, and remembers what must be hidden."""

import contextlib
import os
import shutil
import signal
import subprocess
from collections.abc import Mapping

from lorenz.workflow.reader import Report
from lorenz.workflow.values import VARIABLE, WEEK_MS

TIMEOUT_VARIABLE = "LORENZ_SECRET_RESOLUTION_TIMEOUT_MS"
DEFAULT_TIMEOUT_MS = 30_000
_OP_ENVIRONMENT = {"HOME", "LOGNAME", "PATH", "SHELL", "TMPDIR", "USER"} | {
    f"XDG_{name}_HOME" for name in ("CACHE", "CONFIG", "DATA", "STATE")
}


class _OpError(Exception):
    """A message and a fix. Neither quotes the reference, nor what `op` printed, which repeats it."""


class Secrets:
    def __init__(self, environ: Mapping[str, str], report: Report, *, run_op: bool) -> None:
        self.values: set[str] = set()
        self.variables: set[str] = set()
        self.failed = False
        self.environ, self._report, self._run_op = environ, report, run_op
        self._read: dict[str, str] = {}

    def resolve(
        self, text: str | None, key: str, line: int | None, *, secret: bool, fallback: str | None = None
    ) -> str | None:
        """`secret` is false for a value, such as an assignee, that needs hiding only if it came from 1Password."""
        variables = [fallback] if fallback else []
        if text and (reference := VARIABLE.fullmatch(text)):
            variables.append(reference[1])
            text = self.environ.get(reference[1], "")
        elif text and secret and "${" in text:
            self._report.warn(f"{key} is used as typed: ${{NAME}} does not expand", line, "Write $NAME alone.")
        if not text and fallback:
            text = self.environ.get(fallback) or text
        if text and text.startswith("op://") and self._run_op:
            try:
                text = self._read[text] = self._read.get(text) or _op_read(text, self.environ)
                self.values.add(text)
            except _OpError as error:
                self.failed = True
                self._report.error(f"{error.args[0]} for {key}", line, error.args[1])
        if secret:
            self.variables.update(variables)
            self.values.update([text] if text else [])
        return text


def _op_read(reference: str, environ: Mapping[str, str]) -> str:
    program = shutil.which("op", path=environ.get("PATH", os.defpath))
    if not program:
        raise _OpError("1Password CLI (op) is required", "Install it, and put it on PATH.")
    limit = environ.get(TIMEOUT_VARIABLE, "").strip()
    timeout_ms = min(int(limit), WEEK_MS) if limit.isdecimal() and int(limit) else DEFAULT_TIMEOUT_MS
    failed = "Failed to resolve 1Password reference", "Run `op read` on the reference to see why, and `op signin`."
    try:
        op = subprocess.Popen(
            [program, "read", reference],
            env={name: value for name, value in environ.items() if name in _OP_ENVIRONMENT or name.startswith("OP_")},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
    except OSError:
        raise _OpError(*failed) from None
    with op:
        try:
            output, _ = op.communicate(timeout=timeout_ms / 1000)
        except subprocess.TimeoutExpired:
            message = f"Timed out resolving 1Password reference after {timeout_ms}ms"
            raise _OpError(message, f"Unlock 1Password, or raise {TIMEOUT_VARIABLE}.") from None
        finally:
            if op.returncode is None:
                with contextlib.suppress(ProcessLookupError, PermissionError):  # It has just ended.
                    os.killpg(op.pid, signal.SIGKILL)
    if op.returncode:
        raise _OpError(*failed)
    return output.decode(errors="replace").strip()
