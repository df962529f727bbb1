"""Joins the person's terminal to a program's."""

import os
import re
import select
import termios
import threading
import tty
from collections.abc import Callable
from contextlib import suppress

from lorenz.cli.terminal import RESET, SAVE_CURSOR, STDIN, STDOUT, write_to_terminal
from lorenz.hosts.terminal import Size, Terminal

LOOK_SECONDS, GRACE_SECONDS = 0.1, 3
USUAL_SIZE = 24, 80
# In each of the ways that a terminal sends it. An agent that suspends itself has no shell to bring it back.
CTRL_Z = re.compile(rb"\x1a|\x1b\[122;5(:\d)?u|\x1b\[27;5;122~")


def window_size() -> Size:
    with suppress(termios.error):
        if all(size := termios.tcgetwinsize(STDOUT)):
            return size
    return USUAL_SIZE


def relay(program: Terminal, must_end: Callable[[], bool], passes_ctrl_z: bool) -> int | None:
    """Returns the program's exit status, or None if it was ended. Either way, all that it started is gone."""
    modes, is_over, size, status = termios.tcgetattr(STDIN), threading.Event(), window_size(), None
    showing = threading.Thread(target=_pass_output, args=(program,), daemon=True)
    typing = threading.Thread(target=_pass_keys, args=(program, is_over, passes_ctrl_z), daemon=True)
    try:
        tty.setraw(STDIN, termios.TCSADRAIN)
        showing.start()
        typing.start()
        while (status := program.wait(LOOK_SECONDS)) is None and not must_end():
            if size != (size := window_size()):
                program.resize(size)
    finally:
        is_over.set()
        program.end(GRACE_SECONDS)
        for thread in filter(threading.Thread.is_alive, (showing, typing)):
            thread.join(GRACE_SECONDS)
        if status != 0:  # It may not have put the terminal right.
            write_to_terminal(STDOUT, SAVE_CURSOR + RESET)
        with suppress(termios.error):  # The window was closed.
            termios.tcsetattr(STDIN, termios.TCSAFLUSH, modes)
    return status


def _pass_output(program: Terminal) -> None:
    while output := program.read():
        write_to_terminal(STDOUT, output)


def _pass_keys(program: Terminal, is_over: threading.Event, passes_ctrl_z: bool) -> None:
    with suppress(OSError):  # One of the two terminals has closed. `relay` sees the program's exit, or a SIGHUP.
        while not is_over.is_set():
            if select.select([STDIN], [], [], LOOK_SECONDS)[0]:
                if not (keys := os.read(STDIN, 1 << 16)):
                    return
                program.write(keys if passes_ctrl_z else CTRL_Z.sub(b"", keys))
