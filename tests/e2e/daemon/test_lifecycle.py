"""Starting, stopping and restarting the daemon."""

import json
import os
import shutil
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from tests.support.rig import alive, free_port, title, until

FAST = {"polling": {"interval_ms": 200}}


def history(rig):
    return json.loads(rig.run("runs", "--json").stdout)["runs"]


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_to_the_terminals_group_stops_the_agents_in_order_and_leaves_no_process(make_rig, how):
    rig = make_rig({"hooks": {"after_run": "touch after_run"}})
    name = rig.issue(1, "child setsid", "wait never")
    rig.serve()
    until("an agent", lambda: rig.events("waiting"))
    os.killpg(rig.daemon.pid, how)
    assert rig.daemon.wait(60) == 0
    assert not list(filter(alive, rig.processes()))
    assert rig.events("cancel") and (rig.workspaces / name / "after_run").exists()
    assert [(run["outcome"], run["failure_reason"]) for run in history(rig)] == [("canceled", "the daemon was stopped")]
    assert not list(rig.root.glob(".lorenz/daemon/*.lock.json"))


def test_a_second_signal_kills_what_is_slow_to_stop(make_rig):
    rig = make_rig({"hooks": {"after_run": "touch stopping; sleep 600"}})
    name = rig.issue(1, "wait never")
    rig.serve()
    until("an agent", lambda: rig.events("waiting"))
    rig.daemon.send_signal(signal.SIGINT)
    until("the hook", (rig.workspaces / name / "stopping").exists)
    # So often that one also lands while the interpreter shuts down.
    until("it has exited", lambda: rig.daemon.send_signal(signal.SIGINT) or rig.daemon.poll(), pause=0.002)
    assert rig.daemon.returncode == 130
    assert not list(filter(alive, rig.processes()))


def test_restart_keeps_the_pid_the_run_and_the_socket(make_rig):
    rig = make_rig(FAST)
    name = rig.issue(1, "wait go", "done")
    rig.serve()
    agent = until("an agent", lambda: rig.events("waiting"))[0]["pid"]
    before, statuses, restarted = rig.actors(), [], threading.Event()

    def keep_asking():
        while not restarted.is_set():
            statuses.append(rig.http("/api/v1/daemon")[0])

    asker = threading.Thread(target=keep_asking)
    asker.start()
    result = rig.run("restart")
    restarted.set()
    asker.join()
    assert result.returncode == 0, result
    assert 0 not in statuses and 200 in statuses
    after = until("the Session is adopted", lambda: "session:run-1" in (actors := rig.actors()) and actors)
    assert {name for name in before if before[name] == after[name]} == {"supervisor", "session:run-1"}
    assert all(title(pid) == f"lorenz {name}" for name, pid in after.items() if name != "supervisor")
    rig.open_gate("go")
    until("done", lambda: rig.is_done(name))
    assert [start["pid"] for start in rig.events("start")] == [agent]


@pytest.mark.slow
def test_runs_can_be_kept_for_a_daemon_on_another_port_and_then_drained(make_rig):
    rig = make_rig(FAST)
    first = rig.issue(1, "wait go", "done")
    rig.serve()
    agent = until("an agent", lambda: rig.events("waiting"))[0]["pid"]
    assert rig.run("stop", "--keep-runs").returncode == 0
    assert rig.daemon.wait(30) == 0 and alive(agent)

    rig.start("--port", "0")
    until("the daemon", lambda: rig.run("status", "--json").returncode == 0)
    assert rig.run("stop", "--drain", "--no-wait").returncode == 0
    until("the drain", lambda: "Draining" in rig.log.read_text())
    second = rig.issue(2, "done")
    rig.open_gate("go")
    assert rig.daemon.wait(60) == 0
    assert rig.is_done(first) and not rig.is_done(second) and not (rig.workspaces / first).exists()


def test_a_second_daemon_is_refused_even_for_one_poll(make_rig):
    rig = make_rig()
    rig.serve()
    second = rig.run("--once", "--port", "0")
    assert second.returncode == 1
    assert f"daemon_already_running pid={rig.daemon.pid} endpoint=http://127.0.0.1:{rig.port}/" in second.stderr


def test_one_ledger_has_one_daemon(make_rig, tmp_path):
    config = {"flags": {"claim_store.path": str(tmp_path / "shared.db")}}
    make_rig(config).serve()
    assert "ledger_in_use" in make_rig(config).run("--once").stderr


def test_a_port_in_use_is_named_but_does_not_stop_a_daemon_without_a_dashboard(make_rig):
    rig = make_rig()
    name = rig.issue(1, "done")
    with socket.create_server(("127.0.0.1", rig.port)):
        refused = rig.run("--once")
        assert refused.returncode == 1 and f"127.0.0.1:{rig.port}" in refused.stderr and "--port" in refused.stderr
        assert rig.run("--once", "--no-dashboard").returncode == 0
    assert rig.is_done(name) and not (rig.workspaces / name).exists()


def test_a_dry_run_names_its_plan_and_changes_nothing(make_rig):
    rig = make_rig({"agent": {"max_concurrent_agents": 1}})
    rig.issue(1), rig.issue(2), (rig.workspaces / rig.issue(3, status="Done")).mkdir(parents=True)
    result = rig.run("--once", "--dry-run")
    assert result.returncode == 0
    assert "BOARD-1: would start 1 x probe" in result.stderr and "BOARD-2: global_concurrency_cap" in result.stderr
    assert rig.logged("dry_run") == ["eligible=1 candidates=2"]
    assert (rig.workspaces / "BOARD-3").exists() and not rig.events("start") and not history(rig)


def test_one_sigterm_that_arrives_twice_and_hits_the_whole_group_is_an_orderly_stop(make_rig):
    rig = make_rig({"hooks": {"after_run": "touch after_run"}})
    name = rig.issue(1, "wait never")
    rig.serve()
    until("an agent", lambda: rig.events("waiting"))
    rig.daemon.terminate()  # As `timeout` does it.
    os.killpg(rig.daemon.pid, signal.SIGTERM)
    assert rig.daemon.wait(60) == 0
    assert (rig.workspaces / name / "after_run").exists() and not rig.logged("service_crashed")


@pytest.mark.slow
def test_a_restart_that_would_fail_is_refused_and_one_with_the_daemons_own_secret_is_not(make_rig):
    config = {"trackers": {"board": {"path": "$BOARD"}}}
    rig = make_rig(config)
    rig.env["BOARD"] = str(rig.board)
    rig.serve()
    del rig.env["BOARD"]
    with socket.create_server(("127.0.0.1", 0)) as taken:
        rig.configure(config | {"server": {"port": taken.getsockname()[1]}})
        refused = rig.run("restart")
    assert refused.returncode == 1 and "server_listen_failed" in refused.stderr and rig.daemon.poll() is None
    rig.configure(config | {"server": {"port": (port := free_port())}})
    assert f":{port}/" in rig.run("restart").stdout


@pytest.mark.slow
def test_runs_without_a_daemon_are_named_and_can_be_stopped_and_once_then_goes_on_with_them(make_rig):
    rig = make_rig({"hooks": {"after_run": "true"}})
    name = rig.issue(1, "once wait never", "done")
    rig.serve()
    agent = until("an agent", lambda: rig.events("waiting"))[0]["pid"]
    rig.daemon.kill()
    rig.daemon.wait()
    assert "Still running without one: run-1" in rig.run("ps").stderr
    assert json.loads(rig.run("stop").stdout) == {"stopped_runs": ["run-1"]} and not alive(agent)
    assert "BOARD-1: would start" in rig.run("--once", "--dry-run").stderr
    assert rig.run("--once").returncode == 0 and rig.is_done(name)
    assert [run["outcome"] for run in history(rig)] == ["success", "failed"]


def test_a_session_ends_in_order_however_many_sigterms_reach_it_and_its_keeper(make_rig):
    rig = make_rig({"hooks": {"after_run": "touch after_run"}})
    name = rig.issue(1, "once wait never", "wait never")
    rig.serve()
    until("an agent", lambda: rig.events("waiting"))
    session = psutil.Process(until("its Session", lambda: rig.actors().get("session:run-1")))
    keeper = session.parent()
    rig.daemon.kill()
    rig.daemon.wait()

    def burst():
        for process in (session, keeper) * 200:
            with suppress(psutil.NoSuchProcess):
                process.terminate()
        return not alive(keeper.pid)

    until("the job has ended", burst, pause=0.001)
    assert (rig.workspaces / name / "after_run").exists()
    assert (rig.state_folder / "jobs/run-1/exit").read_text() == "exited with status 0"


@pytest.mark.slow
def test_with_no_daemon_stop_kills_a_run_that_gives_no_sign_of_life_and_waits_for_a_slow_one(make_rig):
    rig = make_rig({"hooks": {"after_run": "touch stopping; sleep 20; touch after_run"}})
    stuck, slow = rig.issue(1, "wait never"), rig.issue(2, "wait never")
    rig.serve()
    until("two agents", lambda: len(rig.events("waiting")) == 2)
    session = until("its Session", lambda: rig.actors().get("session:run-1"))
    rig.daemon.kill()
    rig.daemon.wait()
    with ThreadPoolExecutor(1) as thread:
        stopping = thread.submit(rig.run, "stop", seconds=60)
        until("the hook", (rig.workspaces / stuck / "stopping").exists)
        os.kill(session, signal.SIGSTOP)
        stopped = stopping.result()
    assert json.loads(stopped.stdout) == {"stopped_runs": ["run-1", "run-2"]}
    assert stopped.stderr == "run-1 was killed because it gave no sign of life for 15 s.\n"
    assert (rig.workspaces / slow / "after_run").exists()
    assert not list(filter(alive, rig.processes()))


@pytest.mark.slow
def test_a_workflow_link_that_is_pointed_elsewhere_keeps_its_daemon_and_never_gets_two_agents(make_rig):
    rig = make_rig(FAST)
    for release in ("one.md", "two.md", "three.md"):
        (rig.root / release).write_text(rig.workflow.read_text())

    def deploy(release):
        (rig.root / "next").symlink_to(release)
        (rig.root / "next").replace(rig.workflow)

    deploy("one.md")
    rig.issue(1, "exclusive", "wait never")
    rig.serve()
    until("an agent", lambda: rig.events("waiting"))
    deploy("two.md")
    assert rig.run("restart").returncode == 0
    until("the run is adopted", lambda: "session:run-1" in rig.actors())
    assert rig.run("stop", "--keep-runs").returncode == 0
    rig.serve()
    until("the run is adopted again", lambda: "session:run-1" in rig.actors())
    deploy("three.md")
    assert "daemon_already_running" in rig.run("--no-tui", "--port", "0").stderr
    assert len(rig.events("start")) == 1


def test_a_removed_socket_folder_is_made_again(make_rig):
    rig = make_rig(FAST)
    rig.serve()
    shutil.rmtree((rig.state_folder / "bus").resolve())
    name = rig.issue(1, "insist")
    until("done", lambda: rig.is_done(name), 40)


@pytest.mark.parametrize("flags", [["--once"], ["--once", "--dry-run"]], ids=" ".join)
def test_a_single_poll_that_fails_says_why_on_the_terminal(make_rig, flags):
    rig = make_rig()
    rig.board.rmdir()
    rig.board.touch()
    result = rig.run(*flags)
    assert result.returncode == 1 and "poll_error: failed to read board directory" in result.stderr
