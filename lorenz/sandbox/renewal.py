"""Having an agent's own CLI renew the user's login, outside the sandbox.

A refresh token works once. A CLI that is ended between presenting it and saving the next one logs the user out.
"""

import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

from lorenz.model.bridges import Family

LIMIT_SECONDS = 60  # Claude gives its own request 30.
EXIT_SECONDS = 5
MAX_OUTPUT_BYTES = 1 << 20
NEUTRAL_FOLDER = "/"  # It has no project's settings or hooks, and no agent can write there.
PROGRAM_VARIABLES = {"claude": "CLAUDE_CODE_EXECUTABLE", "codex": "CODEX_PATH"}
# The native programs, because the Node scripts that start them pass SIGTERM on.
BUNDLED = {
    "claude": "node_modules/@anthropic-ai/claude-agent-sdk-*/claude",
    "codex": "node_modules/@openai/codex-*/vendor/*/bin/codex",
}


@dataclass(frozen=True)
class Renewal:
    """A use of the CLI that renews a token on the way, and calls no model."""

    arguments: tuple[str, ...]
    requests: bytes = b""
    last_answer: bytes | None = None  # In its output once it has done its work. Without one, it exits by itself.
    busy: Path | None = None  # Exists while it is refreshing.
    env: Mapping[str, str] = field(default_factory=dict)

    def is_done(self, output: bytes) -> bool:
        has_answered = self.last_answer is not None and self.last_answer in output
        is_refreshing = self.busy is not None and self.busy.exists()
        return has_answered and not is_refreshing


def find_program(family: Family, bridge: Path | None, environ: Mapping[str, str]) -> str:
    """The one that the bridge would start, else the one on PATH. Raises FileNotFoundError."""
    variable = PROGRAM_VARIABLES[family]
    folders = bridge.parents if bridge else ()
    bundled = (str(path) for folder in folders for path in sorted(folder.glob(BUNDLED[family])))
    name = environ.get(variable) or next(bundled, family)
    if not (program := shutil.which(name, path=environ.get("PATH", os.defpath))):
        raise FileNotFoundError(f"found no program `{name}`; {variable} can name it")
    return os.path.abspath(program)


def renew(program: str, renewal: Renewal, environ: Mapping[str, str], lock: int, pause: Callable[[], None]) -> None:
    """Blocks, calling `pause` between looks. Raises OSError."""
    with ExitStack() as stack:
        output = stack.enter_context(tempfile.TemporaryFile())  # A pipe would break if this process died.
        reading, writing = os.pipe()
        stack.callback(os.close, reading)
        with open(writing, "wb", buffering=0) as requests:
            requests.write(renewal.requests)
            # The CLI exits when its input ends. So the input, and the lock, are held by a process of their own.
            holder = _start(["sleep", str(LIMIT_SECONDS)], environ, subprocess.DEVNULL, writing, keep=[lock])
        stack.callback(_kill, holder)
        cli = _start([program, *renewal.arguments], {**environ, **renewal.env}, reading, output.fileno())
        stack.callback(_kill, cli)
        while cli.poll() is None and holder.poll() is None:
            if renewal.is_done(os.pread(output.fileno(), MAX_OUTPUT_BYTES, 0)):
                break
            pause()
        holder.kill()
        with suppress(subprocess.TimeoutExpired):
            cli.wait(EXIT_SECONDS)


def _start(
    command: list[str], environ: Mapping[str, str], stdin: int, stdout: int, keep: Collection[int] = ()
) -> "subprocess.Popen[bytes]":
    """With SIGTERM blocked, so that it has the whole grace that a dead run's leftovers get before SIGKILL."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    try:
        return subprocess.Popen(
            command,
            env=environ,
            cwd=NEUTRAL_FOLDER,
            stdin=stdin,
            stdout=stdout,
            stderr=subprocess.DEVNULL,
            pass_fds=keep,
            start_new_session=True,
        )
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _kill(process: "subprocess.Popen[bytes]") -> None:
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
