"""A project's folder is moved or copied under a real daemon."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.rig import Rig, alive, until


@pytest.fixture
def project():
    """A rig whose workflow is in the folder `a`."""
    with Rig(str(Path(sys.executable).with_name("lorenz"))) as rig:
        (rig.root / "a").mkdir()
        rig.workflow = rig.workflow.rename(rig.root / "a/WORKFLOW.md")
        yield rig


def move(rig, to):
    rig.workflow = rig.workflow.parent.rename(rig.root / to) / "WORKFLOW.md"


def lorenz(rig, folder, *arguments):
    return rig.run(*arguments, "--workflow", f"{folder}/WORKFLOW.md")


def test_a_live_daemon_is_found_from_the_new_place_and_from_no_other(project):
    project.serve()
    daemon = project.daemon
    subprocess.run(["cp", "-a", "a", "copy"], cwd=project.root, check=True)
    move(project, "b")
    assert "daemon_not_running" in lorenz(project, "copy", "stop").stdout
    assert "daemon_already_running" in project.run("--no-tui", "--port", "0", "b/WORKFLOW.md").stderr
    assert project.run("--once", "--port", "0", "copy/WORKFLOW.md").returncode == 0
    assert not list(project.root.glob("copy/.lorenz/daemon/*.lock.json"))
    assert lorenz(project, "b", "stop").returncode == 0
    assert daemon.wait(20) == 0


def test_a_daemon_leaves_when_another_project_takes_the_path_that_its_own_has_left(project):
    project.serve()
    move(project, "b")
    (project.root / "a").mkdir()
    (project.root / "a/WORKFLOW.md").write_text(project.workflow.read_text())
    assert project.daemon.wait(20) == 0
    assert "This project has moved" in project.log.read_text()


def test_a_restart_after_a_move_keeps_its_state_and_its_token(project):
    command = [project.lorenz, "--no-tui"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    project.daemon = subprocess.Popen(command, cwd=project.workflow.parent, env=project.env, **quiet)
    until("it answers", project.state, 30)
    lock_file = project.state_folder / "lock.json"
    before = json.loads(lock_file.read_text())
    move(project, "b")
    restart = lorenz(project, "b", "restart")
    assert restart.returncode == 0, restart.stderr
    after = json.loads(lock_file.read_text())
    assert (after["controlToken"], after["workflowPath"]) == (before["controlToken"], str(project.workflow))
    assert not (project.root / "a").exists()


def test_history_and_orphaned_runs_are_found_after_a_move(project):
    name = project.issue(1, "sleep 600")
    project.serve()
    (prompt,) = until("a turn", lambda: project.events("prompt", name))
    assert lorenz(project, "a", "stop", "--keep-runs").returncode == 0
    move(project, "b")
    assert name in lorenz(project, "b", "logs").stdout
    assert len(json.loads(lorenz(project, "b", "stop").stdout)["stopped_runs"]) == 1
    assert not alive(prompt["pid"])


def test_with_no_umask_lorenz_closes_its_folders_and_hooks_inherit_the_umask(project):
    project.configure({"hooks": {"before_run": f"touch {project.root}/by-hook"}})
    name = project.issue(1, "sleep 600")
    before = os.umask(0)
    try:
        project.serve()
    finally:
        os.umask(before)
    until("a turn", lambda: project.events("prompt", name))
    home = project.home / ".lorenz"
    folders = [home, *home.glob("*/"), *home.glob("*/*/"), project.root / "a/.lorenz/daemon"]
    assert [folder for folder in folders if folder.stat().st_mode & 0o077] == []
    assert (project.root / "by-hook").stat().st_mode & 0o777 == 0o666
