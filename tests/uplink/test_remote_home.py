"""RemoteHome, through a real worker agent and a real gateway."""

import filecmp
import http.client
import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

from actors.jobs import Job
from lorenz.git.errors import NeedsPerson
from lorenz.hosts.host import UnreachableError
from lorenz.hosts.workspace import WorkspaceError
from lorenz.ledger.invites import invite
from lorenz.model.home_exchange import MAX_CHUNK_BYTES
from lorenz.session import remote_home
from lorenz.session.remote_home import RemoteHome
from tests.support.fleet import WorkerAgent
from tests.support.rig import free_port, until

pytestmark = pytest.mark.slow
PASSWORD = "hunter2-hunter2"
SOURCE = f"https://ci:{PASSWORD}@git.invalid/app.git"
LARGE = 96 << 20


class Link:
    def __init__(self, rig):
        self.rig, self.state, self.address = rig, rig.root / "state", f"tcp://127.0.0.1:{free_port()}"
        self.download = rig.root / "download"
        self.worker = WorkerAgent(rig, "far", token=invite(self.state, "far", self.address)).start("--keep-runs")
        self.start_daemon(["run-1", "far", SOURCE])
        self.folder = until("the job starts", lambda: next(self.worker.home.glob(".lorenz/state/*/jobs/run-1"), 0), 60)
        self.port = int((self.folder.parent.parent / "mcp-port").read_text())
        self.home = RemoteHome(f"http://127.0.0.1:{self.port}/mcp", Job(self.folder))

    def start_daemon(self, *runs):
        rig = self.rig
        command = [sys.executable, "-m", "tests.support.home_daemon", rig.workflow, self.address, json.dumps(runs)]
        env = rig.env | {"PYTHONPATH": str(Path(__file__).parents[2]), "REPO": SOURCE}
        rig.daemon = subprocess.Popen(command, cwd=rig.root, env=env)

    def kill_daemon(self):
        self.rig.daemon.kill()
        self.rig.daemon.wait()

    def exchange(self, request, upload=None, cancel=None):
        return self.home.exchange(request, upload, self.download, cancel)

    def file(self, size):
        path = self.rig.root / "upload"
        path.write_bytes(os.urandom(size))
        return path

    def uploaded(self):
        return sum(map(size_of, self.state.glob("transfers/*/upload")))

    def is_clean(self):
        return not [*self.state.glob("transfers/*"), *self.folder.glob("home-*")]


def size_of(path):
    with suppress(FileNotFoundError):
        return path.stat().st_size
    return 0


@pytest.fixture
def link(make_rig):
    link = Link(make_rig({"workspace": {"repo": "$REPO"}}))
    yield link
    print(link.worker.log.read_text())


@pytest.fixture
def meanwhile():
    """It cancels what a failed test leaves waiting."""
    cancel = threading.Event()
    with ThreadPoolExecutor() as threads:
        yield lambda link, request, upload=None: threads.submit(link.exchange, request, upload, cancel)
        cancel.set()


def test_bytes_files_and_errors_arrive_as_they_were(link):
    text = bytes(range(256)) * 1000
    for size in (0, 1, 300_000):
        assert link.exchange(b"echo " + text, upload := link.file(size)) == text
        assert filecmp.cmp(upload, link.download, shallow=False)
    assert link.exchange(b"") == b"" and not link.download.exists()

    for command, kind in (("refuse", WorkspaceError), ("ask", NeedsPerson)):
        with pytest.raises(WorkspaceError) as raised:
            link.exchange(f"{command} the server turned {PASSWORD} down".encode())
        assert (raised.type, str(raised.value)) == (kind, "the server turned [REDACTED] down")
    with pytest.raises(WorkspaceError, match="could not serve the home repository: KeyError"):
        link.exchange(b"crash now")
    with (huge := link.rig.root / "huge").open("wb") as file:
        file.truncate(psutil.disk_usage(str(link.state)).free + (8 << 30))
    with pytest.raises(WorkspaceError, match="has no room for a bundle"):
        link.exchange(b"echo", huge)
    until("nothing is left on either side", link.is_clean)


def test_credentials_stay_in_the_daemon_s_memory_and_a_new_dispatcher_still_has_them(link):
    assert link.exchange(b"whose") == f"run-1 {SOURCE}".encode()
    link.kill_daemon()
    link.start_daemon()
    assert link.exchange(b"whose") == f"run-1 {SOURCE}".encode()
    files = [path for folder in (link.state, link.worker.home) for path in folder.rglob("*") if path.is_file()]
    assert link.state / "jobs/run-1.remote" in files
    assert not [path for path in files if PASSWORD.encode() in path.read_bytes()]


def test_a_large_file_arrives_whole_though_either_side_is_killed_on_the_way(link, meanwhile):
    upload = link.file(LARGE)
    answer = meanwhile(link, b"stamp", upload)

    def wait_for(what, size, past=0):
        until(f"the {what} is under way", lambda: past < size() < LARGE, 90, 0.002)

    def restart_worker():
        link.worker.process.kill()
        link.worker.process.wait()
        link.worker.start("--keep-runs")

    def restart_daemon():
        link.kill_daemon()
        link.start_daemon()

    for what, size in (("upload", link.uploaded), ("download", lambda: size_of(link.download))):
        wait_for(what, size)
        restart_worker()
        wait_for(what, size, past=size() + MAX_CHUNK_BYTES)
        restart_daemon()

    stamp = answer.result(120)
    assert link.download.read_bytes() == stamp + upload.read_bytes()[len(stamp) : -len(stamp)] + stamp
    until("nothing is left on either side", link.is_clean)


def test_a_job_gives_up_when_it_is_canceled_or_the_daemon_stays_away(link, monkeypatch):
    cancel = threading.Event()
    with ThreadPoolExecutor() as threads:
        answer = threads.submit(link.exchange, b"hang", None, cancel)
        try:
            until("it is being served", (link.rig.root / "hanging").exists)
            assert link.exchange(b"echo meanwhile") == b"meanwhile"
        finally:
            cancel.set()
        assert isinstance(answer.exception(30), UnreachableError)
    until("the daemon's work is canceled too", (link.rig.root / "canceled").exists)
    until("nothing is left on either side", link.is_clean)

    link.rig.daemon.send_signal(signal.SIGSTOP)
    monkeypatch.setattr(remote_home, "PATIENCE_MS", 1000)
    with pytest.raises(UnreachableError, match="has not answered"):
        link.exchange(b"echo")


def test_the_port_alone_gives_no_way_to_the_home_repository(link):
    def post(path):
        with closing(http.client.HTTPConnection("127.0.0.1", link.port, timeout=30)) as uplink:
            uplink.request("POST", path, call)
            return uplink.getresponse().status

    call = json.dumps({"exchange": "home-1", "size": {"text": 4, "file": None}, "chunk": "aGFuZw=="})
    (planted := link.rig.root / "home-1").mkdir()
    (planted / "1.call").write_text(call)
    elsewhere = os.path.relpath(link.rig.root, link.folder.parent).replace("/", "%2F")
    assert [post(f"/home/{job}/home-1/1") for job in ("run-1", elsewhere, f"run-1%2F..%2F{elsewhere}")] == [404] * 3
    assert link.exchange(b"echo still") == b"still"
    assert not (link.rig.root / "hanging").exists()
    assert link.folder.parent.stat().st_mode & 0o077 == 0
