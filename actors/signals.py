"""Noting a signal, to act on it later."""

import signal

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class SignalFlag:
    """Records that a signal has come.

    A `threading.Event` could deadlock: a second signal's handler can run inside the first's, and would wait for its
    lock.
    """

    def __init__(self, *numbers: signal.Signals) -> None:
        self.is_raised = False
        for number in numbers:
            signal.signal(number, self._raise)

    def _raise(self, *_: object) -> None:
        self.is_raised = True


def block_stop_signals() -> None:
    """For a process that is leaving: Python drops its handlers as it exits, and a late Ctrl-C would set the status."""
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
