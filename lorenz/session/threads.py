"""Threads for blocking work."""

import threading
from collections.abc import Callable
from queue import SimpleQueue


class SerialThread:
    """Does its tasks one after another. It starts with the first, and lasts as long as the process."""

    def __init__(self, name: str) -> None:
        self._tasks: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._name = name
        self._is_started = False

    def submit(self, task: Callable[[], None]) -> None:
        """From one thread only."""
        self._tasks.put(task)
        if not self._is_started:
            self._is_started = True
            threading.Thread(target=self._run, name=self._name, daemon=True).start()

    def _run(self) -> None:
        while True:
            self._tasks.get()()
