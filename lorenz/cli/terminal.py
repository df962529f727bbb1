"""Lends the daemon's terminal to the terminal view, and takes it back.

A small process stands between them. It holds the daemon's output while the view is up, and puts the terminal right
however the view ends. It learns that the daemon is gone, even by kill -9, from the end of a socket.
"""

import os
import select
import signal
import socket
import subprocess
import termios
from contextlib import suppress
from functools import partial

from actors.signals import STOP_SIGNALS
from actors.starting import python_command, start
from lorenz.cli.client import dashboard_link
from lorenz.model.daemon import LockRecord

VARIABLE = "LORENZ_TERMINAL"  # How a daemon tells the one that replaces it, at `lorenz restart`, that a view is up.
STOP_REQUESTED = 10  # The view's exit status after `q`.
STDIN, STDOUT, STDERR = 0, 1, 2
HELD_BYTES = 256 << 10
SAVE_CURSOR = b"\x1b7"
# Ends key reports, the alternate screen, mouse, focus, paste and resize reports; shows the cursor and wraps again.
RESET = b"\x1b[<u\x1b[?1049l\x1b[?1000;1002;1003;1004;1006;1015;1016;2004;2026;2048l\x1b[?7;25h\x1b[m"


class Terminal:
    """The daemon's handle on the terminal view, which it starts and ends."""

    def __init__(self, wants_view: bool) -> None:
        self._lifeline: socket.socket | None = None
        self._stderr = STDERR
        match os.environ.get(VARIABLE, "").split():
            case [pid, lifeline, stderr] if pid == str(os.getpid()):  # Agents inherit the variable too.
                self._lifeline, self._stderr = socket.socket(fileno=int(lifeline)), int(stderr)
        can_start_view = wants_view and _is_in_foreground() and os.environ.get("TERM") != "dumb"
        self.has_view = can_start_view or self._lifeline is not None

    def on_daemon_ready(self, lock: LockRecord) -> None:
        if lock.endpoint.kind == "http" and os.isatty(STDERR):  # A log file must not get the token.
            write_to_terminal(
                STDERR, f"Dashboard: {dashboard_link(lock.endpoint.address, lock.control_token)}\n".encode()
            )
        if self.has_view and self._lifeline is None:
            self._lend(lock.workflow_path)

    def close(self) -> None:
        """Returns when the view is gone and the held output has been shown."""
        if self._lifeline:
            os.dup2(self._stderr, STDERR)
            with suppress(OSError), self._lifeline:  # That process is gone or stuck, and the daemon must exit anyway.
                self._lifeline.settimeout(5)
                self._lifeline.shutdown(socket.SHUT_WR)
                self._lifeline.recv(1)

    def _lend(self, workflow: str) -> None:
        daemon = os.getpid()
        self._lifeline, far_end = socket.socketpair()
        output, writer = os.pipe()
        start(
            "lorenz terminal",
            (far_end.fileno(), output),
            partial(_run_view, daemon, workflow, far_end.fileno(), output),
        )
        far_end.close()
        self._stderr = os.dup(STDERR)
        for stream in filter(os.isatty, (STDOUT, STDERR)):
            os.dup2(writer, stream)
        os.close(output)
        os.close(writer)
        for descriptor in (self._lifeline.fileno(), self._stderr):
            os.set_inheritable(descriptor, True)
        os.environ[VARIABLE] = f"{daemon} {self._lifeline.fileno()} {self._stderr}"


def _is_in_foreground() -> bool:
    """False for `lorenz &`, where reading the keyboard would suspend the daemon."""
    with suppress(OSError):  # stdin is not this session's terminal.
        return os.isatty(STDOUT) and os.tcgetpgrp(STDIN) == os.getpgrp()
    return False


def _run_view(daemon: int, workflow: str, lifeline: int, output: int) -> None:
    """The process in between: run the view, hold the daemon's output meanwhile, and then show it."""
    for number in STOP_SIGNALS:  # They are the daemon's to obey.
        signal.signal(number, lambda *_: None)
    modes, held = termios.tcgetattr(STDIN), bytearray()
    write_to_terminal(STDOUT, SAVE_CURSOR)
    command = [*python_command("lorenz"), "top", "--own-daemon", "--workflow", workflow]
    view = subprocess.Popen(command, stderr=STDOUT)
    while view.poll() is None and (text := _next(lifeline, output, 0.1)) is not None:
        held += text
        if len(held) > HELD_BYTES:
            del held[: held.find(b"\n", HELD_BYTES // 4) + 1 or None]
    status = view.poll()
    if status == STOP_REQUESTED and os.getppid() == daemon:
        os.kill(daemon, signal.SIGINT)
    view.terminate()
    with suppress(subprocess.TimeoutExpired):
        view.wait(2)
    view.kill()
    if view.wait() < 0:
        write_to_terminal(STDOUT, RESET)
    if _is_in_foreground():  # Otherwise the shell has taken it, and set its own modes.
        termios.tcsetattr(STDIN, termios.TCSAFLUSH, modes)
    if status not in (None, STOP_REQUESTED):
        held += b"The terminal view ended. The daemon goes on: `lorenz top` shows it again, and Ctrl-C stops it.\n"
    write_to_terminal(STDOUT, held)
    while (text := _next(lifeline, output, None)) is not None:
        write_to_terminal(STDOUT, text)


def _next(lifeline: int, output: int, seconds: float | None) -> bytes | None:
    """What the daemon printed, or None once it has ended and all is read."""
    ready = select.select([lifeline, output], [], [], seconds)[0]
    if output in ready:
        return os.read(output, 1 << 16) or None
    return None if ready else b""


def write_to_terminal(stream: int, text: bytes | bytearray) -> None:
    """It raises nothing: once the window is closed, the caller must still clean up, and has nobody to tell."""
    with suppress(OSError):
        while text:
            text = text[os.write(stream, text) :]
