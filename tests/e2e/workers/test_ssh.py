"""The real daemon, with its agents on a real sshd."""

import json
import os
import signal
import socket
import time
from urllib.parse import urlsplit

import pytest

from tests.support.agents import published
from tests.support.repos import git, make_repo
from tests.support.rig import alive, free_port, merged, proc, until
from tests.support.scripted_model import ScriptedModel

pytestmark = pytest.mark.ssh


@pytest.fixture
def make_project(make_rig, sshd):
    def make(config=None, destination=sshd.destination):
        rig = make_rig(merged({"worker": {"ssh_hosts": [destination]}, "workspace": {"root": "~/work"}}, config or {}))
        rig.env["LORENZ_SSH_CONFIG"] = str(sshd.client_config)
        return rig

    return make


def finished(rig, count, seconds=60):
    def look():
        ended = [run for run in rig.runs() if run["outcome"] != "running"]
        return len(ended) >= count and ended

    return until(f"{count} run(s) end", look, seconds)


def raw_http(url, text):
    with socket.create_connection((urlsplit(url).hostname, urlsplit(url).port), 20) as caller:
        caller.sendall(text.encode())
        return caller.makefile("rb").read().decode()


def test_twelve_runs_share_a_host_and_outlive_the_daemon(make_project, sshd, tmp_path):
    (tmp_path / "review").mkdir()
    (tmp_path / "review/SKILL.md").write_text("Read it twice.")
    hooks = {name: f'echo "{name} $PWD" >> ~/hooks' for name in ("after_create", "before_run", "after_run")}
    hooks["before_run"] += "; cp .lorenz/skills/review/SKILL.md notes.txt; sleep 600 >/dev/null 2>&1 &"
    hooks["before_remove"] = 'echo "before_remove $PWD" >> ~/hooks'
    agent, mcp_port = {"max_concurrent_agents": 12, "skills": [str(tmp_path / "review")]}, free_port()
    rig = make_project({"agent": agent, "hooks": hooks, "server": {"mcp_port": mcp_port}})
    names = [rig.issue(number, "child setsid", "wait go", "insist") for number in range(1, 13)]
    rig.issue(99, status="Done")
    (sshd.home / "work/BOARD-99").mkdir(parents=True)  # No run of this project made it, so it stays.
    rig.serve()
    until("all twelve work at once", lambda: len(rig.events("waiting")) == 12, 90)

    assert {each["cwd"] for each in rig.events("start")} == {f"{sshd.home}/work/{name}/0" for name in names}
    slot = rig.http("/api/v1/issues/BOARD-1/diff")[1]["slots"][0]
    assert slot["live"] and "+Read it twice." in slot["patch"], slot

    (server,) = rig.events("session/new")[0]["params"]["mcpServers"]
    token = server["headers"][0]["value"]
    assert not [pid for pid in os.listdir("/proc") if pid.isdigit() and token[7:] in proc(int(pid), "cmdline")]
    ping = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"})
    call = f"POST /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: {token}\r\nContent-Length: {len(ping)}\r\n"
    state = "GET /api/v1/state HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"
    assert raw_http(server["url"], state).startswith("HTTP/1.1 404")
    answers = raw_http(server["url"], f"{call}\r\n{ping}{state}")
    assert answers.count("HTTP/1.1") == 1 and '"result"' in answers
    answers = raw_http(f"http://127.0.0.1:{mcp_port}", f"{call}\r\n{ping}{state}")
    assert '"result"' in answers and "HTTP/1.1 404" in answers

    services = [pid for name, pid in rig.actors().items() if not name.startswith("session:")]
    rig.daemon.kill()
    rig.daemon.wait()
    until("the daemon is gone", lambda: not any(map(alive, services)))
    rig.open_gate("go")  # Their tool calls wait in the tunnels.
    rig.serve()

    runs = finished(rig, 12, 90)
    assert {(run["outcome"], run["worker_host"]) for run in runs} == {("success", sshd.destination)}
    assert all(map(rig.is_done, names)) and len(rig.events("start")) == len(rig.events("prompt")) == 12
    until(
        "the workspaces are removed there",
        lambda: sorted(os.listdir(sshd.home / "work")) == [".lorenz", "BOARD-99"],
        60,
    )
    until("nothing is left running there", lambda: not sshd.session_processes())
    ran = [line.split()[0] for line in (sshd.home / "hooks").read_text().splitlines() if "/BOARD-7" in line]
    assert ran == ["after_create", "before_run", "after_run", "before_remove"]
    assert not list((rig.home / "work").glob("BOARD-*"))


def test_the_guardrails_and_the_operator_s_commands_reach_a_host(make_project, sshd):
    check = "test -e ok && test -e ~/fixed || ! echo 3 failed"
    rig = make_project({"workspace": {"repo": "app"}, "hooks": {"verify": check}, "approvals": {"ask": ["rm"]}})
    repo = make_repo(rig.root / "app")
    name = rig.issue(1, "permission", "sh cp README ok", "done", "done", "turn", "wait fixed", "done")
    other = rig.issue(2, "child setsid", "wait never")
    rig.serve()
    until("a request waits", lambda: rig.logged("approval_waiting"), 90)
    assert rig.run("say", name, "Mind the gap").returncode == 0
    assert "Approved" in rig.run("approve", name).stdout
    until("both agents wait", lambda: rig.events("waiting", name) and rig.events("waiting", other), 90)
    assert "3 failed" in json.dumps(rig.events("tool") + rig.events("prompt", name)) and not rig.is_done(name)
    assert json.dumps(rig.events("tool") + rig.events("prompt", name)).count("Mind the gap") == 1

    assert rig.run("cancel", other).returncode == 0
    assert finished(rig, 1)[0]["outcome"] == "canceled" and not alive(rig.events("child")[0]["child"])
    (sshd.home / "fixed").touch()
    rig.open_gate("fixed")
    until("the work is kept", lambda: rig.logged("work_kept"), 90)
    assert git(repo, "show", f"lorenz/{name}:ok") == "README"
    until("diff says where", lambda: f"in {repo}." in rig.run("diff", name).stderr)
    assert "+README" in rig.run("diff", name).stdout
    until("it is removed", lambda: rig.logged("workspace_removed"))
    assert rig.run("restore", name).stdout == f"{sshd.destination}:{sshd.home}/work/{name}\n"
    assert (sshd.home / "work" / name).is_dir()


def test_a_connection_that_is_lost_in_after_run_or_before_remove_is_no_failure_of_theirs(make_project, sshd):
    def hook(name):
        return f"test -e ~/{name}.cut || {{ touch ~/{name}.cut; sleep 600; }}; echo {name} >> ~/ran"

    rig = make_project({"hooks": {name: hook(name) for name in ("after_run", "before_remove")}})
    name = rig.issue(1, "done")
    rig.serve()
    for hook_name in ("after_run", "before_remove"):
        until(f"{hook_name} runs", (sshd.home / f"{hook_name}.cut").exists, 60)
        sshd.kill_connections()
    until("the workspace is removed", lambda: rig.logged("workspace_removed"), 60)
    assert (sshd.home / "ran").read_text().split() == ["after_run", "before_remove"]
    assert not [line for line in rig.logged("hook_execution") if "hook failed" in line] and rig.is_done(name)


def test_a_run_resumes_after_a_killed_connection_and_a_silent_one(make_project, sshd, relay):
    rig = make_project({"worker": {"ssh_timeout_ms": 8000}}, relay.destination)
    name = rig.issue(1, "exclusive", "child setsid", "wait go", "done")
    rig.serve()
    for count, cut in enumerate((sshd.kill_connections, relay.silence), 1):
        until("the agent works", lambda count=count: len(rig.events("waiting")) == count, 60)
        cut()
    until("the agent works again", lambda: len(rig.events("waiting")) == 3, 60)
    assert [alive(each["child"]) for each in rig.events("child")] == [False, False, True]
    rig.open_gate("go")

    assert [run["outcome"] for run in finished(rig, 1)] == ["success"] and rig.is_done(name)
    assert [each["session"] for each in rig.events("session/load")] == [rig.events("session/new")[0]["session"]] * 2
    assert not rig.events("doubled")
    assert "ssh_connection_lost" in rig.trace(name) and "the connection went silent" in rig.trace(name)


def test_a_session_killed_in_a_partition_keeps_its_slot_until_its_agent_has_ended(make_project, relay):
    config = {"worker": {"ssh_timeout_ms": 8000}, "agent": {"max_retry_backoff_ms": 100}}
    rig = make_project(config, relay.destination)
    name = rig.issue(1, "exclusive", "once wait never", "done")
    rig.serve()
    until("the agent works", lambda: rig.events("waiting"), 60)
    relay.silence()
    os.kill(rig.actors()["session:run-1"], signal.SIGKILL)
    killed_at = time.time()

    until("the next run finishes the work", lambda: rig.is_done(name), 90)
    assert not rig.events("doubled") and rig.events("start")[1]["t"] > killed_at + 8
    assert rig.events("session/load")[0]["session"] == rig.events("session/new")[0]["session"]
    assert "SIGKILL" in next(run for run in rig.runs() if run["id"] == "run-1")["failure_reason"]


@pytest.mark.agents
def test_a_published_agent_takes_a_card_to_done_across_a_killed_connection(make_project, sshd, stack):
    family = "claude"
    done = {"tool": "local_update_status", "arguments": {"issueId": "BOARD-1", "status": "Done"}}
    steps = [{"shell": "echo before-the-cut"}, published.gate("a"), {"shell": "echo $HOME > ~/result"}, done]
    model = stack.enter_context(ScriptedModel({"Write the result": [*steps, {"text": "Finished."}]}))
    sshd.set_environment(published.environment(family, sshd.home, model.url))
    rig = make_project({"agent": {"kind": family}, "agents": {family: {"bridge_command": published.command(family)}}})
    name, workspace = rig.issue(1, title="Write the result"), sshd.home / "work/BOARD-1/0"
    stack.callback(lambda: print(rig.trace(name)[-6000:]))
    rig.serve()
    until("the agent's command waits", (workspace / "a.waiting").exists, 90)
    sshd.kill_connections()
    until("the conversation is resumed", lambda: "session resumed" in rig.trace(name), 60)
    (workspace / "a.open").touch()

    assert [run["outcome"] for run in finished(rig, 1, 90)] == ["success"] and rig.is_done(name)
    assert (sshd.home / "result").read_text() == f"{sshd.home}\n"
    assert "before-the-cut" in json.dumps([request for request in model.requests if request.get("tools")][-1])
    until("nothing is left running there", lambda: not sshd.session_processes())


def test_doctor_checks_each_host(make_project, sshd):
    def report(rig):
        checks = json.loads(rig.run("doctor", "--live", "--json", str(rig.workflow)).stdout)["checks"]
        return [(check["status"], check["message"]) for check in checks if check["id"].startswith("live_host_")]

    dead = f"127.0.0.1:{free_port()}"
    login, root, bridge, other = report(make_project({"worker": {"ssh_hosts": [sshd.destination, dead]}}))
    assert (login[0], bridge[0], root) == ("ok", "ok", ("ok", f"{sshd.home}/work can be created."))
    assert other[0] == "error" and other[1].startswith(f"ssh_unreachable: {dead}")
    assert not (sshd.home / "work").exists()

    (sshd.home / "work").touch()
    _, root, bridge = report(make_project({"agents": {"probe": {"bridge_command": "no-such-bridge"}}}))
    assert root[0] == "error" and "is not a writable directory" in root[1]
    assert bridge[0] == "error" and "Install `no-such-bridge`" in bridge[1]
