"""What survives with the start method `fork` survives with `exec`, which macOS has: the same tests."""

import psutil
import pytest

from tests.e2e.daemon.test_lifecycle import (  # noqa: F401
    test_a_signal_to_the_terminals_group_stops_the_agents_in_order_and_leaves_no_process,
    test_restart_keeps_the_pid_the_run_and_the_socket,
)
from tests.e2e.daemon.test_survival import *  # noqa: F403
from tests.e2e.daemon.test_survival import start_one
from tests.e2e.workers.test_worker_agents import fleet, test_a_turn_outlives_restarts_of_either_side  # noqa: F401
from tests.support.rig import proc, title

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def start_method(monkeypatch):
    monkeypatch.setenv("LORENZ_START_METHOD", "exec")


@pytest.mark.linux
def test_each_process_is_a_new_interpreter_with_no_setproctitle_and_no_secret_in_its_arguments(make_rig):
    rig = make_rig()
    start_one(rig, "wait go")
    actors, token = rig.actors(), rig.run("token").stdout.strip()
    keeper = psutil.Process(actors["session:run-1"]).ppid()

    for pid in (*actors.values(), keeper):
        assert "setproctitle" not in proc(pid, "maps") and token not in proc(pid, "cmdline")
    del actors["supervisor"]
    assert all("\0-m\0actors\0" in proc(pid, "cmdline") for pid in (*actors.values(), keeper))
    assert all(title(pid) == f"lorenz {name}" for name, pid in actors.items())
    assert "zmq" not in proc(keeper, "maps")


def test_an_unknown_start_method_is_refused(make_rig):
    rig = make_rig()
    rig.env["LORENZ_START_METHOD"] = "spawn"

    refused = rig.run("--once")

    assert refused.returncode == 1 and "LORENZ_START_METHOD is 'spawn'. Set it to exec or fork" in refused.stderr
