"""A daemon and two worker agents, each in a network namespace, with packets dropped between them."""

import os
import secrets
import shutil
import subprocess
import time
from contextlib import ExitStack

import pytest

from tests.support.fleet import WorkerAgent, agent_config, shorten_leases, streamed
from tests.support.rig import alive, until

pytestmark = pytest.mark.network

PORT = 4050
STOP_SECONDS = 3  # In place of the usual 15, which tests/uplink waits out.
DROP_ALL = 'table inet cut { chain input { type filter hook input priority 0; iifname "%s" drop; }; }'


def ip(*arguments):
    subprocess.run(["ip", *arguments], check=True)


class Network:
    """`hub` has a cable to each of `a` and `b`. Nothing leads out."""

    def __init__(self, cleanup):
        prefix = f"lorenz-{secrets.token_hex(4)}"
        self.spaces = {name: f"{prefix}-{name}" for name in ("hub", "a", "b")}
        for space in self.spaces.values():
            ip("netns", "add", space)
            cleanup.callback(ip, "netns", "delete", space)
            ip("-n", space, "link", "set", "lo", "up")
        for number, name in enumerate("ab", 1):
            hub, end, cable = self.spaces["hub"], self.spaces[name], f"cable-{name}"
            ip("-n", hub, "link", "add", cable, "type", "veth", "peer", "name", cable, "netns", end)
            for space, host in ((hub, 1), (end, 2)):
                ip("-n", space, "address", "add", f"10.0.{number}.{host}/24", "dev", cable)
                ip("-n", space, "link", "set", cable, "up")

    def inside(self, name):
        return shutil.which("ip"), "netns", "exec", self.spaces[name]

    def cut(self, name):
        self._both_ends(name, DROP_ALL % f"cable-{name}")

    def mend(self, name):
        self._both_ends(name, "delete table inet cut")

    def _both_ends(self, name, rules):
        for end in ("hub", name):
            subprocess.run([*self.inside(end), "nft", "-f", "-"], input=rules, text=True, check=True)


@pytest.fixture
def network():
    if os.geteuid() or not (shutil.which("ip") and shutil.which("nft")):
        pytest.skip("needs root, iproute2 and nftables")
    with ExitStack() as cleanup:
        yield Network(cleanup)


@pytest.fixture
def cluster(network, make_rig):
    """`cluster(grace_ms, *script)`: the issue's agent has started on `a`, and `b` is free."""
    workers = []

    def make(grace_ms, *script):
        rig = make_rig(agent_config(f"0.0.0.0:{PORT}", {"agent": {"orphan_grace_ms": grace_ms}}))
        for number, name in enumerate("ab", 1):
            address = f"10.0.{number}.1:{PORT}"
            workers.append(WorkerAgent(rig, name, "--address", address, command=(*network.inside(name), rig.lorenz)))
        shorten_leases(rig, STOP_SECONDS * 1000, network.inside("hub"))
        issue = rig.issue(1, "exclusive", *script)
        rig.start()
        workers[0].start()
        until("an agent works on a", lambda: rig.events("waiting"), 60)
        workers[1].start().says("Joined")
        return rig, issue, *workers

    yield make
    for worker in workers:
        print(worker.name, worker.log.read_text())


def test_a_partition_shorter_than_the_grace_loses_nothing(network, cluster):
    comment = 'tool local_comment {"issueId": "BOARD-1", "body": "Across the gap"}'
    rig, issue, a, _ = cluster(60_000, "stream 100", "wait cut", "stream 2000", comment, "turn", "done")

    network.cut("a")
    rig.open_gate("cut")
    until("the agent goes on", lambda: len(rig.events("streamed")) == 2)
    until("the daemon misses the worker", lambda: "a: it went silent" in rig.event_log(), 30)
    assert rig.run("say", issue, "Still there?").returncode == 0
    assert not rig.events("tool")
    network.mend("a")

    until("the run has ended", lambda: "run_completed" in rig.event_log(), 40)
    assert rig.is_done(issue) and len(rig.events("start")) == 1
    assert rig.card(issue).partition("## Comments")[2].count("Across the gap") == 1
    assert not rig.events("tool")[0]["reply"]["result"]["isError"]
    assert "Still there?" in rig.events("prompt")[1]["text"]
    assert streamed(rig, issue) == [*range(100), *range(2000)]
    until("the worker keeps nothing", lambda: not a.spools())


def test_a_longer_partition_moves_the_run_and_never_doubles_it(network, cluster):
    rig, issue, a, b = cluster(8000, "wait cut", "stream 500", "wait moved", "done")
    (first,) = rig.events("start")

    network.cut("a")
    cut_at = time.time()
    rig.open_gate("cut")
    until("the agent goes on", lambda: rig.events("streamed"))
    until("the worker ends its agent", lambda: not alive(first["pid"]), 60)
    assert len(rig.events("start")) == 1

    second = until("the run moves", lambda: rig.events("start")[1:], 90)[0]
    assert second["cwd"].startswith(str(b.home))
    assert second["t"] - cut_at > 8 + STOP_SECONDS, "the grace, and the time to stop"
    until("the log says why", lambda: "worker_unreachable: worker a was silent" in rig.event_log())
    assert streamed(rig, issue, "run-1") == []

    network.mend("a")
    until("the rest of the first run's trace arrives", lambda: not a.spools(), 30)
    assert streamed(rig, issue, "run-1") == list(range(500))
    rig.open_gate("moved")
    until("the issue is done", lambda: rig.is_done(issue))
    assert len(rig.events("start")) == 2 and not rig.events("doubled")
