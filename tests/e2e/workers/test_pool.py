"""The pool in a real daemon."""

import pytest

from tests.support.rig import until
from tests.support.sshd import Sshd


def shown(rig):
    return {worker["host"]: worker["state"] for worker in rig.state().get("workers", [])}


@pytest.mark.ssh
def test_a_dead_first_host_is_set_aside_and_used_once_it_is_back(make_rig):
    with Sshd() as second, Sshd(authorized=second.client_key.with_suffix(".pub").read_text()) as first:
        first.stop()
        second.known_hosts.write_text(second.known_hosts.read_text() + first.known_hosts.read_text())
        hosts = [first.destination, second.destination]
        rig = make_rig({"worker": {"ssh_hosts": hosts, "worker_pool": {"reap_interval_ms": 500}}})
        rig.env["LORENZ_SSH_CONFIG"] = str(second.client_config)
        one = rig.issue(1, "wait one", "done")
        rig.serve()
        until("the second host has the run", lambda: shown(rig) == {hosts[0]: "set aside", hosts[1]: "busy"}, 40)
        assert hosts[0] in rig.logged("worker_pool_degraded")[0]

        first.start()
        until("the first host is back", lambda: shown(rig).get(hosts[0]) == "idle", 60)
        two = rig.issue(2, "done")
        until("the second issue is done", lambda: rig.is_done(two), 40)
        rig.open_gate("one")
        until("the first issue is done", lambda: rig.is_done(one), 40)
        assert {run["issue_identifier"]: run["worker_host"] for run in rig.runs()} == {one: hosts[1], two: hosts[0]}
