import os
import queue
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from actors import locks, reaping, wire
from actors.link import Link
from actors.service import restart_delay
from actors.tree import Finished
from tests.support.rig import until


def test_a_reader_ignores_fields_kinds_and_versions_that_it_does_not_know():
    assert wire.decode("a", [b"1", b"Finished", b"r", b'{"status": 3, "new": 1}']) == ("a", "r", Finished(3))
    assert wire.decode("a", [b"1", b"Unheard", b"", b"{}"]) is None
    assert wire.decode("a", [b"2", b"Finished", b"", b"{}"]) is None


@given(st.integers(-(2**31), 2**31), st.text(max_size=4), st.data())
def test_a_message_is_read_whole_or_not_at_all(status, ref, data):
    *head, body = wire.encode(Finished(status), ref)
    assert wire.decode("a", [*head, body]) == ("a", ref, Finished(status))
    assert wire.decode("a", [*head, body[: data.draw(st.integers(0, len(body) - 1))]]) is None


@pytest.mark.parametrize(
    "frames",
    [
        [b"1", b"Finished", b"\xff", b'{"status": 3}'],
        [b"1", b"Finished", b"", b'{"status": "3"}'],
        [b"1", b"Finished", b"", b'{"status": 3, "new": ' + b"[" * 99_999],
        [b"1", b"Finished", b"", b"\xff\x00"],
        [b"1", b"Finished", b'{"status": 3}'],
        [],
    ],
)
def test_damaged_frames_are_dropped_and_crash_no_reader(frames):
    assert wire.decode("a", frames) is None


def test_restarts_are_immediate_and_then_back_off_to_thirty_seconds():
    assert [restart_delay(streak) for streak in (1, 2, 3, 4, 11, 10**6)] == [0, 0.1, 0.2, 0.4, 30, 30]


@pytest.fixture
def run_link():
    links = []
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:

        def run(name):
            link, inbox = Link(name, Path(folder), ["service"]), queue.Queue()
            links.append((link, threading.Thread(target=link.run, args=(inbox.put,))))
            links[-1][1].start()
            return link, inbox

        yield run
        for link, thread in links:
            link.close()
            thread.join()


def test_a_message_waits_for_a_service_that_is_not_up_yet_and_is_answered(run_link):
    job, answers = run_link("job")
    job.send("service", Finished(1), ref="question")
    service, questions = run_link("service")
    service.reply(questions.get(timeout=20), Finished(2))
    assert answers.get(timeout=20) == ("service", "question", Finished(2))


def test_a_tree_is_ended_whatever_it_did_to_its_session_and_signals_and_nothing_else_is():
    marker = reaping.new_marker()
    script = "import os, signal, time; os.fork() and os._exit(0); os.setsid(); signal.signal(15, signal.SIG_IGN)"
    with subprocess.Popen(["sleep", "600"]) as bystander:
        subprocess.run([sys.executable, "-c", f"{script}; time.sleep(600)"], env=os.environ | {marker: "1"}, check=True)
        (orphan,) = until("the orphan", lambda: reaping.find_tree(marker))
        reaping.end_tree(lambda: reaping.find_tree(marker), 0.2)
        spared = bystander.poll() is None
        bystander.kill()
    assert spared and (not orphan.is_running() or orphan.status() == psutil.STATUS_ZOMBIE)


def test_a_pid_in_a_lock_counts_only_while_that_process_holds_the_file(tmp_path):
    path = tmp_path / "lock"
    path.write_text(f"{os.getppid()}\n")
    lock = locks.try_lock(path)
    locks.sign(lock)
    assert [holder.pid for holder in locks.holders(path)] == [os.getpid()]
    assert locks.is_locked(path) and locks.try_lock(path) is None
    os.close(lock)
    assert not locks.is_locked(path)
