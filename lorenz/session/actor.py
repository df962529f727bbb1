"""The Session's inbox: it reports, takes orders, and ends the run when nobody is left to give them."""

import hashlib
import os
import secrets
import time
from collections.abc import Callable
from contextlib import closing

from msgspec.structs import replace

from actors.actor import Actor
from actors.jobs import Job
from actors.link import Link
from actors.signals import SignalFlag
from actors.wire import Letter, Message, Tick
from lorenz.git.link import HomeLink
from lorenz.hosts.open import open_host
from lorenz.ledger.reports import save_report
from lorenz.model.jobs import RunSpec
from lorenz.model.messages import COORDINATOR, Orders, Report, Stop
from lorenz.model.runs import Ending, Event
from lorenz.model.time import now_ms
from lorenz.model.traces import TraceFolder
from lorenz.model.workspaces import CheckoutSpec
from lorenz.sandbox.protection import protection_on
from lorenz.session.acp.approvals import ApprovalQueue
from lorenz.session.control import RunControl
from lorenz.session.transcript import Transcript
from lorenz.session.work import Work
from lorenz.session.workspace import JobContext
from lorenz.workflow.redaction import Redactor
from lorenz.workflow.user_files import in_files

TICK_MS = 1000
REPORT_SECONDS = 0.25  # At most this often, unless the change matters.
LAST_TURN_SECONDS = 120
MAX_UNSEEN_EVENTS = 500
TERMINATED = Stop("session_lost: its Session got SIGTERM, or its keeper was killed", "failed", resume=True)


class Progressed(Message, frozen=True):
    important: bool


class Worked(Message, frozen=True):
    ending: Ending


class Session(Actor):
    tick_seconds = TICK_MS / 1000

    def __init__(
        self,
        link: Link,
        job: Job,
        spec: RunSpec,
        mcp_url: str,
        traces: TraceFolder,
        home: Callable[[CheckoutSpec], HomeLink],
        terminated: SignalFlag,
    ) -> None:
        super().__init__(link)
        self._job, self._spec, self._terminated = job, spec, terminated
        # Made here and known elsewhere only by its hash, so it lives exactly as long as the run.
        # An agent's text is held back while it ends as a secret starts, and few texts end with `_`.
        token = f"_{secrets.token_urlsafe(32)}"
        self._token_hash = hashlib.sha256(token.encode()).hexdigest()
        self._redactor = Redactor((*spec.workflow.secrets, *in_files(spec.workflow.workspace), token))
        self._control = RunControl(lambda: self._on_change(True))
        slot = max(spec.slot, 0)  # A reviewer has none.
        self._transcript = Transcript(traces.trace, spec.issue, spec.id, slot, self._redactor, self._on_change)
        self._approvals = ApprovalQueue(
            spec.workflow.approvals, self._transcript, spec.id, lambda: self._on_change(True)
        )
        host = open_host(spec.worker, spec.workflow.worker, job=job.folder, stop_waiting=self._control.stop_now)
        hooks, sandbox = spec.workflow.hooks, spec.workflow.sandbox
        protection = protection_on(spec.worker, sandbox)
        context = JobContext(host, hooks, sandbox, protection, self._transcript, self._redactor, traces, home)
        self._work = Work(spec, context, self._control, self._approvals, mcp_url, token)
        self._orphaned = Stop(
            f"the daemon was away for over {spec.workflow.orphan_grace_ms}ms (agent.orphan_grace_ms)", resume=True
        )
        self._seq = self._event_count = 0
        self._unseen: dict[int, Event] = {}
        self._next_report = 0.0
        self._quiet_ticks, self._has_news = 0, False
        self._ended = False
        self._unanswered_ticks = 0  # Counted, not timed: a suspended Session must not blame its daemon.
        self._last_turn_ends: float | None = None
        self._offered: tuple[int, int] | None = None

    def on_start(self) -> None:
        self.in_background(self._perform)

    def receive(self, letter: Letter) -> None:
        match message := letter.message:
            case _ if self._ended:
                pass  # It was in the inbox before the stop. A later report would hide the one with the ending.
            case Orders():
                self._obey(message)
            case Progressed():
                self._control.check_allowance()
                self._report(save=message.important)
            case Tick():
                self._job.beat()
                self._check_deadlines()
                self._quiet_ticks -= 1
                if self._quiet_ticks <= 0 or self._has_news or self._unanswered_ticks or self._control.between_turns:
                    self._report()
                    self._unanswered_ticks += 1
            case Worked():
                self._ended = True
                self._report(save=True, ending=message.ending)
                self.link.close()
                self.stop()

    def _perform(self) -> Worked:
        with closing(self._transcript):
            ending = self._work.perform()
        if ending:
            return Worked(replace(ending, error=ending.error and self._redactor.text(ending.error)))
        stop = self._control.stop
        assert stop
        error = None if stop.outcome == "success" else self._redactor.text(stop.reason)
        return Worked(Ending(stop.outcome, now_ms(), error, interrupted=stop.resume))

    def _on_change(self, important: bool) -> None:
        self._has_news = True
        if important or time.monotonic() >= self._next_report:
            self._next_report = time.monotonic() + REPORT_SECONDS
            self.post(Progressed(important))

    def _obey(self, orders: Orders) -> None:
        self._unanswered_ticks, self._quiet_ticks = 0, orders.report_seconds
        self._unseen = {number: event for number, event in self._unseen.items() if number > orders.events_seen}
        self._control.obey(orders)
        self._control.check_allowance()
        if not self._control.stop_now.is_set():
            self._approvals.answer(orders.answers)
        if orders.stop and self._last_turn_ends is None:
            self._last_turn_ends = time.monotonic() + LAST_TURN_SECONDS
        # A bridge that waits for an approval may drop what it is told, or take it late.
        is_held = orders.stop or orders.is_handing_off or self._approvals.waiting
        if (waiting := self._control.waiting_messages()) and not is_held:
            offer = (waiting[-1].number, self._transcript.progress.turns_started)
            if offer != self._offered:  # Once a turn.
                self._offered = offer
                self.in_background(self._control.steer)

    def _check_deadlines(self) -> None:
        now = time.monotonic()
        self._approvals.expire()
        if self._terminated.is_raised:
            self._control.halt(TERMINATED)
        if self._unanswered_ticks * TICK_MS >= self._spec.workflow.orphan_grace_ms:
            self._control.halt(self._orphaned)
        if self._last_turn_ends and now >= self._last_turn_ends:
            self._control.halt(Stop("its last turn took too long"))

    def _report(self, save: bool = False, ending: Ending | None = None) -> None:
        self._has_news = False
        for event in self._transcript.take_events():
            self._event_count += 1
            self._unseen[self._event_count] = event
            self._unseen.pop(self._event_count - MAX_UNSEEN_EVENTS, None)
        self._seq += 1
        progress = self._transcript.progress  # First, so that `between_turns` is never about an earlier turn.
        report = Report(
            run=self._spec.id,
            seq=self._seq,
            pid=os.getpid(),
            token_hash=self._token_hash,
            progress=progress,
            between_turns=self._control.between_turns,
            events=self._unseen,
            heard=self._control.heard(progress.turns_started),
            delivered=self._control.delivered,
            approvals=self._approvals.waiting,
            checked=self._control.checker.checked,
            ending=ending,
            result=self._work.result if ending else None,
        )
        if save:
            save_report(self._job, report)
        self.link.send(COORDINATOR, report)
