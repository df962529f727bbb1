import http.server
import json
import re
import subprocess
import threading

from tests.support.rig import alive, until
from tests.support.stage import control_token


def test_an_operator_looks_after_a_daemon_whose_file_is_broken(quick_rig):
    rig = quick_rig()
    finished = rig.issue(1, "usage 100 20", "done")
    rig.issue(2, "wait go", "done")
    rig.serve()
    until("one run ended, one waits", lambda: rig.events("waiting") and "success" in str(rig.runs()))
    agent = rig.events("waiting")[0]["pid"]
    rig.save(rig.workflow, "---\n[\n---\n")

    before = json.loads(rig.run("status").stdout)
    assert before["pid"] == rig.daemon.pid
    assert json.loads(rig.run("refresh", "--port", str(rig.port)).stdout)["queued"]
    assert re.search(r"^coordinator +\d+ +up +0 ", rig.run("ps").stdout, re.M)
    assert "total=2 running=1 success=1" in rig.run("runs", "--control-token", control_token(rig)).stdout
    refused = rig.run("stop", "--control-token", "wrong")
    assert (refused.returncode, refused.stdout) == (
        1,
        "Missing or invalid daemon control token. `lorenz token` prints it.\n",
    )
    refused = rig.run("restart")
    assert refused.returncode == 1
    assert "workflow_parse_error" in refused.stderr

    rig.configure({})
    after = json.loads(rig.run("restart", "--json").stdout)
    assert after["owner_id"] != before["owner_id"]
    assert after["pid"] == before["pid"]
    assert alive(agent)

    assert json.loads(rig.run("stop").stdout)["stopping"]
    assert rig.daemon.poll() == 0
    assert not alive(agent)

    history = rig.run("runs", "--issue", finished).stdout
    run = re.search(rf"^(run-\d+) +{finished} +probe +success +0 +1 +120 ", history, re.M)[1]
    assert f"issue={finished} agent=probe outcome=success attempt=0" in rig.run("runs", "--id", run).stdout
    assert re.search(r"^probe +2 +2 +100 +20 +120 +60 +n/a$", rig.run("runs", "--cost").stdout, re.M)
    assert rig.run("runs", "--retries").stdout.startswith("Retry Summary\nISSUE  ATTEMPTS")
    assert rig.run("runs", "--id", "run-99").stderr == "Run not found\n"


def test_stop_ends_the_runs_that_a_killed_daemon_left(quick_rig):
    rig = quick_rig()
    rig.issue(1, "wait never")
    rig.serve()
    agent = until("the agent works", lambda: rig.events("waiting"), 60)[0]["pid"]
    rig.daemon.kill()
    rig.daemon.wait()

    until("the lock is free", lambda: "Still running without one: run-1" in rig.run("status").stdout, 60)
    assert rig.run("stop", "--drain").returncode == 1 and alive(agent)
    assert json.loads(rig.run("stop").stdout) == {"stopped_runs": ["run-1"]}
    until("the agent is gone", lambda: not alive(agent))


def test_a_drain_over_the_control_socket_waits_for_the_run(quick_rig):
    rig = quick_rig()
    name = rig.issue(1, "wait go", "done")
    rig.start("--no-dashboard")
    until("the agent works", lambda: rig.events("waiting"), 40)
    assert json.loads(rig.run("status").stdout)["endpoint"]["kind"] == "socket"
    command = [rig.lorenz, "stop", "--drain"]
    with subprocess.Popen(command, cwd=rig.root, env=rig.env, stderr=subprocess.PIPE, text=True) as stop:
        notice = stop.stderr.readline()
        rig.open_gate("go")
    assert "Waiting for its runs to end" in notice
    assert (stop.returncode, rig.daemon.poll()) == (0, 0)
    assert rig.is_done(name)


def test_the_token_is_not_sent_to_another_address(quick_rig):
    heard = []

    class Stranger(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            heard.append(self.headers["Authorization"])
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_error(404)

    rig = quick_rig()
    rig.serve()
    with http.server.HTTPServer(("127.0.0.1", 0), Stranger) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        ran = rig.run("stop", "--port", str(server.server_port))
    assert heard == [None]
    assert ran.returncode == 1
    assert "HTTP 404 and no Lorenz reply" in ran.stdout
