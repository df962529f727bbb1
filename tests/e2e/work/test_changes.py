"""What `lorenz diff` has of an issue's change, when that is large and when the issue is reopened."""

from contextlib import ExitStack

import pytest

from lorenz.model.patch import parse_patch
from lorenz.model.traces import TraceFolder, read_saved_patch
from tests.support.fleet import shorten_leases
from tests.support.places import project_on
from tests.support.projects import as_json, landed, project, reaches, removed, workspace_of
from tests.support.repos import git
from tests.support.rig import until


def shown(rig, name):
    (slot,) = as_json(rig, "diff", name)["slots"]
    return slot


def paths(slot):
    return [file.path for file in parse_patch(slot["patch"])]


def reopen(rig, name, *script):
    """Returns once its agent is at work in a new workspace."""
    prompts = len(rig.events("prompt", name))
    rig.issue(1, *script)
    until("its next run", lambda: len(rig.events("prompt", name)) > prompts, 40)


@pytest.mark.parametrize("place", ["local", "worker agent"])
def test_a_landed_change_is_still_shown_when_its_card_is_reopened(make_rig, place):
    with ExitStack() as stack:
        rig = project_on(place, make_rig, stack, {"delivery": {"approval": "person"}})
        name = rig.issue(1, "sh seq 500000 > big.lock; echo first > one", "submit")
        rig.serve()
        reaches(rig, name, "review")
        commit, first = git(rig.repo, "rev-parse", f"lorenz/{name}"), shown(rig, name)
        assert (first["commit"], first["earlier"]) == (commit, False)
        files = [(file.path, file.added, file.is_left_out) for file in parse_patch(first["patch"])]
        assert files == [("big.lock", 500000, place == "worker agent"), ("one", 1, False)]
        assert ("the lines of big.lock" in rig.run("diff", name).stderr) == (place == "worker agent")
        assert rig.run("land", name, seconds=90).returncode == 0 and landed(rig, name)
        until("its workspace is removed", lambda: not workspace_of(rig, name).exists(), 40)

        reopen(rig, name, "wait go", "submit")
        live = shown(rig, name)
        rig.open_gate("go")
        reaches(rig, name, "review")
        for slot in (live, shown(rig, name)):
            assert (slot["patch"], slot["commit"], slot["earlier"]) == (first["patch"], commit, True)
            assert "This is its earlier change." in slot["note"]


def test_without_a_repository_the_earlier_change_is_shown_until_there_is_a_new_one(make_rig):
    rig = project(make_rig, repo=False)
    name = rig.issue(1, "sh echo first > one", "done")
    rig.serve()
    removed(rig, name)
    assert (paths(slot := shown(rig, name)), slot["commit"], slot["earlier"]) == (["one"], None, False)

    reopen(rig, name, "wait go", "done")
    assert (paths(slot := shown(rig, name)), slot["earlier"]) == (["one"], True)
    (workspace_of(rig, name) / "two").write_text("second\n")
    assert (paths(slot := shown(rig, name)), slot["earlier"]) == (["two"], False)
    (workspace_of(rig, name) / "two").unlink()
    rig.open_gate("go")
    removed(rig, name)
    assert "+first" in (done := rig.run("diff", name)).stdout and "its earlier change" in done.stderr


@pytest.mark.slow
def test_a_landed_change_is_kept_though_the_reopened_cards_first_run_is_lost_with_its_worker(make_rig):
    with ExitStack() as stack:
        config = {"agent": {"orphan_grace_ms": 8000}, "hooks": {"verify": "true"}}
        rig = project_on("worker agent", make_rig, stack, config)
        shorten_leases(rig, 3000)
        name = rig.issue(1, "sh echo first > one", "submit")
        rig.serve()
        landed(rig, name)
        until("its workspace is removed", lambda: not workspace_of(rig, name).exists(), 40)
        (saved,) = (path for path in rig.root.rglob("changes-0.patch") if not path.is_relative_to(rig.worker.home))
        first = saved.read_text()
        assert "+first" in first

        reopen(rig, name, "wait go", "sh echo second > two", "submit")
        rig.worker.process.kill()
        until("its run is given up", lambda: "worker_unreachable" in "".join(rig.logged("run_failed")), 120, 0.5)
        rig.worker.start()
        rig.open_gate("go")
        until("the new change is saved", lambda: "+second" in read_saved_patch(saved).text, 90)
        assert [path.read_text() for path in TraceFolder(saved.parent).earlier_patches(0)] == [first]
