"""A real worker agent, with the test as its daemon."""

import queue

import pytest
from msgspec.structs import replace

from actors.jobs import Job
from lorenz.dispatcher import packing
from lorenz.dispatcher.gateway import Gateway
from lorenz.hosts.host import UnreachableError
from lorenz.ledger.invites import invite
from lorenz.model.messages import Orders, RestoreWorkspace, WorkspaceRestored
from lorenz.model.settings import Overrides, WorkerSettings
from lorenz.model.uplink import (
    Beat,
    BeatAnswer,
    JobDelivery,
    LeaseTerms,
    RelayAnswer,
    RelayCall,
    TraceLines,
    TraceStored,
)
from lorenz.session.remote_home import RemoteHome
from lorenz.workflow.load import load_workflow
from tests.support.fleet import WorkerAgent, remote_run
from tests.support.rig import alive, free_port, until

pytestmark = pytest.mark.slow


class Daemon:
    def __init__(self, rig):
        self.rig, self.arrivals, self.connection = rig, queue.SimpleQueue(), None
        self.leased, self.answers_beats, self.results = {}, True, {}
        address, state = f"tcp://127.0.0.1:{free_port()}", rig.root / "state"
        self.worker = WorkerAgent(rig, "far", token=invite(state, "far", address)).start()
        self.gateway = Gateway(state, self.arrivals.put, lambda: False)
        self.gateway.listen(address)

    def assign(self, run, terms, script="wait never"):
        spec = remote_run(load_workflow(self.rig.workflow, Overrides()), run, "far", script=script)
        self.leased[run] = replace(packing.pack(spec), terms=terms)

    def serve_until(self, what, condition):
        def serve():
            while not self.arrivals.empty():
                self.receive(self.arrivals.get())
            for run in self.leased if self.connection else ():
                self.gateway.send(self.connection, Orders(run=run))
            return condition()

        return until(what, serve, 40, 0.1)

    def receive(self, arrival):
        self.connection = arrival.connection
        match message := arrival.letter.message:
            case Beat() if self.answers_beats:
                self.gateway.send(self.connection, BeatAnswer(message.stamp, 1, tuple(self.leased), ("given-away",)))
                for run in self.leased.keys() - message.jobs:
                    self.gateway.send(self.connection, self.leased[run])
            case RelayCall():  # A Session asks for its issue's files.
                self.gateway.send(self.connection, RelayAnswer(message.id, 200, b'{"result": {"files": []}}'))
            case JobDelivery():
                self.results[message.job.id] = message.job
            case WorkspaceRestored():
                self.results[arrival.letter.ref] = message
            case TraceLines():
                self.gateway.send(self.connection, TraceStored(message.job, message.offset + len(message.lines)))


@pytest.fixture
def daemon(make_rig):
    daemon = Daemon(make_rig())
    yield daemon
    daemon.gateway.listen(None)
    print(daemon.worker.log.read_text())


def test_a_run_ends_with_its_lease_though_orders_keep_coming(daemon):
    rig = daemon.rig
    daemon.assign("given-away", LeaseTerms(600_000, 600_000))
    daemon.assign("polite", LeaseTerms(6000, 600_000))
    daemon.assign("stubborn", LeaseTerms(6000, 1000), "stream 1 600")  # It sleeps through a cancel.
    daemon.serve_until("three agents work", lambda: len(rig.events("prompt")) == 3)
    pids = {line["issue"]: line["pid"] for line in rig.events("prompt")}

    del daemon.leased["given-away"]
    daemon.serve_until("the run that lost its lease is killed", lambda: "given-away" in daemon.results)
    assert daemon.results["given-away"].cause == "was killed because the daemon had given it away"
    assert [alive(pids[run]) for run in ("given-away", "polite", "stubborn")] == [False, True, True]

    daemon.answers_beats = False
    (state,) = daemon.worker.home.glob(".lorenz/state/*")
    home = RemoteHome(f"http://127.0.0.1:{(state / 'mcp-port').read_text()}/mcp", Job(state / "jobs/polite"))
    with pytest.raises(UnreachableError, match="lease has ended"):
        home.exchange(b"", None, rig.root / "download", None)
    daemon.serve_until("the others end", lambda: not any(map(alive, pids.values())))

    daemon.answers_beats = True
    daemon.serve_until("their results come", lambda: len(daemon.results) == 3)
    ending = daemon.results["polite"].report.ending
    assert (ending.outcome, ending.interrupted) == ("canceled", True)
    assert "did not stop in time" in daemon.results["stubborn"].cause


def test_a_worker_s_own_dispatcher_answers_a_restore(daemon):
    run = remote_run(load_workflow(daemon.rig.workflow, Overrides()), "A-1", "far")
    restore = RestoreWorkspace("q", run.owner, "A-1", run.location, WorkerSettings())

    def ask():
        daemon.gateway.send(daemon.connection, restore, "q")
        return daemon.results.get("q")

    daemon.serve_until("the worker joins", lambda: daemon.connection)
    assert daemon.serve_until("it answers", ask) == WorkspaceRestored("q", path=None, error=None)
