"""Forking a clean child."""

import gc
import os
import signal
import sys
import traceback
from collections.abc import Callable, Collection
from contextlib import suppress

from setproctitle import setproctitle

from actors.signals import STOP_SIGNALS

SIGNALS = (*STOP_SIGNALS, signal.SIGCHLD)


def set_title(title: str) -> None:
    # Otherwise the title overwrites the environment that other processes can read, tree markers included.
    os.environ["SPT_NOENV"] = "1"
    setproctitle(title)
    del os.environ["SPT_NOENV"]


def fork(title: str, keep: Collection[int], main: Callable[[], None]) -> int:
    """Run `main` in a child that has only the standard streams and `keep` open. The caller has no threads."""
    gc.freeze()  # The collector would otherwise copy every shared page, and close reused descriptors.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
    try:
        if pid := os.fork():
            return pid
        signal.set_wakeup_fd(-1)
        for number in SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, signal.SIG_DFL)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    status = 1
    try:
        for descriptor in {*map(int, os.listdir("/dev/fd"))} - {0, 1, 2, *keep}:
            with suppress(OSError):  # One was the listing's own.
                os.close(descriptor)
        set_title(title)
        main()
        status = 0
    except BaseException:
        traceback.print_exc()
        sys.stderr.flush()
    finally:
        os._exit(status)


def describe_exit(wait_status: int) -> str:
    code = os.waitstatus_to_exitcode(wait_status)
    if code >= 0:
        return f"exited with status {code}"
    return f"was killed by {next((known.name for known in signal.Signals if known == -code), f'signal {-code}')}"
