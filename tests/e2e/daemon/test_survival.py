"""Real processes, killed and frozen."""

import json
import os
import signal
import time

import psutil
import pytest

from tests.support.rig import alive, until

FAST = {"polling": {"interval_ms": 200}, "agent": {"max_retry_backoff_ms": 300}}


def start_one(rig, *script):
    name = rig.issue(1, *script)
    rig.serve()
    return name, until("an agent", lambda: rig.events("waiting"))[0]["pid"]


def kill_daemon(rig):
    services = [pid for name, pid in rig.actors().items() if not name.startswith("session:")]
    rig.daemon.kill()
    rig.daemon.wait()
    until("the services have exited", lambda: not any(map(alive, services)))


def finished(rig):
    return [run for run in reversed(rig.runs()) if run["outcome"] != "running"]


@pytest.mark.slow
def test_a_tool_call_waits_out_a_frozen_service_which_is_replaced(make_rig):
    rig = make_rig(FAST)
    name, agent = start_one(rig, "wait go", "done")
    frozen = {service: rig.actors()[service] for service in ("tracker", "coordinator", "dispatcher", "pool", "web")}
    for pid in frozen.values():
        os.kill(pid, signal.SIGSTOP)
    rig.open_gate("go")
    call = until("the answer", lambda: rig.events("tool"), 60)[0]
    assert not call["reply"]["result"]["isError"] and rig.is_done(name), call
    assert [start["pid"] for start in rig.events("start")] == [agent]
    assert not any(map(alive, frozen.values()))
    assert len([line for line in rig.logged("service_crashed") if "unanswered for 15 s" in line]) == 5


@pytest.mark.slow
def test_a_frozen_session_is_killed_with_its_tree_and_the_retry_loads_the_conversation(make_rig):
    rig = make_rig(FAST)
    name, agent = start_one(rig, "exclusive", "once child setsid", "wait go", "done")
    os.kill(until("its Session", lambda: rig.actors().get("session:run-1")), signal.SIGSTOP)
    until("a second agent", lambda: len(rig.events("waiting")) == 2, 60)
    assert not alive(agent) and not alive(rig.events("child")[0]["child"]) and not rig.events("doubled")
    assert "no sign of life" in finished(rig)[0]["failure_reason"]
    assert rig.events("session/load")[0]["session"] == rig.events("session/new")[0]["session"]
    rig.open_gate("go")
    until("done", lambda: rig.is_done(name))


@pytest.mark.slow
def test_a_machine_that_was_suspended_blames_nobody(make_rig):
    rig = make_rig(FAST | {"agent": {"orphan_grace_ms": 8000}, "agents": {"stall_timeout_ms": 12_000}})
    name, agent = start_one(rig, "wait go", "done")
    everything = rig.processes()
    for pid in everything:
        os.kill(pid, signal.SIGSTOP)
    time.sleep(19)  # Longer than every limit on silence.
    for pid in everything:
        os.kill(pid, signal.SIGCONT)
    polled = rig.state()["poll"]
    until("a poll", lambda: rig.state()["poll"] != polled)
    time.sleep(3)  # Each watcher has then had a turn to be wrong.
    rig.open_gate("go")
    until("done", lambda: rig.is_done(name))
    assert ([start["pid"] for start in rig.events("start")], rig.logged("service_crashed")) == ([agent], [])


@pytest.mark.parametrize("victims", [("session",), ("keeper",), ("keeper", "session")])
def test_a_killed_session_or_keeper_takes_its_whole_tree_along(make_rig, victims):
    rig = make_rig(FAST | {"hooks": {"after_run": "echo ran >> after_run.txt"}})
    name, agent = start_one(rig, "exclusive", "once child setsid", "usage 70 7", "work", "turn", "wait never")
    session = psutil.Process(until("its Session", lambda: rig.actors().get("session:run-1")))
    until("the turn's usage", lambda: rig.state()["usage_totals"]["total_tokens"] == 77)
    chain = {"session": session, "keeper": session.parent()}
    for victim in victims:
        chain[victim].kill()
    until("a second agent", lambda: len(rig.events("waiting")) == 2)
    assert not any(map(alive, (agent, rig.events("child")[0]["child"], session.pid))) and not rig.events("doubled")
    (run,) = finished(rig)
    assert (run["outcome"], run["tokens"]["total_tokens"], run["usage_partial"]) == ("failed", 77, True)
    assert (rig.workspaces / name / "after_run.txt").read_text() == "ran\n"
    assert len(rig.events("session/load")) == 1


@pytest.mark.slow
def test_a_run_that_ends_while_no_daemon_runs_is_recorded_once_with_its_usage(make_rig):
    rig = make_rig(FAST | {"agent": {"max_turns": 1}})
    start_one(rig, "wait down", "usage 900 100")
    kill_daemon(rig)
    rig.open_gate("down")
    until("nothing is left", lambda: not rig.processes(), 30)
    rig.set_status("BOARD-1", "Review")
    for _ in range(2):
        rig.serve()
        runs = until("the run", lambda: finished(rig))
        assert [(run["outcome"], run["tokens"]["total_tokens"]) for run in runs] == [("success", 1000)]
        assert rig.state()["usage_totals"]["total_tokens"] == 1000
        kill_daemon(rig)


@pytest.mark.slow
def test_an_orphan_starts_no_turn_and_past_the_grace_ends_all_that_it_started(make_rig):
    rig = make_rig({"agent": {"orphan_grace_ms": 4000}})
    start_one(rig, "child setsid", "wait down", "work", "turn", "wait never")
    kill_daemon(rig)
    rig.open_gate("down")
    until("nothing is left", lambda: not rig.processes(), 30)
    assert len(rig.events("prompt")) == 1
    rig.serve()
    assert "orphan_grace_ms" in until("the run", lambda: finished(rig))[0]["failure_reason"]
    until("the conversation goes on", lambda: rig.events("session/load"))


def test_after_a_reboot_the_issue_goes_on_in_its_workspace(make_rig):
    rig = make_rig(FAST | {"hooks": {"after_create": "echo made >> setup.txt"}})
    name, _ = start_one(rig, "wait go", "done", "wait never")
    (rig.workspaces / name / "edit.txt").write_text("uncommitted")
    everything = rig.processes()
    for how in (signal.SIGSTOP, signal.SIGKILL):
        for pid in everything:
            os.kill(pid, how)
    rig.daemon.wait()
    rig.serve()
    until("a second agent", lambda: len(rig.events("waiting")) == 2)
    assert "the machine restarted" in finished(rig)[0]["failure_reason"]
    assert (rig.workspaces / name / "edit.txt").read_text() == "uncommitted"
    assert (rig.workspaces / name / "setup.txt").read_text() == "made\n"


def test_a_new_daemon_ends_the_old_ones_frozen_services_and_keeps_a_port_that_was_picked(make_rig):
    rig = make_rig(FAST)
    name = rig.issue(1, "wait go", "done")
    # In a group of its own, the kernel would wake the frozen services when their supervisor dies.
    rig.start("--port", "0", start_new_session=False)
    until("an agent", lambda: rig.events("waiting"))
    old = {actor["name"]: actor["pid"] for actor in json.loads(rig.run("ps", "--json").stdout)["actors"]}
    for service in ("coordinator", "web"):
        os.kill(old[service], signal.SIGSTOP)
    rig.daemon.kill()
    rig.daemon.wait()
    rig.start("--port", "0")
    until("the old holders are gone", lambda: not alive(old["coordinator"]) and not alive(old["web"]))
    until("the new daemon", lambda: rig.run("status", "--json").returncode == 0)
    rig.open_gate("go")
    until("done", lambda: rig.is_done(name))
    assert len(rig.events("start")) == 1


def test_a_replaced_coordinator_keeps_the_last_good_workflow_while_the_file_is_broken(make_rig):
    rig = make_rig(FAST)
    rig.serve()
    rig.configure(FAST, "SECOND {{ issue.description }}")
    until("the reload", lambda: rig.logged("workflow_reloaded"))
    rig.save(rig.workflow, "---\ntracker: [unclosed\n---\n")
    rig.replace_service("coordinator")
    until("the error", lambda: rig.state().get("last_reload_error"))
    rig.issue(1, "wait never")
    assert until("a prompt", lambda: rig.events("prompt"))[0]["text"].startswith("SECOND")


def test_a_crash_loop_backs_off_and_shows_its_traceback(make_rig):
    rig = make_rig(FAST)
    name, agent = start_one(rig, "wait go", "done")
    ledger, aside = rig.state_folder / "ledger.db", rig.state_folder / "aside"
    ledger.rename(aside)
    ledger.mkdir()
    os.kill(rig.actors()["coordinator"], signal.SIGKILL)
    status, health = until("the problem", lambda: "Traceback" in json.dumps(reply := rig.http("/health")) and reply, 60)
    assert status == 503 and "unable to open database file" in json.dumps(health)
    assert "Traceback" in rig.logged("service_crash_loop")[0]
    listed = lambda: {actor["name"]: actor for actor in rig.http("/api/v1/actors")[1]["actors"]}  # noqa: E731
    until("it is down between tries", lambda: listed()["coordinator"]["pid"] is None)
    ledger.rmdir()
    aside.rename(ledger)
    rig.open_gate("go")
    until("done", lambda: rig.is_done(name), 60)
    assert [start["pid"] for start in rig.events("start")] == [agent]
