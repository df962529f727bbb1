"""Starting a clean child, by one of two methods.

fork   The child is a copy of its parent, and shares its memory.
exec   The child is a new interpreter, and gets its work as a pickle. The system libraries of macOS crash in a copy.
"""

import gc
import os
import pickle
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from typing import NoReturn, TypeVar

from actors.signals import STOP_SIGNALS

Value = TypeVar("Value")

VARIABLE = "LORENZ_START_METHOD"
SIGNALS = (*STOP_SIGNALS, signal.SIGCHLD)


def start_method() -> str:
    """Raises ValueError."""
    method = os.environ.get(VARIABLE, "").strip().lower() or ("exec" if sys.platform == "darwin" else "fork")
    if method not in ("exec", "fork"):
        raise ValueError(f"{VARIABLE} is {os.environ[VARIABLE]!r}. Set it to exec or fork, or unset it.")
    if method == "fork" and sys.platform == "darwin":
        raise ValueError(f"{VARIABLE} is fork, which crashes on macOS. Unset it.")
    return method


def python_command(module: str) -> list[str]:
    """Runs a module with this interpreter, which then finds the same code as this one did."""
    flags = {"-E": sys.flags.ignore_environment, "-s": sys.flags.no_user_site}
    return [sys.executable, *(flag for flag, is_set in flags.items() if is_set), "-P", "-m", module]


def set_title(title: str) -> None:
    """Set the name that `ps` shows. With `exec`, a child has its title among its arguments already."""
    if start_method() == "fork":
        from setproctitle import setproctitle  # On macOS, merely importing it starts threads.

        # Otherwise the title overwrites the environment that other processes can read, tree markers included.
        os.environ["SPT_NOENV"] = "1"
        setproctitle(title)
        del os.environ["SPT_NOENV"]


def deferred(value: Value) -> Callable[[], Value]:
    """A way to give a child a value, such that it imports the value's modules only when it calls this."""
    return partial(pickle.loads, pickle.dumps(value)) if start_method() == "exec" else lambda: value


def start(title: str, keep: Collection[int], main: Callable[[], None]) -> int:
    """Run `main` in a child that has only the standard streams and `keep` open, under the same numbers.

    `main` can be pickled, and the caller has no threads of its own.
    """
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
    try:
        if start_method() == "exec":
            return _execute(title, keep, partial(_run, title, tuple(keep), mask, main))
        gc.freeze()  # The collector would otherwise copy every shared page, and close reused descriptors.
        return os.fork() or _run(title, keep, mask, main)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _execute(title: str, keep: Collection[int], run: Callable[[], None]) -> int:
    """The pickle may hold secrets, so it goes through a pipe. A thread writes it, as the child may be slow."""
    work = pickle.dumps((sys.argv, run))
    reader, writer = os.pipe()
    private = [descriptor for descriptor in (reader, *keep) if not os.get_inheritable(descriptor)]
    try:
        for descriptor in private:
            os.set_inheritable(descriptor, True)
        pid = os.posix_spawn(sys.executable, [*python_command("actors"), str(reader), title], os.environ)
    except OSError:
        os.close(writer)
        raise
    finally:
        for descriptor in private:
            os.set_inheritable(descriptor, False)
        os.close(reader)

    def send() -> None:
        with suppress(BrokenPipeError), open(writer, "wb") as stream:
            stream.write(work)

    threading.Thread(target=send, daemon=True).start()
    return pid


def _run(title: str, keep: Collection[int], mask: Collection[int], main: Callable[[], None]) -> NoReturn:
    status = 1
    try:
        signal.set_wakeup_fd(-1)
        for number in SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:
                if number in (signal.SIGINT, signal.SIGHUP):  # One that came from the terminal meanwhile is dropped.
                    signal.signal(number, signal.SIG_IGN)
                signal.signal(number, signal.SIG_DFL)
        for descriptor in {*map(int, os.listdir("/dev/fd"))} - {0, 1, 2, *keep}:
            with suppress(OSError):  # One was the listing's own.
                os.close(descriptor)
        for descriptor in keep:
            os.set_inheritable(descriptor, False)
        set_title(title)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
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
