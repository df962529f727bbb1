"""Passing jobs' calls to the home repository on to the daemon. `lorenz.model.home_exchange` explains them."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec.structs import replace

from actors.wire import Message
from lorenz.model.console import say
from lorenz.model.home_exchange import HomeAnswer, HomeCall, HomeFailure, answer_path, call_path
from lorenz.uplink.lease import uptime_ms


class CallWritten(Message, frozen=True):
    """A job has written a call. Any user can send this to the loopback port, so only the file is trusted."""

    job: str
    exchange: str
    number: int
    outcome: Future[bool]  # True when it is answered. False: there is no such call, or its answer cannot be stored.


@dataclass
class _Pending:
    """A call that waits for the daemon's answer."""

    path: Path
    outcome: Future[bool]
    sent_at: int | None = None


class HomeRelay:
    """Sends each call until it is answered, and writes the answer into its job's folder."""

    def __init__(self, jobs: Path, send: Callable[[Message, str], None], is_due: Callable[[int | None], bool]) -> None:
        self._jobs, self._send, self._is_due = jobs, send, is_due
        self._pending: dict[str, _Pending] = {}  # By ref.

    def call(self, written: CallWritten, cut_off: str | None) -> None:
        """The job repeats this every second. `cut_off` says why the daemon will not answer it."""
        path = call_path(self._jobs / written.job, written.exchange, written.number)
        ref = f"{written.exchange}/{written.number}"
        try:
            call = msgspec.json.decode(path.read_bytes(), type=HomeCall)
        except (OSError, ValueError):
            written.outcome.set_result(False)
            return
        if answer_path(path).exists():
            written.outcome.set_result(True)
            return
        pending = self._pending.setdefault(ref, _Pending(path, written.outcome))
        pending.outcome = written.outcome
        if cut_off:
            self.answer(ref, HomeAnswer(failure=HomeFailure("unreachable", cut_off)))
        elif self._is_due(pending.sent_at):
            pending.sent_at = uptime_ms()
            self._send(replace(call, job=written.job), ref)

    def answer(self, ref: str, answer: HomeAnswer) -> None:
        if not (pending := self._pending.pop(ref, None)):
            return
        draft = pending.path.with_suffix(".tmp")
        try:
            draft.write_bytes(msgspec.json.encode(answer))
            draft.replace(answer_path(pending.path))
        except OSError as error:
            if pending.path.exists():  # Otherwise the job has given up.
                say(f"warning: an answer from the home repository could not be stored: {error}")
            pending.outcome.set_result(False)
        else:
            pending.outcome.set_result(True)

    def drop_abandoned(self) -> None:
        self._pending = {ref: pending for ref, pending in self._pending.items() if pending.path.exists()}
