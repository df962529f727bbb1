"""Commands, files and the tunnel on a real sshd, and what is left of them when the connection fails."""

import hashlib
import http.server
import os
import shutil
import socket
import threading
from contextlib import closing
from urllib.parse import urlsplit

import psutil
import pytest

from lorenz.hosts.hooks import HookError, HookRunner
from lorenz.hosts.host import UnreachableError
from lorenz.model.settings import Hooks
from tests.support import samples
from tests.support.rig import alive, free_port, proc, until

pytestmark = pytest.mark.ssh

# A plain child, one that leaves its session and its parent, an orphan with no environment, and one deaf to SIGTERM.
FAMILY = (
    "sleep 600 & echo $!; (setsid sleep 600 & echo $!); (env -i sleep 600 & echo $!); "
    "(trap '' TERM; exec sleep 600) & echo $!"
)


def start_family(host, then="wait"):
    process = host.spawn(f"{FAMILY}; {then}", "/")
    pids = [int(process.stdout.readline()) for _ in range(4)]
    until("they have settled", lambda: all(proc(pid, "comm") == "sleep\n" for pid in pids))
    return process, pids


def test_a_command_gets_its_folder_input_and_environment_and_no_argv_has_them(sshd, host):
    folder = sshd.home / "it's a $folder"
    folder.mkdir()
    sshd.set_environment({"TRACKER_KEY": "from the profile", "EDITOR": "ed"})
    for file in (".bashrc", ".bash_profile"):
        with (sshd.home / file).open("a") as profile:
            profile.write("printf Welcome\n")
    token = f"token-{os.urandom(8).hex()}"
    command = f'printf "%s|" "$PWD" "$TOKEN" "${{TRACKER_KEY-}}" $EDITOR; cat; echo oops >&2; exit 3 # {token}'
    process = host.spawn(command + " " * 200_000, str(folder), env={"TOKEN": f"{token}\n'é"}, withhold=["TRACKER_KEY"])

    assert process.wait(0.1) is None
    assert not [pid for pid in psutil.pids() if token in proc(pid, "cmdline")]
    process.stdin.write(b"\0input")
    process.stdin.close()
    assert process.stdout.read().decode() == f"{folder}|{token}\n'é||ed|\0input"
    assert (process.stderr.read(), process.wait(10)) == (b"oops\n", 3)
    assert host.spawn("kill -KILL $$", "/").wait(10) == 137
    with pytest.raises(OSError, match="nowhere: No such file"):
        host.spawn("true", "/nowhere")


def test_files(sshd, host):
    content, path = os.urandom(5 << 20) + b"\0", f"{sshd.home}/-a 'b'\né*"
    host.write(path, content, 0o750)
    assert hashlib.sha256(host.read(path)).digest() == hashlib.sha256(content).digest()
    assert os.stat(path).st_mode & 0o777 == 0o750
    assert host.list_folder(str(sshd.home)) == {".bash_profile": "file", os.path.basename(path): "file"}
    with pytest.raises(OSError, match="No such file"):
        host.write(f"{sshd.home}/no/folder", content)
    with pytest.raises(FileNotFoundError):
        host.read(f"{sshd.home}/missing")
    (sshd.home / "link").symlink_to(sshd.root)
    assert host.real_path(f"{sshd.home}/link/not/yet") == f"{sshd.root}/not/yet"


def test_paths_expand_as_the_host_has_them(sshd, host, monkeypatch):
    sshd.set_environment({"ROOT": "/there", "TILDE": "~/deep"})
    monkeypatch.setenv("ROOT", "/here")
    monkeypatch.setenv("ONLY_HERE", "/here")
    home = sshd.home
    expected = {"~": f"{home}", "~/w": f"{home}/w", "./w": f"{home}/w", "/a/$ROOT": "/a/$ROOT"}
    expected |= {"$ROOT/A-1": "/there/A-1", "${TILDE}/w": f"{home}/deep/w", "$ONLY_HERE": "/here"}
    assert {path: host.expand(path) for path in expected} == expected
    with pytest.raises(OSError, match=r"\$NOWHERE is not set on the worker"):
        host.expand("$NOWHERE/A-1")


def test_ending_a_command_ends_its_tree_alone_and_closing_ends_the_rest(sshd, connect, tmp_path):
    host = connect(sshd.destination, job=tmp_path)
    neighbour = connect(sshd.destination).spawn("sleep 600", "/")
    hook, background = start_family(host, "exit")
    process, family = start_family(host)
    assert hook.wait(10) == 0

    process.end(0)
    assert not any(map(alive, family)) and all(map(alive, background))
    assert (tmp_path / "remote").exists()
    host.close()
    assert not any(map(alive, background)) and alive(neighbour.pid)
    assert not (tmp_path / "remote").exists()


def test_background_processes_do_not_use_up_the_connection_s_sessions(host):
    hooks = []
    for _ in range(12):
        hooks.append(host.spawn("sleep 600 &", "/"))
        assert hooks[-1].wait(10) == 0
    assert host.outage is None


def test_after_a_killed_connection_the_tree_ends_itself(sshd, host):
    process, family = start_family(host)
    sshd.kill_connections()
    assert process.wait(10) == 255 and host.outage.startswith("ssh_connection_lost: ")
    until("nothing is left", lambda: not any(map(alive, family)) and not sshd.session_processes())
    assert host.kind("/") == "folder" and host.outage is None


def test_in_a_partition_the_tree_ends_itself_within_the_time_in_the_job_s_note(relay, connect, tmp_path):
    host = connect(relay.destination, seconds=5, job=tmp_path)
    process, family = start_family(host)
    assert process.wait(7) is None and all(map(alive, family))  # Heartbeats keep it alive past the limit.
    relay.partitioned = True
    relay.silence()

    until("the tree ends itself", lambda: not any(map(alive, family)), float((tmp_path / "remote").read_text()))
    assert process.wait(10) == 255 and "went silent" in host.outage
    with pytest.raises(UnreachableError, match=r"^ssh_timeout: "):
        host.kind("/")


def test_a_reconnection_first_ends_the_old_tree(sshd, relay, connect):
    host = connect(relay.destination, seconds=600)
    process, family = start_family(host)
    relay.hang_up_on_callers()  # The host hears nothing of it, so its guard would wait ten minutes.
    assert process.wait(10) == 255 and all(map(alive, family))

    host.spawn("true", "/")
    assert not any(map(alive, family))
    host.close()
    until("the old guard has gone too", lambda: not sshd.session_processes())


def test_a_run_that_is_stopped_during_an_outage_leaves_its_note(relay, connect, tmp_path):
    stopped = threading.Event()
    host = connect(relay.destination, seconds=600, job=tmp_path, stop_waiting=stopped)
    _, family = start_family(host)
    relay.refuse_callers()
    relay.hang_up_on_callers()
    stopped.set()
    host.close()
    assert all(map(alive, family)) and float((tmp_path / "remote").read_text()) > 600


class Echo(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.calls.append((self.path, self.headers["Authorization"]))
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def test_the_tunnel_carries_only_mcp_and_waits_for_a_daemon_that_is_away(host, stack):
    port, body = free_port(), os.urandom(3 << 20)
    remote = urlsplit(host.reach(f"http://127.0.0.1:{port}/mcp"))

    def post(path, body=b""):
        caller = stack.enter_context(socket.create_connection((remote.hostname, remote.port), 20))
        head = f"POST {path} HTTP/1.1\r\nAuthorization: Bearer t\r\nContent-Length: {len(body)}\r\n\r\n"
        caller.sendall(head.encode() + body)
        return caller.makefile("rb")

    early = post("/mcp", b"early")
    assert post("/api/v1/state").read().startswith(b"HTTP/1.1 404")
    daemon = stack.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", port), Echo))
    daemon.calls = []
    threading.Thread(target=daemon.serve_forever, args=(0.05,), daemon=True).start()
    stack.callback(daemon.shutdown)

    assert early.read().endswith(b"early") and post("/mcp", body).read().endswith(body)
    assert post("/mcp/../api/v1/state").read().startswith(b"HTTP/1.1 404")
    assert daemon.calls == [("/mcp", "Bearer t")] * 2


def test_a_host_that_forbids_forwarding_is_told_how_to_allow_it(make_sshd, connect):
    host = connect(make_sshd("AllowTcpForwarding no").destination)
    with pytest.raises(OSError, match=r"^remote_mcp_tunnel_setup_failed: .*AllowTcpForwarding yes"):
        host.reach(f"http://127.0.0.1:{free_port()}/mcp")


def test_a_new_folder_is_made_once_and_the_disk_is_measured(sshd, host):
    path = f"{sshd.home}/a 1 2 3 4% b"

    assert [host.make_new_folder(each) for each in (f"{path}/inner", path, path)] == [False, True, False]
    with pytest.raises(OSError, match="Not a directory"):
        host.make_new_folder(f"{sshd.home}/.bash_profile/inner")
    space, usage = host.disk_space(path), shutil.disk_usage(path)
    assert space == (pytest.approx(usage.free, abs=usage.total / 20), pytest.approx(usage.total, abs=1024))


def test_a_hook_that_loses_its_connection_is_cut_off_and_has_not_failed(sshd, connect):
    def outcome(script):
        reports, hooks = [], Hooks(scripts={"after_run": script})
        with closing(connect(sshd.destination)) as host, pytest.raises(HookError) as error:
            HookRunner(host, hooks, samples.issue(), reports.append).run("after_run", "/")
        return error.value.cut_off, error.value.status, reports[-1]["status"]

    assert outcome("exit 255") == (False, 255, "failed")
    # Its parents are the shell that watches it and, above that, this connection's sshd.
    assert outcome("kill -KILL $(cut -d' ' -f4 /proc/$PPID/stat); sleep 600") == (True, None, "cut_off")
    sshd.stop()
    assert outcome("true") == (True, None, "cut_off")
