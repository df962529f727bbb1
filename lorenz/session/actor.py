"""The Session's actor. It feeds events to the protocol on the main thread, and has other threads do what blocks."""

import hashlib
import os
import secrets
import threading
import time
from functools import partial

from msgspec.structs import replace

from actors.jobs import Job
from actors.link import Link
from actors.signals import SignalFlag
from actors.wire import Letter, Tick
from lorenz.ledger.reports import save_report
from lorenz.model.messages import COORDINATOR, Orders
from lorenz.model.session import JobEnvironment, SessionSpec
from lorenz.model.time import now_ms
from lorenz.session.acp.approvals import ApprovalQueue
from lorenz.session.agents import McpServer
from lorenz.session.context import open_context
from lorenz.session.protocol import effects
from lorenz.session.protocol.events import Event, Observation, Progressed, Terminated
from lorenz.session.protocol.state import initial_state
from lorenz.session.protocol.step import step
from lorenz.session.protocol.stopping import TICK_MS
from lorenz.session.threads import SerialThread
from lorenz.session.work import Work

REPORT_SECONDS = 0.25  # Progress is reported at most this often, unless the change is important.


class Session:
    """Carries out one run."""

    def __init__(
        self, link: Link, job: Job, environment: JobEnvironment, spec: SessionSpec, terminated: SignalFlag
    ) -> None:
        self._link, self._job, self._terminated = link, job, terminated
        # The MCP token is known elsewhere only by its hash, so it lives exactly as long as the run.
        # It starts with `_`, with which few texts end: streamed text is held back while its end could start a secret.
        token = f"_{secrets.token_urlsafe(32)}"
        self._state = initial_state(spec, os.getpid(), hashlib.sha256(token.encode()).hexdigest())
        self._next_report = 0.0
        self._changes_under_way: set[bool] = set()
        interrupted = threading.Event()
        environment = replace(environment, secrets=(*environment.secrets, token))
        context = open_context(job, environment, spec, self._on_change, interrupted)
        self._transcript, self._redactor = context.transcript, context.redactor
        self._approvals = ApprovalQueue(spec.approvals, self._transcript, spec.id, partial(self._on_change, True))
        mcp = McpServer(spec.mcp_name, environment.mcp_url, token)
        self._work = Work(spec, context, mcp, self._approvals, interrupted, lambda: self._state)
        self._work_thread = SerialThread("work")
        self._steering_thread = SerialThread("steering")
        self._check_thread = SerialThread("hand-off")  # Two builds in one workspace would spoil each other.

    def serve(self) -> None:
        """Returns when the run has ended."""
        self._link.tick_every(TICK_MS / 1000)
        self._link.run(self._receive)

    def _receive(self, letter: Letter) -> None:
        if isinstance(letter.message, Tick):
            self._job.beat()
            self._approvals.expire()
            if self._terminated.is_raised:
                self._step(Terminated())
        if isinstance(letter.message, Tick | Orders):
            self._step(letter.message)

    def _step(self, event: Event) -> None:
        transcript = self._transcript
        seen = Observation(now_ms(), transcript.progress, self._approvals.waiting, tuple(transcript.take_events()))
        self._state, to_do = step(self._state, event, seen)
        for effect in to_do:
            self._carry_out(effect)
        if self._state.orders.allowance.is_used_up_by(seen.progress.usage):
            self._work.check_allowance()

    def _carry_out(self, effect: effects.Effect) -> None:
        match effect:
            case effects.SendReport():
                self._send(effect)
            case effects.Interrupt():
                self._work.interrupt()
            case effects.CancelCheck():
                self._work.cancel_check()
            case effects.AnswerApprovals():
                self._approvals.answer(effect.answers)
            case effects.Warn():
                self._transcript.warn(effect.text)
            case effects.RunCheck():
                self._check_thread.submit(partial(self._work.check, effect.number, self._work.new_check(), self._post))
            case effects.Steer() | effects.FetchFiles(purpose="steering" | "handoff"):
                self._steering_thread.submit(lambda: self._post(self._work.perform_beside_turn(effect)))
            case _:
                self._work_thread.submit(lambda: self._post(self._work.perform(effect)))

    def _post(self, event: Event) -> None:
        """From any thread."""
        self._link.call_soon(partial(self._step, event))

    def _on_change(self, is_important: bool) -> None:
        """From any thread. A flood of changes makes one event at a time."""
        is_due = is_important or time.monotonic() >= self._next_report
        if is_due and is_important not in self._changes_under_way:
            self._changes_under_way.add(is_important)
            self._next_report = time.monotonic() + REPORT_SECONDS
            self._link.call_soon(partial(self._on_progress, is_important))

    def _on_progress(self, is_important: bool) -> None:
        self._changes_under_way.discard(is_important)
        self._step(Progressed(is_important))

    def _send(self, effect: effects.SendReport) -> None:
        report, ending = effect.report, effect.report.ending
        if ending and ending.error:
            report = replace(report, ending=replace(ending, error=self._redactor.text(ending.error)))
        if effect.is_saved:
            save_report(self._job, report)
        self._link.send(COORDINATOR, report)
        if ending:
            self._link.close()
