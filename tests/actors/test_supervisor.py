"""A real Supervisor, with services that crash, hang or dawdle on cue."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from actors import service
from actors.service import Child, Service
from tests.support.rig import alive, until
from tests.support.toy_tree import JOURNAL, noted


class ToyTree:
    def __init__(self, folder, names, options):
        (folder / JOURNAL).touch()
        command = [sys.executable, "-c", "from tests.support.toy_tree import main; main()", json.dumps(options), *names]
        env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
        self.folder, self.process = folder, subprocess.Popen(command, cwd=folder, env=env, process_group=0)

    def noted(self, event):
        return noted(self.folder, event)

    def names(self, event):
        return [line["name"] for line in self.noted(event)]

    def wait_for(self, *names):
        until(f"{names} are up", lambda: set(names) <= set(self.names("up")), 60)

    def ending(self):
        assert self.process.wait(60) == 0
        assert not [line for line in self.noted("start") if alive(line["pid"])]
        (line,) = self.noted("exit")
        return line["name"], line["status"], line["orderly"]

    def kill(self):
        if self.process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()


@pytest.fixture
def supervise():
    with ExitStack() as stack:

        def supervise(*names, **options):
            folder = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))  # A socket's path must be short.
            tree = ToyTree(Path(folder), names, options)
            stack.callback(tree.kill)
            return tree

        yield supervise


def test_services_start_in_order_and_quit_in_reverse_one_at_a_time(supervise):
    tree = supervise("healthy", "second", "slow")
    tree.wait_for("healthy", "second", "slow")
    tree.process.terminate()

    assert tree.ending() == ("stop", 0, True)
    assert tree.names("start") == ["healthy", "second", "slow"]
    assert tree.names("quit") == ["slow", "second", "healthy"]
    assert tree.noted("crash") == []


def test_only_the_service_that_died_is_replaced(supervise):
    tree = supervise("first", "second", "third")
    tree.wait_for("first", "second", "third")
    os.kill(tree.noted("start")[1]["pid"], signal.SIGKILL)

    until("a replacement", lambda: len(tree.noted("start")) > 3, 60)
    assert tree.names("start")[3:] == ["second"]
    assert [(crash["name"], crash["cause"]) for crash in tree.noted("crash")] == [("second", "was killed by SIGKILL")]


def test_an_unattended_tree_gives_up_at_the_sixth_crash_in_a_row(supervise):
    tree = supervise("first", "crashing", gives_up=True)

    assert tree.ending() == ("stop", 1, False)
    crashes = tree.noted("crash")
    assert [crash["looping"] for crash in crashes] == [False, False, True, True, True, True]
    assert all(crash["name"] == "crashing" and "ValueError: a bug" in crash["traceback"] for crash in crashes)


def test_an_attended_tree_goes_on_trying_until_it_is_told_to_stop(supervise):
    tree = supervise("first", "crashing")
    until("more crashes than the budget", lambda: len(tree.noted("crash")) > service.HOPELESS_STREAK, 60)
    tree.process.terminate()

    assert tree.ending() == ("stop", 1, False)
    assert tree.names("start").count("first") == 1


@pytest.mark.parametrize(("healthy_after_seconds", "is_hopeless"), [(0, False), (float("inf"), True)])
def test_only_staying_up_renews_the_budget(tmp_path, monkeypatch, healthy_after_seconds, is_hopeless):
    monkeypatch.setattr(service, "HEALTHY_AFTER_SECONDS", healthy_after_seconds)
    child = Child(Service("toy", print), tmp_path / "toy.lock")
    for _ in range(service.HOPELESS_STREAK):
        child.answered()
        child.failed("crashed")
    assert child.is_hopeless == is_hopeless


def test_a_service_whose_inbox_stands_still_is_replaced_and_one_that_answers_is_not(supervise):
    tree = supervise("healthy", "hung", ping_seconds=0.02)
    until("a replacement", lambda: tree.names("start").count("hung") > 1, 60)

    assert not alive(tree.noted("start")[1]["pid"])
    assert "its inbox went unanswered" in tree.noted("crash")[0]["cause"]
    assert set(tree.names("crash")) == {"hung"}


def test_a_service_that_will_not_quit_is_killed(supervise):
    tree = supervise("healthy", "stubborn", quit_seconds=0.1)
    tree.wait_for("healthy", "stubborn")
    tree.process.terminate()

    assert tree.ending() == ("stop", 0, True)
    assert "stubborn" not in tree.names("quit")
