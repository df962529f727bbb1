"""A real keeper, whose job leaves behind a process that keeps forking."""

import os
import signal
import subprocess
import sys
import time
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import Mock

import psutil
import pytest

from actors import locks, reaping
from actors.jobs import Job
from lorenz.hosts.local import LocalHost
from tests.support.rig import alive, until

HOPPER = f"{sys.executable} -SI {Path(__file__).parents[1] / 'support/hopper.py'}"
KEEPER = """
import os, signal, subprocess, sys, threading, time
from pathlib import Path
from actors import keeper, locks, reaping
from actors.channel import as_lines
from actors.jobs import Job
from actors.signals import SignalFlag
from actors.tree import Ping

def main(name, job, message):
    terminated = SignalFlag(signal.SIGTERM)
    reaping.adopt_and_collect_orphans()
    subprocess.Popen(sys.argv[2], shell=True, start_new_session=True)
    while not terminated.is_raised:
        time.sleep(0.01)

job = Job(Path(sys.argv[1]))
(job.folder / "marker").write_text(reaping.new_marker())
assignment, sender = os.pipe()
os.write(sender, as_lines([Ping()]))
os.close(sender)
keeper.keep("test", "test", job, locks.try_lock(job.lock), assignment, lambda: main)
"""


# As on macOS: no process adopts orphans, and asking for a system program's environment gives none, or fails.
AS_ON_MACOS = """
import psutil
from actors import reaping
from lorenz.hosts.local import LocalHost

def environ(process):
    if process.pid % 2:
        raise SystemError
    return {}

psutil.Process.environ, reaping.adopt_orphans = environ, lambda: False
""" + KEEPER.replace(
    "subprocess.Popen(sys.argv[2], shell=True, start_new_session=True)",
    "LocalHost().spawn(sys.argv[2], sys.argv[1], env={'HOME': sys.argv[1]}).wait(20); (job.folder / 'ran').touch()",
)


@pytest.fixture(autouse=True)
def start_method(monkeypatch):
    """The scripts above cannot be pickled."""
    monkeypatch.setenv("LORENZ_START_METHOD", "fork")


@pytest.fixture
def held(tmp_path):
    """The file that the forking process locks."""
    yield tmp_path / "held"
    locks.wait_for(tmp_path / "held")


def await_hopping(held):
    until("it is forking", lambda: held.exists() and held.read_text())


def was_killed(held):
    return until("it is gone", lambda: not locks.is_locked(held), 1) and held.read_text() == "hopping"


@pytest.mark.linux
@pytest.mark.parametrize("new_session", ["once", "always"])
@pytest.mark.parametrize("ending", ["job ends", "job is killed", "keeper is killed", "Job.kill"])
def test_a_job_has_not_ended_until_a_process_that_keeps_forking_is_gone(tmp_path, held, ending, new_session):
    job = Job(tmp_path)
    with subprocess.Popen([sys.executable, "-c", KEEPER, tmp_path, f"env -i {HOPPER} {held} {new_session}"]):
        await_hopping(held)
        keeper, worker = map(int, job.lock.read_text().split())
        match ending:
            case "job ends":
                os.kill(worker, signal.SIGTERM)
            case "job is killed":
                os.kill(worker, signal.SIGKILL)
            case "keeper is killed":
                os.kill(keeper, signal.SIGKILL)
            case "Job.kill":
                job.kill()
        job.wait()
        assert not locks.is_locked(held) and was_killed(held)


@pytest.mark.parametrize("command", [f"env -i {HOPPER} held never", f"{HOPPER} held once"], ids=["session", "marker"])
def test_ending_one_command_ends_a_forking_process_that_has_its_session_or_its_marker(tmp_path, held, command):
    process = LocalHost().spawn(command, str(tmp_path), env={"HOME": str(tmp_path)})
    await_hopping(held)
    process.end(0.2)
    for stream in (process.stdin, process.stdout, process.stderr):
        stream.close()
    assert was_killed(held)


def test_with_no_keeper_left_a_forking_process_is_found_by_its_marker(tmp_path, held):
    job = Job(tmp_path)
    (tmp_path / "marker").write_text(reaping.new_marker())
    subprocess.run(f"{HOPPER} {held} once", shell=True, env={job.marker: "1"}, start_new_session=True, check=True)
    await_hopping(held)
    job.wait()
    assert was_killed(held)


@pytest.mark.linux
@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_where_the_marker_is_hidden_a_hooks_background_loop_is_found_by_its_session(tmp_path, how):
    job, hook = Job(tmp_path), "for _ in $(seq 60); do sleep 1; done & echo $! >loop"
    with subprocess.Popen([sys.executable, "-c", AS_ON_MACOS, tmp_path, hook]):
        until("the hook has ended", (tmp_path / "ran").exists)
        assert alive(loop := int((tmp_path / "loop").read_text()))
        os.kill(int(job.lock.read_text().split()[1]), how)
    assert not alive(loop)


def test_pid_0_which_macos_lists_does_not_make_every_process_ours(monkeypatch):
    pids, real = psutil.pids(), reaping.Member
    kernel = Mock(**{"ppid.return_value": 0, "create_time.return_value": 0, "environ.return_value": {}})
    kernel.oneshot = nullcontext
    monkeypatch.setattr(psutil, "pids", lambda: [0, *pids])
    monkeypatch.setattr(reaping, "Member", lambda pid: real(pid) if pid else kernel)

    found = reaping.find_tree(reaping.new_marker(), sessions={os.getsid(0): time.time()})

    assert not {process.pid for process in found} & {1, kernel.pid}


def test_a_later_session_under_a_noted_number_is_left_alone():
    with subprocess.Popen(["sleep", "60"], start_new_session=True) as stranger:
        marker, now = reaping.new_marker(), time.time()
        found = [reaping.find_tree(marker, sessions={stranger.pid: ours_at}) for ours_at in (now - 60, now)]
        stranger.kill()
    assert [[process.pid for process in tree] for tree in found] == [[], [stranger.pid]]
