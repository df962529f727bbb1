"""The Session's part in a hand-off. It happens beside the turn, once for each number that the Coordinator orders."""

import threading
from collections.abc import Callable

from lorenz.model.messages import Checked

Check = Callable[[int, threading.Event], Checked]  # Given its number. It gives up once the event is set.


class HandoffChecker:
    """Thread-safe. Only `close` waits."""

    def __init__(self, on_change: Callable[[], None]) -> None:
        self.ordered = 0
        self.checked: Checked | None = None
        self._on_change = on_change
        self._check: Check | None = None
        self._cancel = threading.Event()
        self._thread: threading.Thread | None = None
        self._lock = threading.Lock()

    @property
    def is_busy(self) -> bool:
        return self.ordered != (self.checked.number if self.checked else 0)

    def open(self, check: Check) -> None:
        self._check = check

    def order(self, number: int) -> None:
        with self._lock:
            if number <= self.ordered or not self._check:
                return
            self._cancel.set()
            self.ordered, self._cancel = number, threading.Event()
            arguments = number, self._check, self._cancel, self._thread
            self._thread = threading.Thread(target=self._run, args=arguments, name="hand-off", daemon=True)
            self._thread.start()

    def cancel(self) -> None:
        """For good."""
        with self._lock:
            self._check = None
            self._cancel.set()

    def close(self) -> None:
        self.cancel()
        if self._thread:
            self._thread.join()

    def _run(self, number: int, check: Check, cancel: threading.Event, earlier: threading.Thread | None) -> None:
        if earlier:
            earlier.join()  # Two builds in one workspace would spoil each other.
        if cancel.is_set():
            return
        try:
            checked = check(number, cancel)
        except Exception as error:  # The run waits for a verdict, so there must be one.
            checked = Checked(number, f"The check could not run: {type(error).__name__}", "commit")
        if not cancel.is_set():
            self.checked = checked
            self._on_change()
