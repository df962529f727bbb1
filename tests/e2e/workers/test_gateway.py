"""What the daemon takes from a worker, with the test as the worker."""

import hashlib
import json
import os
import signal
from contextlib import ExitStack

import pytest
import zmq
from msgspec.structs import replace

from lorenz.ledger.invites import read_token
from lorenz.model import uplink
from lorenz.model.home_exchange import HomeAnswer, HomeCall, PayloadSize
from lorenz.model.messages import EndedJob, ListWorkspaces, Orders, Report
from lorenz.model.runs import Ending
from lorenz.model.uplink import (
    Assignment,
    Beat,
    BeatAnswer,
    JobDelivery,
    RelayAnswer,
    RelayCall,
    TraceLines,
    TraceStored,
)
from lorenz.uplink.dialer import KINDS
from tests.support.fleet import agent_config
from tests.support.rig import free_port, until


class Puppet:
    def __init__(self, dealer, token):
        self.dealer, self.jobs, self.last_serial, self.received = dealer, (), 0, []
        dealer.curve_secretkey, dealer.curve_serverkey = token.secret_key.encode(), token.daemon_key.encode()
        dealer.curve_publickey, dealer.linger = zmq.curve_public(token.secret_key.encode()), 0
        dealer.connect(token.address)

    def send(self, *messages):
        beat = Beat(stamp=1, last_serial=self.last_serial, machine_id="home", slots=1, jobs=self.jobs)
        for message in (beat, *messages):
            self.dealer.send_multipart(uplink.pack(message))

    def ask(self, kind, *messages):
        """Repeats the messages until something of this kind comes."""

        def look():
            self.send(*messages)
            found = None
            while self.dealer.poll(100):
                self.received.append(message := uplink.unpack("", self.dealer.recv_multipart(), KINDS).message)
                self.last_serial = message.serial if isinstance(message, BeatAnswer) else self.last_serial
                found = message if isinstance(message, kind) else found
            return found

        return until(f"a {kind.__name__} comes", look, 40)


@pytest.fixture
def join():
    with ExitStack() as stack:
        context = stack.enter_context(zmq.Context())
        yield lambda token: Puppet(stack.enter_context(context.socket(zmq.DEALER)), token)


def line(run, issue, text):
    return json.dumps({"type": "note", "message": text, "issueId": issue, "runId": run}).encode() + b"\n"


@pytest.mark.slow
def test_a_worker_speaks_only_for_its_own_runs_and_nothing_counts_twice(make_rig, join):
    rig = make_rig(agent_config(f"127.0.0.1:{free_port()}"))
    tokens = [read_token(rig.run("workers", "invite", name).stdout) for name in ("owner", "other")]
    issue = rig.issue(1)
    rig.serve()
    owner = join(tokens[0])
    run = owner.ask(Assignment).run.id
    owner.jobs = (run,)
    report = Report(run=run, seq=1, token_hash=hashlib.sha256(b"bearer").hexdigest())
    assert owner.ask(Orders, report).stop is None

    def comment(key, text):
        params = {"name": "local_comment", "arguments": {"issueId": issue, "body": text}}
        return RelayCall(key, "bearer", json.dumps({"id": 1, "method": "tools/call", "params": params}).encode())

    uninvited = join(replace(tokens[1], secret_key=zmq.curve_keypair()[1].decode()))
    uninvited.dealer.send_multipart(
        uplink.pack(Beat(stamp=1, last_serial=0, machine_id="x", slots=1, jobs=())), zmq.NOBLOCK
    )
    other = join(tokens[1])
    other.jobs = (run,)
    ended = EndedJob(run, 1, replace(report, seq=9, ending=Ending("failed", 1)), "")
    meddling = replace(report, seq=9), TraceLines(run, 0, line(run, issue, "not mine")), JobDelivery(ended, 0)
    assert other.ask(RelayAnswer, *meddling, comment("a", "Not mine")).status == 401
    assert other.ask(BeatAnswer).leased == ()
    assert {type(message) for message in other.received} - {ListWorkspaces} == {BeatAnswer, RelayAnswer}
    for_git = HomeCall(job=run, exchange="a", size=PayloadSize(0, None))
    assert "does not count this job as live on this worker" in other.ask(HomeAnswer, for_git).failure.text
    assert "without workspace.repo" in owner.ask(HomeAnswer, for_git).failure.text
    assert not uninvited.dealer.poll(0)
    assert (rig.trace(issue), len(rig.state()["running"])) == ("", 1)

    lines = TraceLines(run, 0, line(run, issue, "mine"))
    assert owner.ask(TraceStored, lines, lines).offset == len(lines.lines)
    assert owner.ask(RelayAnswer, comment("b", "Said once"), comment("b", "Said once")).status == 200
    os.kill(rig.actors()["dispatcher"], signal.SIGKILL)
    assert owner.ask(TraceStored, lines).offset == len(lines.lines)
    assert owner.ask(RelayAnswer, comment("b", "Said once")) == RelayAnswer("b", 0)
    assert rig.trace(issue).encode() == lines.lines
    assert rig.card(issue).count("Said once") == 1 and "Not mine" not in rig.card(issue)


@pytest.mark.slow
def test_a_message_past_the_limit_costs_the_worker_its_connection(make_rig, join):
    rig = make_rig(agent_config(f"127.0.0.1:{free_port()}"))
    token = read_token(rig.run("workers", "invite", "one").stdout)
    rig.serve()
    worker = join(token)
    worker.ask(BeatAnswer)
    with worker.dealer.get_monitor_socket(zmq.EVENT_DISCONNECTED) as drops:
        worker.send(RelayCall("a", "t" * (uplink.MAX_UPWARD_BYTES - 1000), b""))
        assert worker.ask(RelayAnswer).status == 401
        assert not drops.poll(0)
        worker.send(RelayCall("b", "t" * uplink.MAX_UPWARD_BYTES, b""))
        assert drops.poll(40_000)
        worker.dealer.disable_monitor()
