"""Stopping while the merge queue's check runs."""

from contextlib import ExitStack

import psutil
import pytest

from tests.support.places import everywhere, project_on
from tests.support.projects import landed
from tests.support.repos import git
from tests.support.rig import alive, until

pytestmark = pytest.mark.slow
# In the queue's checkout, which lacks the ignored file, it takes ten minutes, and a child leaves its process group.
VERIFY = """
test -e build.log || test -e {folder}/quick && exit 0
setsid sleep 600 >/dev/null 2>&1 &
echo "$PWD $$ $!" > {folder}/checking
sleep 600
"""


@pytest.fixture
def rig(make_rig, place):
    """Its queue is checking BOARD-1, with the processes `rig.check`."""
    with ExitStack() as stack:
        rig = project_on(place, make_rig, stack, {"hooks": {"verify": "true"}})
        hooks = {"verify": VERIFY.format(folder=rig.root), "after_run": f"pwd >> {rig.root}/after_run"}
        rig.configure(rig.config | {"hooks": hooks})
        rig.issue(1, "sh touch one build.log", "submit")
        rig.serve()
        note = rig.root / "checking"
        folder, *pids = until("the queue checks", lambda: note.exists() and note.read_text().split(), 60)
        assert folder == f"{rig.work_root}/lorenz-landing"
        rig.check = {*map(int, pids), *(child.pid for child in psutil.Process(int(pids[0])).children(recursive=True))}
        yield rig


def assert_it_ended_in_order(rig):
    assert not any(map(alive, rig.check))
    assert f"{rig.work_root}/lorenz-landing" in (rig.root / "after_run").read_text().split()
    assert git(rig.repo, "rev-list", "--count", "main") == "1" and not rig.is_done("BOARD-1")


def assert_it_lands_once(rig):
    assert landed(rig, "BOARD-1") == ["one"]
    assert len(rig.logged("merge_check_passed")) == len(rig.logged("issue_landed")) == len(rig.runs()) == 1
    assert not rig.logged("merge_check_failed")


@everywhere
def test_a_stop_ends_the_check_and_the_next_start_lands_the_change_once(rig, place):
    assert rig.run("stop").returncode == 0 and rig.daemon.wait(30) == 0
    assert_it_ended_in_order(rig)
    assert place == "worker agent" or not any(map(alive, rig.processes()))

    (rig.root / "quick").touch()
    rig.serve()
    assert_it_lands_once(rig)


@pytest.mark.parametrize("place", ["worker agent"])
def test_a_worker_agent_that_is_stopped_ends_its_check_and_checks_again_when_it_is_back(rig):
    rig.worker.process.terminate()
    assert rig.worker.process.wait(40) == 0
    assert_it_ended_in_order(rig)

    (rig.root / "quick").touch()
    rig.worker.start()
    assert_it_lands_once(rig)
