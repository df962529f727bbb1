"""The Dispatcher's other half: jobs on worker agents. `lorenz.model.uplink` explains the link."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from actors.actor import Actor
from actors.wire import Letter, Message
from lorenz.dispatcher import packing
from lorenz.dispatcher.former_use import with_former_use
from lorenz.dispatcher.forwarding import Forwarder
from lorenz.dispatcher.gateway import Arrival, Gateway
from lorenz.dispatcher.home_exchanges import HomeExchanges, Serve
from lorenz.dispatcher.output_store import OutputStore
from lorenz.dispatcher.registry import OFFLINE_AFTER_TICKS, Peer, WorkerRegistry, changes_between
from lorenz.dispatcher.relay import Relay, Relayed
from lorenz.dispatcher.remote_job import (
    RemoteJob,
    RemoteJobRecord,
    is_worth_storing,
    sanitized_report,
    silence_limit_seconds,
)
from lorenz.git import home
from lorenz.hosts.workspace import WorkspaceError
from lorenz.ledger.files import write_private
from lorenz.ledger.traces.folders import ProjectTraces
from lorenz.model.daemon import Boot
from lorenz.model.home_exchange import HomeCall
from lorenz.model.jobs import HostJobSpec, RemovalSpec, RunSpec
from lorenz.model.messages import (
    COORDINATOR,
    POOL,
    EndedJob,
    EndJob,
    ListWorkspaces,
    Notice,
    Orders,
    Report,
    RestoreWorkspace,
    WorkspaceRestored,
    Workspaces,
)
from lorenz.model.runs import Ending
from lorenz.model.time import DAY_MS, now_ms
from lorenz.model.uplink import Assignment, Beat, BeatAnswer, Dismissed, JobDelivery, RelayCall, TraceLines, TraceStored
from lorenz.model.worker_agents import Agents, ChangesRead, ListAgents, ReadChanges, tcp_address

INBOX_LIMIT = 200
AWAITED_MS = 7 * DAY_MS
REVOKED = Dismissed("its invite was revoked or replaced", for_good=True)
NAME_IN_USE = Dismissed("another machine is there with the same token. Invite each under a name of its own")


class Packed(Message, frozen=True):
    """From a thread to the inbox: a job's Assignment is ready to send, or could not be made."""

    job: str
    assignment: Assignment | None
    error: str = ""


class RemoteJobs:
    """Sends jobs to worker agents, renews their leases, and decides when one has ended.

    It runs on the Dispatcher's thread, and is ticked once a second.
    """

    def __init__(self, actor: Actor, boot: Boot, on_ended: Callable[[], None], serve: Serve = home.serve) -> None:
        self._actor, self._link = actor, actor.link
        self._on_ended, self._ledger = on_ended, boot.ledger
        self._folder, state = boot.paths.jobs, boot.paths.state
        self._jobs = {job.record.id: job for job in RemoteJob.all_in(self._folder)}
        self._gateway = Gateway(state, actor.post, lambda: actor.actor_inbox.qsize() > INBOX_LIMIT)  # type: ignore[attr-defined]
        self._registry = WorkerRegistry(state, lambda peer: self._gateway.send(peer.connection, REVOKED))
        self._traces = ProjectTraces.of(boot)
        self._output = OutputStore(boot.workflow.server.trace_dir, boot.workflow.secrets)
        self._relay = Relay(actor, boot.mcp_url, self._send)
        self._first_serial = self._serial = secrets.randbits(52)  # Random, to differ from an earlier Dispatcher's.
        self._forwarder = Forwarder(actor.link, self._output, self._send)
        self._exchanges = HomeExchanges(actor, state / "transfers", serve, self._output.redacted)
        if boot.workflow.workspace.repo:
            self._exchanges.learn_source(boot.workflow.workspace.repo)
        self._address_file = state / "gateway"
        self._address: str | None = None
        self._address_error: str | None = None
        if self.live():
            try:
                self._address = tcp_address(self._address_file.read_text())
            except (OSError, ValueError) as error:
                self._report_address_file(f"cannot be read: {error}")
            self._gateway.listen(self._address)

    def live(self) -> list[str]:
        return [key for key, job in self._jobs.items() if job.is_live]

    def ended(self) -> list[EndedJob]:
        return [job.record.ended for job in self._jobs.values() if job.record.ended and not job.record.forgotten]

    def out_of_reach(self) -> list[str]:
        return [key for key in self.live() if self._jobs[key].silent_ticks >= OFFLINE_AFTER_TICKS]

    def start(self, spec: HostJobSpec) -> None:
        if (known := self._jobs.get(spec.id)) and not known.record.forgotten:
            return
        self._output.learn(spec.workflow.secrets if isinstance(spec, RunSpec) else spec.secrets)
        record = RemoteJobRecord(
            id=spec.id,
            worker=spec.worker.host,
            issue_id=spec.issue.id,
            slot=None if isinstance(spec, RemovalSpec) else max(spec.slot, 0),
            checkout=packing.public_checkout(spec),
            terms=packing.terms_for(spec),
            made_at=now_ms(),
            trace_folder=str(self._traces.claim(spec.owner).path),
        )
        record = replace(record, trace_position=self._output.trace_size(record))
        # Until it is sent it is not on disk, and the Coordinator would ask a new Dispatcher for it again.
        job = self._jobs[spec.id] = RemoteJob(self._folder, record)
        job.is_packing = True
        if spec.checkout:
            job.source = spec.checkout.source
            self._exchanges.learn_source(job.source)
        self._actor.in_background(lambda: _pack(spec, self._ledger))

    def forget(self, key: str) -> None:
        if (job := self._jobs.get(key)) and not job.is_live:
            if job.record.awaited_since:
                job.update(forgotten=True)
            else:
                self._jobs.pop(key).delete()

    def receive(self, letter: Letter) -> None:
        match message := letter.message:
            case Arrival():
                self._on_arrival(message)
            case Orders() if (job := self._jobs.get(message.run)) and job.is_live:
                if (
                    peer := self._registry.peers.get(job.record.worker)
                ) and peer.beat.machine_id == job.record.machine_id:
                    self._send(job.record.worker, message)
            case Packed() if (job := self._jobs.get(message.job)) and job.is_live:
                job.assignment, job.is_packing = message.assignment, False
                if message.error:
                    self._end(job, Ending("failed", now_ms(), message.error))
                elif peer := self._registry.ready(job.record.worker):
                    self._assign(job, peer)
            case EndJob() if (job := self._jobs.get(message.id)) and job.is_live:
                peer = self._registry.peers.get(job.record.worker)
                if peer and peer.is_present and peer.beat.machine_id == job.record.machine_id:
                    self._send(job.record.worker, message)
                else:  # Its worker kills it, once it is no longer leased.
                    self._end(job, Ending("canceled", now_ms(), "it was no longer wanted", interrupted=True))
            case Relayed():
                self._relay.finish(message)
            case ListAgents():
                self._listen(message.listen)
                self._link.reply(letter, self._agents())
            case ListWorkspaces() | RestoreWorkspace() | ReadChanges():
                self._forwarder.ask(letter, message, self._registry.ready)

    def tick(self) -> None:
        self._registry.tick()
        self._relay.tick()
        self._exchanges.tick()
        for job in list(self._jobs.values()):
            record, job.silent_ticks = job.record, job.silent_ticks + 1
            is_invited = record.worker in self._registry.invites
            if job.is_live and job.silent_ticks > silence_limit_seconds(record):
                how = "was silent" if is_invited else "had its invite revoked, and was cut off"
                so = "so it has stopped this job" if record.machine_id else "and never got this job"
                why = f"worker_unreachable: worker {record.worker} {how} for {job.silent_ticks} s, {so}"
                self._end(job, Ending("failed", now_ms(), why, interrupted=True, worker_fault="unreachable"))
            elif record.awaited_since:
                is_overdue = now_ms() - record.awaited_since > AWAITED_MS
                if is_overdue or not is_invited:
                    self._stop_awaiting(job)
        self._publish()

    def _listen(self, listen: str | None) -> None:
        try:
            address, self._address_error = listen and tcp_address(listen), None
        except ValueError as error:
            self._address_error = f"listen: {error}"
            return
        if address and address != self._address:
            try:
                write_private(self._address_file, address.encode())
            except OSError as error:
                self._report_address_file(f"cannot be written: {error}")
        if address or not self.live():
            self._address = address
            self._gateway.listen(address)

    def _report_address_file(self, fault: str) -> None:
        effect = "After a restart, workers with live jobs can reconnect only if the workflow still has `listen`"
        self._link.send(COORDINATOR, Notice("worker_gateway_error", f"{self._address_file} {fault}. {effect}"))

    def _on_arrival(self, arrival: Arrival) -> None:
        if (name := self._registry.name_of(arrival.key)) is None:
            self._gateway.send(arrival.connection, REVOKED)
        elif arrival.letter is None:
            self._registry.record_incompatible(name, arrival)
            self._publish()
        elif isinstance(arrival.letter.message, Beat):
            self._on_beat(name, arrival, arrival.letter.message)
        elif (peer := self._registry.peers.get(name)) and peer.connection == arrival.connection:
            self._on_worker_message(name, arrival.letter)

    def _on_beat(self, name: str, arrival: Arrival, beat: Beat) -> None:
        was_ready = bool(self._registry.ready(name))
        if not beat.machine_id or not self._registry.admit(name, arrival, beat):
            self._gateway.send(arrival.connection, NAME_IN_USE)
            return
        peer = self._registry.peers[name]
        for job in [job for job in self._jobs.values() if job.record.worker == name]:
            if job.record.machine_id == beat.machine_id:
                job.silent_ticks = 0
            if job.record.machine_id in ("", beat.machine_id):
                self._reconcile(job, peer)
        own = self._jobs_of(name)
        self._serial += 1
        leased = tuple(key for key, job in own.items() if job.is_live)
        awaited = tuple(key for key, job in own.items() if job.record.awaited_since)
        self._send(name, BeatAnswer(beat.stamp, self._serial, leased, awaited))
        if was_ready != peer.takes_jobs:
            self._publish()

    def _reconcile(self, job: RemoteJob, peer: Peer) -> None:
        record = job.record
        # Messages arrive in order, so a worker that has heard a later answer of ours has had the job, or never will.
        sent_after = job.sent_after or self._first_serial
        is_our_serial = peer.beat.last_serial <= self._serial  # Or else it is an earlier Dispatcher's.
        has_heard_later_answer = is_our_serial and peer.beat.last_serial > sent_after
        if record.machine_id and record.id in peer.beat.jobs:
            job.assignment = None
        elif job.is_packing or not has_heard_later_answer:
            pass  # It may be on its way.
        elif not job.is_live:
            self._stop_awaiting(job)
        elif job.assignment and peer.takes_jobs:
            self._assign(job, peer)
        else:
            why = f"worker {record.worker} does not have this job"
            self._end(job, Ending("canceled", now_ms(), why, interrupted=True))

    def _assign(self, job: RemoteJob, peer: Peer) -> None:
        assert job.assignment
        try:
            job.commit(machine_id=peer.beat.machine_id)
        except OSError as error:
            self._end(job, Ending("failed", now_ms(), f"it could not be recorded, so it was not started: {error}"))
            return
        job.sent_after, job.silent_ticks = self._serial, 0
        self._gateway.send(peer.connection, job.assignment)

    def _on_worker_message(self, name: str, letter: Letter) -> None:
        """A worker may report on its own jobs, and answer requests. Anything else is dropped."""
        match message := letter.message:
            case Report() if (job := self._job_of(name, message.run)) and job.is_live:
                report = self._sanitized(job, message)
                if is_worth_storing(job.record.report, report):
                    job.update(report=replace(report, events={}))
                self._link.send(COORDINATOR, report)
            case TraceLines() if job := self._job_of(name, message.job):
                with self._storing(job):
                    self._output.store_lines(job, message)
                self._send(name, TraceStored(message.job, self._output.stored(job)))
            case JobDelivery() if job := self._job_of(name, message.job.id):
                self._on_result(job, message)
            case RelayCall():
                self._registry.read_invites()  # A revoked worker's call must fail now, and not after the next tick.
                if name in self._registry.peers:
                    self._relay.call(name, message, self._jobs_of(name).values())
            case HomeCall():
                self._send(name, self._exchanges.call(self._job_of(name, message.job), message), letter.ref)
            case Workspaces() | WorkspaceRestored() | ChangesRead():
                self._forwarder.answer(name, letter.ref, message)

    def _on_result(self, job: RemoteJob, result: JobDelivery) -> None:
        if (stored := self._output.stored(job)) < result.trace_bytes:
            self._send(job.record.worker, TraceStored(job.record.id, stored))
        elif job.is_live:
            with self._storing(job):
                self._output.store_changes(job.record, result)
            report = result.job.report and self._sanitized(job, result.job.report)
            job.update(ended=EndedJob(job.record.id, now_ms(), report, self._output.masked(result.job.cause)))
            self._on_ended()
        else:
            self._stop_awaiting(job)  # Its patch is not wanted: a later run may have saved a newer one.

    def _sanitized(self, job: RemoteJob, report: Report) -> Report:
        return self._output.masked(sanitized_report(job.record, report, now_ms()))

    @contextmanager
    def _storing(self, job: RemoteJob) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not job.was_unstorable:
                job.was_unstorable = True
                text = f"{job.record.id}: {error}. The run goes on, but what its worker delivers is lost"
                self._link.send(COORDINATOR, Notice("trace_unavailable", text, job.record.issue_id))

    def _end(self, job: RemoteJob, ending: Ending) -> None:
        job.end(ending)
        self._on_ended()

    def _stop_awaiting(self, job: RemoteJob) -> None:
        if job.record.forgotten:
            self._jobs.pop(job.record.id).delete()
        elif job.record.awaited_since:
            job.update(awaited_since=None)

    def _job_of(self, name: str, key: str) -> RemoteJob | None:
        job, machine_id = self._jobs.get(key), self._registry.peers[name].beat.machine_id
        return job if job and (job.record.worker, job.record.machine_id) == (name, machine_id) else None

    def _jobs_of(self, name: str) -> dict[str, RemoteJob]:
        return {key: job for key in self._jobs if (job := self._job_of(name, key))}

    def _send(self, name: str, message: Message, ref: str = "") -> None:
        if (peer := self._registry.peers.get(name)) and peer.is_present:
            self._gateway.send(peer.connection, message, ref)

    def _agents(self) -> Agents:
        return self._registry.agents(self._address_error or self._gateway.error)

    def _publish(self) -> None:
        if (before := self._registry.publish(agents := self._agents())) is not None:
            self._link.send(POOL, agents)
            for notice in changes_between(before, agents):
                self._link.send(COORDINATOR, notice)


def _pack(spec: HostJobSpec, ledger: Path) -> Packed:
    try:
        return Packed(spec.id, packing.pack(with_former_use(spec, ledger)))
    except WorkspaceError as error:
        return Packed(spec.id, None, f"agent_runner_setup_crashed: workspace.create_for_issue: {error}")
