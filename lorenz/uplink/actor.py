"""The Uplink keeps this machine's side of every lease. `lorenz.model.uplink` explains the link."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from actors.actor import Actor
from actors.jobs import Job
from actors.link import SUPERVISOR, Link
from actors.slow_answers import SlowAnswers
from actors.tree import Finished, Intend, Tree
from actors.wire import Letter, Tick
from lorenz.hosts.changes import read_changes, root_of
from lorenz.hosts.local import LocalHost
from lorenz.ledger.invites import JoinToken
from lorenz.model.console import say
from lorenz.model.home_exchange import HomeAnswer
from lorenz.model.jobs import RunSpec
from lorenz.model.messages import (
    DISPATCHER,
    EndedJob,
    EndJob,
    Forget,
    ListJobs,
    ListWorkspaces,
    LiveJobs,
    Orders,
    Report,
    RestoreWorkspace,
    Stop,
    WorkspaceRestored,
    Workspaces,
    session_name,
)
from lorenz.model.runs import THIS_MACHINE
from lorenz.model.time import iso, now_ms
from lorenz.model.uplink import (
    FRESH_MS,
    MAX_UPWARD_PATCH_BYTES,
    Assignment,
    Beat,
    BeatAnswer,
    Dismissed,
    RelayAnswer,
    TraceStored,
)
from lorenz.model.worker_agents import TOKEN_VARIABLE, ChangesRead, ReadChanges
from lorenz.uplink import listener
from lorenz.uplink.dialer import DAEMON, Connected, Dialer, Disconnected, Rejected
from lorenz.uplink.home_relay import CallWritten, HomeRelay
from lorenz.uplink.lease import Lease, uptime_ms
from lorenz.uplink.listener import Called, PendingCall
from lorenz.uplink.spool import Spool

MAX_WAITING_CALLS = 256
LAPSED = Stop("its worker lost the daemon for longer than agent.orphan_grace_ms", resume=True)
LEAVING = Stop("its worker was stopped", resume=True)


@dataclass(frozen=True, kw_only=True)
class WorkerBoot:
    """What `lorenz worker` tells its Uplink at the start."""

    token: JoinToken
    slots: int
    keep_runs: bool
    machine_id: str
    state: Path
    jobs: Path
    spools: Path
    mcp_socket: int  # Its descriptor.


class Uplink(Actor):
    """Has this machine's Dispatcher start the daemon's jobs, relays their messages, and enforces their leases."""

    tick_seconds = 1

    def __init__(self, link: Link, boot: WorkerBoot) -> None:
        super().__init__(link)
        self._boot = boot
        self._dialer = Dialer(boot.token, self.actor_ref.tell)
        self._lease = Lease(boot.state / "lease")
        self._spools = {spool.id: spool for spool in Spool.all_in(boot.spools)}
        self._live: frozenset[str] | None = None  # None until the first job list.
        self._calls: dict[str, PendingCall] = {}
        self._home_relay = HomeRelay(boot.jobs, self._dialer.send, self._is_due)
        self._answers = SlowAnswers(self)
        self._last_serial = 0
        self._lines_sent_at: int | None = None  # One piece of trace is under way at a time.
        self._leaving_since: int | None = None
        self._exit_status = 0  # 1 once the daemon no longer admits this worker.
        self._last_printed = ""
        self._started_at = uptime_ms()

    def on_start(self) -> None:
        self._dialer.start()
        self.in_background(lambda: listener.serve(self._boot.mcp_socket, self.post))

    def receive(self, letter: Letter) -> None:
        if letter.sender == DAEMON:
            self._from_daemon(letter)
            return
        match message := letter.message:
            case Report():
                self._on_report(message)
            case LiveJobs():
                self._on_live_jobs(message)
            case Workspaces() | WorkspaceRestored():
                self._dialer.send(message, message.id)
            case CallWritten():
                self._home_relay.call(message, self._why_cut_off(message.job))
            case Called(waiting=waiting):
                waiting.asked_at = uptime_ms()
                if len(self._calls) < MAX_WAITING_CALLS:
                    self._calls[waiting.call.id] = waiting
                    self._send_calls()
                else:
                    waiting.answer.set_result(RelayAnswer(waiting.call.id, 0))
            case Tree(intent="stop") if letter.sender == SUPERVISOR and self._leaving_since is None:
                self._leave()
            case Tick():
                self._on_tick()

    def _from_daemon(self, letter: Letter) -> None:
        match message := letter.message:
            case Connected():
                self._beat()
            case BeatAnswer():
                self._on_answer(message)
            case Assignment() if message.spec.id not in self._spools:
                if self._lease.age_ms < message.terms.lease_ms:  # Or else its lease would have ended already.
                    self._accept(message)
            # Orders that were held up on the way must not restart a Session's count of its grace.
            case Orders() if message.run in self._spools and self._lease.is_fresh:
                self.link.send(
                    session_name(message.run), replace(message, stop=self._spools[message.run].stop or message.stop)
                )
            case EndJob():
                self.link.send(DISPATCHER, message)
            case TraceStored():
                self._lines_sent_at = None
                if spool := self._spools.pop(message.job, None):  # It goes to the back of the line.
                    self._spools[spool.id], spool.offset = spool, message.offset
                self._deliver()
            case RelayAnswer() if waiting := self._calls.pop(message.id, None):
                waiting.answer.set_result(message)
            case HomeAnswer():
                self._home_relay.answer(letter.ref, message)
            case ListWorkspaces():
                self.link.send(DISPATCHER, replace(message, worker=THIS_MACHINE))
            case RestoreWorkspace():
                self.link.send(DISPATCHER, replace(message, location=replace(message.location, worker=THIS_MACHINE)))
            case ReadChanges():
                reply = partial(self._dialer.send, ref=letter.ref)
                self._answers.answer(letter.ref, partial(_read_changes, message), reply)
            case Disconnected():
                self._say(f"No daemon at {self._boot.token.address}: {message.reason.rstrip('.')}. Trying again.")
            case Dismissed(for_good=False):
                self._say(f"Not admitted: {message.reason}.")
            case Dismissed() | Rejected():
                self._say(f"Not admitted: {message.reason}.")
                # A daemon that is rolled back within the grace finds the runs alive.
                if isinstance(message, Dismissed) or not self._has_live_jobs():
                    self._exit_status = 1
                    self.link.tell_supervisor(Intend("stop"))

    def _on_tick(self) -> None:
        for spool in self._spools.values():
            overdue_ms = self._lease.age_ms - spool.terms.lease_ms
            if overdue_ms >= spool.terms.stop_ms:
                self._kill(spool, "its worker lost the daemon, and it did not stop in time")
            elif overdue_ms >= 0:
                self._stop_job(spool, LAPSED)
            if spool.unstarted:
                self.link.send(DISPATCHER, spool.unstarted)
            elif spool.stop and spool.is_check:  # It has no Session to take Orders.
                self.link.send(DISPATCHER, EndJob(spool.id))
        if self._spools or self._live != frozenset():
            self._ask_for_jobs()
        for key, waiting in list(self._calls.items()):
            if uptime_ms() - waiting.asked_at > listener.PATIENCE_MS:
                self._calls.pop(key).answer.set_result(RelayAnswer(key, 0))
        self._home_relay.drop_abandoned()
        if not self._last_printed and uptime_ms() - self._started_at > FRESH_MS:
            self._say(f"No daemon answers at {self._boot.token.address}. Is it running, and its port open? Trying on.")
        self._beat()
        self._finish_leaving()

    def _beat(self) -> None:
        boot, leaving = self._boot, self._leaving_since is not None
        jobs = tuple(self._spools)
        self._dialer.send(
            Beat(
                stamp=uptime_ms(),
                last_serial=self._last_serial,
                machine_id=boot.machine_id,
                slots=boot.slots,
                jobs=jobs,
                leaving=leaving,
            )
        )

    def _on_answer(self, answer: BeatAnswer) -> None:
        self._last_serial, self._lease.stamp = answer.serial, max(self._lease.stamp, answer.stamp)
        self._say(f"Joined {self._boot.token.address} as {self._boot.token.name}.")
        for spool in [spool for spool in self._spools.values() if spool.id not in answer.leased]:
            if spool.ended is None:
                self._kill(spool, "the daemon had given it away")
            elif spool.id not in answer.awaited:
                self._spools.pop(spool.id).delete()
                self.link.send(DISPATCHER, Forget((spool.id,)))
        if self._spools:
            self._lease.save()
        self._send_calls()
        self._deliver()
        self._finish_leaving()

    def _accept(self, assignment: Assignment) -> None:
        spool = self._spools[assignment.spec.id] = Spool.of(self._boot.spools, assignment)
        self._lease.save()
        try:
            spec = spool.unpack(assignment)
        except OSError as error:
            spool.ended = EndedJob(spool.id, now_ms(), None, f"could not be started on its worker: {error}")
            return
        if isinstance(spec, RunSpec):  # A login profile may export it again.
            withheld = (*spec.workflow.credential_env, TOKEN_VARIABLE)
            spec = replace(spec, workflow=replace(spec.workflow, credential_env=withheld))
        spool.unstarted, spool.stop = spec, None if self._leaving_since is None else LEAVING
        self.link.send(DISPATCHER, spec)
        say(f"{iso(now_ms())} {spool.id} started for {spec.issue.identifier!r}")

    def _ask_for_jobs(self) -> None:
        expected = tuple(key for key, spool in self._spools.items() if not spool.unstarted and not spool.ended)
        self.link.send(DISPATCHER, ListJobs(expected))

    def _on_live_jobs(self, jobs: LiveJobs) -> None:
        self._live = frozenset(jobs.live)
        for key in jobs.live:
            if spool := self._spools.get(key):
                spool.unstarted = None
            else:  # It has no lease.
                self.in_background(Job(self._boot.jobs / key).kill)
        for job in jobs.ended:
            if (spool := self._spools.get(job.id)) is None:
                self.link.send(DISPATCHER, Forget((job.id,)))
            elif spool.ended is None:
                spool.unstarted, spool.ended = None, job
                ending = job.report and job.report.ending
                say(f"{iso(now_ms())} {job.id} ended: {ending.outcome if ending else 'lost'}")
        self._deliver()

    def _on_report(self, report: Report) -> None:
        if spool := self._spools.get(report.run):
            if spool.stop:
                self.link.send(session_name(spool.id), Orders(run=spool.id, stop=spool.stop))
            if self._lease.is_fresh:
                self._dialer.send(report)
                self._deliver()

    def _stop_job(self, spool: Spool, stop: Stop) -> None:
        if spool.ended is None and spool.stop is None:
            spool.stop = stop
            self.link.send(session_name(spool.id), Orders(run=spool.id, stop=stop))

    def _kill(self, spool: Spool, because: str) -> None:
        if spool.ended is None:
            spool.unstarted, spool.killed_because = None, spool.killed_because or because
            self.in_background(Job(self._boot.jobs / spool.id).kill)

    def _why_cut_off(self, job: str) -> str | None:
        """Why this job should not wait for the daemon."""
        if self._exit_status:
            return "the daemon no longer admits this worker"
        if (spool := self._spools.get(job)) is None or self._lease.age_ms >= spool.terms.lease_ms:
            return "the worker has lost the daemon, and this job's lease has ended"
        return None

    def _has_live_jobs(self) -> bool:
        return any(spool.ended is None for spool in self._spools.values())

    def _reaches_daemon(self) -> bool:
        return self._dialer.is_connected and self._lease.is_fresh

    def _is_due(self, sent_at: int | None) -> bool:
        """Whether to send a message now. One that has no answer was lost if a later Beat has been answered."""
        is_new_or_lost = sent_at is None or sent_at < self._lease.stamp
        return self._reaches_daemon() and is_new_or_lost

    def _send_calls(self) -> None:
        for waiting in self._calls.values():
            if self._is_due(waiting.sent_at):
                waiting.sent_at = uptime_ms()
                self._dialer.send(waiting.call)

    def _deliver(self) -> None:
        if not self._is_due(self._lines_sent_at):
            return
        for spool in self._spools.values():
            if lines := spool.next_lines():
                self._lines_sent_at = uptime_ms()
                self._dialer.send(lines)
                return
            if spool.ended and self._is_due(spool.result_sent_at):
                spool.result_sent_at = uptime_ms()
                self._dialer.send(spool.result())

    def _leave(self) -> None:
        self._leaving_since = uptime_ms()
        if self._boot.keep_runs and not self._exit_status:
            say("Exiting. The runs go on, for the next start to adopt.")
            self.link.tell_supervisor(Finished())
            return
        if self._live:
            say("Stopping the runs. A second Ctrl-C kills them.")
        for spool in self._spools.values():
            self._stop_job(spool, LEAVING)
        self._beat()

    def _finish_leaving(self) -> None:
        """Once the jobs have ended, and the daemon has their results or is out of reach."""
        if self._leaving_since is None or self._has_live_jobs():
            return
        has_delivered_all = not self._spools and self._lease.stamp >= self._leaving_since
        if has_delivered_all or self._exit_status or not self._reaches_daemon():
            self.link.tell_supervisor(Finished(self._exit_status))

    def _say(self, text: str) -> None:
        if text != self._last_printed:
            self._last_printed = text
            say(f"{iso(now_ms())} {text}")


def _read_changes(request: ReadChanges) -> ChangesRead:
    try:
        root = root_of(host := LocalHost(), request.workspace)
        return ChangesRead(root and read_changes(host, root, request.workspace, MAX_UPWARD_PATCH_BYTES))
    except (OSError, ValueError) as error:
        return ChangesRead(error=str(error))
