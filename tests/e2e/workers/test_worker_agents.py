"""A real daemon and real worker agents, on loopback."""

import json
import os
import shutil
import signal
import sys

import pytest

from tests.support.agents import published
from tests.support.fleet import WorkerAgent, agent_config, listed, streamed
from tests.support.rig import alive, free_port, until
from tests.support.scripted_model import ScriptedModel


@pytest.fixture
def fleet(make_rig):
    rigs = []

    def make(extra=None):
        rigs.append(make_rig(agent_config(f"127.0.0.1:{free_port()}", extra)))
        return rigs[-1]

    yield make
    for log in (log for rig in rigs for log in rig.root.glob("*.out")):
        print(log.name, log.read_text())


def test_a_worker_takes_issues_to_done_and_obeys_the_operator(fleet, tmp_path):
    script = tmp_path / "review" / "bin" / "check"
    script.parent.mkdir(parents=True)
    script.write_text("#!/bin/sh\n")
    script.chmod(0o755)
    (tmp_path / "review" / "SKILL.md").write_text("Look twice.")
    hooks = {"after_create": "echo hello > greeting.txt; env > ~/hook-env", "before_remove": "pwd >> ~/removed"}
    rig = fleet({"hooks": hooks, "agent": {"skills": [str(tmp_path / "review")]}})
    worker = WorkerAgent(rig, "near")
    (worker.home / ".bash_profile").write_text(f"export LORENZ_JOIN_TOKEN={worker.token}\n")
    worker.start("--slots", "2")
    first = rig.issue(1, "stream 50", "wait go", "turn", "done")
    second = rig.issue(2, "wait never")
    rig.serve()
    until("both agents work", lambda: len(rig.events("waiting")) == 2, 60)

    workspace = next(line["cwd"] for line in rig.events("prompt", first))
    assert workspace.startswith(f"{worker.home}/workspaces/{first}")
    assert os.access(f"{workspace}/.lorenz/skills/review/bin/check", os.X_OK)
    assert worker.token not in rig.journal.read_text() + (worker.home / "hook-env").read_text()
    assert (listed(rig)["near"]["online"], listed(rig)["near"]["slots"]) == (True, 2)
    assert not [name for name in rig.actors() if name.startswith("session")], "a remote pid is shown as a local one"
    (slot,) = json.loads(rig.run("diff", first, "--json").stdout)["slots"]
    assert slot["live"] and "+hello" in slot["patch"]

    assert rig.run("cancel", second).returncode == 0
    (canceled,) = until("the agent is told to stop", lambda: rig.events("cancel", second))
    until("it is gone", lambda: not alive(canceled["pid"]))

    assert rig.run("say", first, "Mind the gap").returncode == 0
    rig.open_gate("go")
    until("the issue is done", lambda: rig.is_done(first))
    assert "Mind the gap" in rig.events("prompt", first)[1]["text"]
    until(
        "its workspace is removed there", lambda: (worker.home / "removed").exists() and not os.path.exists(workspace)
    )
    until("the worker keeps nothing", lambda: not worker.spools())
    assert streamed(rig, first) == list(range(50))
    assert "+hello" in rig.run("diff", first).stdout
    assert {run["issue_identifier"]: run["outcome"] for run in rig.runs()} == {first: "success", second: "canceled"}


@pytest.mark.slow
def test_a_turn_outlives_restarts_of_either_side(fleet):
    rig = fleet()
    worker = WorkerAgent(rig, "near").start("--keep-runs")
    issue = rig.issue(1, "exclusive", "stream 1200 0.01", "wait go", "stream 3000", "done")
    rig.serve()

    def more_arrives():
        before = len(rig.trace(issue))
        until("the trace grows", lambda: len(rig.trace(issue)) > before or rig.events("waiting"), 40)

    until("the turn streams", lambda: streamed(rig, issue), 60)
    os.kill(rig.actors()["dispatcher"], signal.SIGKILL)
    more_arrives()
    for how in (signal.SIGKILL, signal.SIGTERM):
        joined = worker.log.read_text().count("Joined")
        worker.process.send_signal(how)
        worker.process.wait(30)
        worker.start("--keep-runs")
        until("it joins again", lambda joined=joined: worker.log.read_text().count("Joined") > joined, 40)
        more_arrives()
    rig.daemon.kill()
    rig.daemon.wait()
    rig.open_gate("go")
    until("the agent goes on, and calls its tool", lambda: len(rig.events("streamed")) == 2, 60)
    rig.serve()

    until("the run has ended", lambda: [run for run in rig.runs() if run["outcome"] == "success"], 40)
    assert rig.is_done(issue) and len(rig.runs()) == 1
    assert len(rig.events("start")) == 1
    assert streamed(rig, issue) == [*range(1200), *range(3000)]


@pytest.mark.slow
def test_runs_move_when_a_worker_is_drained_and_stopped_and_end_when_it_is_revoked(fleet):
    rig = fleet()
    one, two = WorkerAgent(rig, "one").start(), WorkerAgent(rig, "two")
    assert rig.run("workers", "drain", "two").returncode == 0
    two.start()
    rig.serve()
    two.says("Joined")
    issue = rig.issue(1, "exclusive", "wait never")
    until("an agent works", lambda: rig.events("waiting", issue), 60)
    assert rig.events("start")[0]["cwd"].startswith(str(one.home))

    assert rig.run("workers", "drain", "two", "--undo").returncode == 0
    one.process.terminate()
    assert one.process.wait(30) == 0
    until("another works", lambda: len(rig.events("waiting", issue)) == 2, 40)
    moved = rig.events("start")[1]
    assert moved["cwd"].startswith(str(two.home)) and not rig.events("doubled")
    assert listed(rig)["one"]["detail"] == "it was stopped"

    assert rig.run("workers", "revoke", "two").returncode == 0
    assert two.process.wait(30) == 1
    assert not alive(moved["pid"])
    assert two.start().process.wait(30) == 1
    two.says("the daemon does not know this token")
    # Nothing that a revoked worker says counts, so its run is held for the grace, and a stop does not wait for that.
    assert len(rig.state()["running"]) == 1
    assert rig.run("stop").returncode == 0
    assert rig.daemon.wait(30) == 0
    assert "Not waiting for run-2" in rig.log.read_text()


@pytest.mark.slow
def test_with_its_worker_killed_for_good_a_run_stops_itself_before_it_moves(fleet):
    def why():
        return json.loads(rig.run("why", issue, "--json").stdout)

    rig = fleet({"agent": {"orphan_grace_ms": 8000}})
    one, two = WorkerAgent(rig, "one"), WorkerAgent(rig, "two")
    issue = rig.issue(1, "exclusive", "once stream 1 600", "done")  # It sleeps through a cancel.
    rig.serve()
    until("the absence is the reason", lambda: why()["reason"] == "worker_unreachable", 60)
    assert "one is offline: it has never joined" in json.dumps(why())
    assert [(each["id"], each["state"]) for each in rig.state()["workers"]] == [("one", "offline"), ("two", "offline")]

    one.start()
    until("the turn streams", lambda: streamed(rig, issue), 60)
    one.process.kill()
    two.start()
    until("the other worker finishes it", lambda: rig.is_done(issue), 120)
    assert len(rig.events("start")) == 2 and not rig.events("doubled")


@pytest.mark.slow
@pytest.mark.linux
def test_a_worker_that_cannot_join_is_told_why(fleet, monkeypatch):
    monkeypatch.setenv("LORENZ_START_METHOD", "fork")  # So that the Uplink has the version that is patched in below.
    rig = fleet()
    from_the_future = "import lorenz.model.uplink as link, lorenz.cli.main as cli; link.PROTOCOL = b'99'; cli.main()"
    newer = WorkerAgent(rig, "newer", command=(sys.executable, "-P", "-c", from_the_future)).start()
    first = WorkerAgent(rig, "first").start()
    rig.serve()

    assert newer.process.wait(40) == 1
    newer.says("(link protocol 2), which cannot work with")
    until("the list says why", lambda: "(link protocol 99), which cannot work with" in listed(rig)["newer"]["detail"])
    until("the event log has it", lambda: "link protocol 99" in rig.event_log())

    first.says("Joined")
    twin = WorkerAgent(rig, "twin", token=first.token)  # Made from an image of the first, state folder and all.
    shutil.copytree(first.home / ".lorenz/state", twin.home / ".lorenz/state", ignore=shutil.ignore_patterns("bus"))
    twin.start().says("another machine is there with the same token")
    until("the first is still there", lambda: listed(rig)["first"]["online"])


@pytest.mark.agents
def test_a_published_agent_on_a_worker_calls_its_tools_through_the_link(fleet):
    done = {"tool": "local_update_status", "arguments": {"issueId": "BOARD-1", "status": "Done"}}
    rig = fleet({"agent": {"kind": "claude"}, "agents": {"claude": {"bridge_command": published.command("claude")}}})
    worker, name = WorkerAgent(rig, "near"), rig.issue(1, title="Write the result")
    with ScriptedModel({"Write the result": [{"shell": "echo $HOME > ~/result"}, done, {"text": "Done."}]}) as model:
        worker.start(env=published.environment("claude", worker.home, model.url))
        rig.serve()
        until("the run has ended", lambda: [run for run in rig.runs() if run["outcome"] != "running"], 120)
    assert [run["outcome"] for run in rig.runs()] == ["success"] and rig.is_done(name)
    assert (worker.home / "result").read_text() == f"{worker.home}\n"


def test_a_worker_masks_its_own_credentials_and_the_daemon_masks_those_that_it_keeps_to_itself(fleet):
    own, configured, daemons = "Qx7Zr2Lm9Vb4", "Nc8Kd1Fg5Hj3", "Wy6Ts0Pu2Ae7"
    quoted = " ".join(f"{secret[:6]}''{secret[6:]}" for secret in (configured, daemons))  # Whole only once printed.
    rig = fleet({"agents": {"gemini": {"provider_config": {"headers": {"X-Api-Key": configured}}}}})
    WorkerAgent(rig, "near").start(env={"MODEL_API_KEY": own})
    rig.env["OTHER_API_KEY"] = daemons
    name = rig.issue(1, f"sh echo $MODEL_API_KEY {quoted} printed", "done")
    rig.serve()
    until("its trace is here", lambda: "turn_completed" in rig.trace(name), 60)

    assert "[REDACTED] [REDACTED] [REDACTED]** printed" in rig.trace(name)
    stored = b"".join(path.read_bytes() for path in rig.state_folder.glob("ledger.db*")) + rig.trace(name).encode()
    assert not [secret for secret in (own, configured, daemons) if secret.encode() in stored]
