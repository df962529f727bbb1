"""Runs `hooks.verify` beside the turn, once for each number that the Coordinator orders."""

import threading
from collections.abc import Callable

from lorenz.hosts.hooks import HookError
from lorenz.model.messages import Checked


class Checker:
    """Thread-safe. Only `close` waits."""

    def __init__(self, on_change: Callable[[], None]) -> None:
        self.ordered = 0
        self.checked: Checked | None = None
        self._on_change = on_change
        self._verify: Callable[[threading.Event], None] | None = None
        self._cancel = threading.Event()
        self._thread: threading.Thread | None = None
        self._lock = threading.Lock()

    @property
    def is_busy(self) -> bool:
        return self.ordered != (self.checked.number if self.checked else 0)

    def open(self, verify: Callable[[threading.Event], None]) -> None:
        """`verify` raises HookError, and gives up once its event is set."""
        self._verify = verify

    def order(self, number: int) -> None:
        with self._lock:
            if number <= self.ordered or not self._verify:
                return
            self._cancel.set()
            self.ordered, self._cancel = number, threading.Event()
            arguments = number, self._verify, self._cancel, self._thread
            self._thread = threading.Thread(target=self._check, args=arguments, name="verify", daemon=True)
            self._thread.start()

    def cancel(self) -> None:
        """For good."""
        with self._lock:
            self._verify = None
            self._cancel.set()

    def close(self) -> None:
        self.cancel()
        if self._thread:
            self._thread.join()

    def _check(
        self,
        number: int,
        verify: Callable[[threading.Event], None],
        cancel: threading.Event,
        earlier: threading.Thread | None,
    ) -> None:
        if earlier:
            earlier.join()  # Two builds in one workspace would spoil each other.
        failure = None
        try:
            if not cancel.is_set():
                verify(cancel)
        except HookError as error:
            failure = str(error)
        except Exception as error:  # The run waits for a verdict, so there must be one.
            failure = f"hook verify could not run: {type(error).__name__}"
        if not cancel.is_set():
            self.checked = Checked(number, failure)
            self._on_change()
