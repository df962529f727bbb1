import json
import shutil
import sys

import pytest

from tests.support.repos import commit, git, make_repo
from tests.support.rig import PROBE, until


def only_on_path(rig, *names):
    """Programs that would leave a mark if anything ran them."""
    folder = rig.root / "bin"
    folder.mkdir()
    for name in names:
        (folder / name).write_text(f"#!/bin/sh\n: > {rig.root}/ran\n")
        (folder / name).chmod(0o755)
    (folder / "bash").symlink_to(shutil.which("bash"))
    rig.env["PATH"] = str(folder)


@pytest.mark.parametrize(
    ("installed", "chosen", "must_install"),
    [(["claude", "codex-acp"], "codex", False), (["codex"], "codex", True), ([], "claude", True)],
)
def test_init_picks_an_agent_without_running_it(quick_rig, installed, chosen, must_install):
    rig = quick_rig()
    only_on_path(rig, *installed)
    original = rig.workflow.read_text()
    assert rig.run("init").returncode == 1
    assert rig.workflow.read_text() == original

    ran = rig.run("init", "--force")
    assert f"  kind: {chosen} " in rig.workflow.read_text()
    assert ("npm install -g" in ran.stdout) == must_install
    report = json.loads(rig.run("doctor", "--json", "--port", "0").stdout)
    faults = {check["id"] for check in report["checks"] if check["status"] != "ok"}
    assert faults <= ({f"agent_bridge_{chosen}"} if must_install else set())
    assert not (rig.root / "ran").exists()


def test_after_init_a_card_s_work_outlives_its_workspace(quick_rig):
    rig = quick_rig()
    project = make_repo(rig.home / "Zoë's app: #1")
    rig.workflow = project / "WORKFLOW.md"
    assert rig.run("init", "--agent", "codex", str(project)).returncode == 0
    probe = f"agents: {{codex: {{bridge_command: {sys.executable} {PROBE} {rig.journal}}}}}\n"
    probe += f"sandbox: {{write: [{rig.root}], read: [{sys.base_prefix}]}}\n"
    rig.workflow.write_text(rig.workflow.read_text().replace("\nagent:\n", f"\n{probe}agent:\n"))
    script = "@probe id BOARD-1\n@probe wait go\n@probe done Review"
    assert rig.run("add", "Answer", "--body", script, "--workflow", str(rig.workflow)).stdout == "BOARD-1\n"

    rig.serve("--port", str(rig.port))
    until("the agent works", lambda: rig.events("waiting"))
    workspace = rig.home / ".lorenz/workspaces/BOARD-1"
    (workspace / "answer.txt").write_text("42")
    rig.open_gate("go")
    until("the run has ended", lambda: rig.runs()[0]["outcome"] == "success")
    assert "+42" in rig.run("diff", "BOARD-1", "--workflow", str(rig.workflow)).stdout

    (workspace / "answer.txt").write_text("43")
    assert rig.run("move", "BOARD-1", "done", "--workflow", str(rig.workflow)).stdout == "Moved BOARD-1 to Done.\n"
    assert rig.run("restart", str(rig.workflow)).returncode == 0
    until("the workspace is removed", lambda: not workspace.exists())
    assert git(project, "show", "lorenz/BOARD-1:answer.txt") == "42"


def add_to(rig, workflow):
    return rig.run("add", "Any", "--workflow", str(workflow)).stdout.strip()


def test_git_neither_lists_nor_cleans_the_board_that_init_makes(quick_rig):
    rig = quick_rig()
    project = make_repo(rig.home / "app")
    board, workflow = project / ".git/lorenz-board", project / "WORKFLOW.md"

    said = rig.run("init", str(project)).stdout
    assert f"files in {board}." in said and "Commit WORKFLOW.md" in said and "can delete the cards" not in said
    assert add_to(rig, workflow) == "BOARD-1"
    assert git(project, "status", "--porcelain", "--ignored") == "?? WORKFLOW.md"

    git(project, "clean", "-ffdx")
    assert rig.run("init", str(project)).returncode == 0
    assert add_to(rig, workflow) == "BOARD-2" and (board / "BOARD-1.md").exists()


def test_a_moved_project_keeps_its_board_and_a_copy_has_its_own(quick_rig):
    rig = quick_rig()
    project = make_repo(rig.home / "app $1")
    assert rig.run("init", str(project / "api/WORKFLOW.md")).returncode == 0
    assert add_to(rig, project / "api/WORKFLOW.md") == "BOARD-1"

    copy, moved = shutil.copytree(project, rig.home / "copy"), project.rename(rig.home / "moved")

    assert [add_to(rig, folder / "api/WORKFLOW.md") for folder in (moved, copy)] == ["BOARD-2", "BOARD-2"]


def test_each_workflow_of_a_repository_and_each_worktree_gets_its_own_board(quick_rig):
    rig = quick_rig()
    project = make_repo(rig.home / "app")
    git(project, "worktree", "add", "../other")

    for name in ("WORKFLOW.md", "api/WORKFLOW.md", "NIGHTLY.md", "../other/WORKFLOW.md"):
        assert rig.run("init", str(project / name)).returncode == 0
        assert add_to(rig, project / name) == "BOARD-1"


def test_init_keeps_the_board_that_a_project_has(quick_rig):
    rig = quick_rig({"trackers": {"board": {"id_prefix": "JOB-"}}})
    assert add_to(rig, rig.workflow) == "JOB-1"
    assert rig.run("init", "--force").returncode == 0
    assert add_to(rig, rig.workflow) == "JOB-2" and (rig.board / "JOB-2.md").exists()

    project = make_repo(rig.home / "app")
    (project / ".lorenz/local").mkdir(parents=True)
    said = rig.run("init", str(project)).stdout
    assert f"files in {project}/.lorenz/local." in said and "can delete the cards" in said


def test_init_refuses_a_repository_that_cannot_work_and_says_why(quick_rig):
    rig = quick_rig()
    project = make_repo(rig.home / "app")
    (project / ".gitattributes").write_text("*.bin filter=lfs\n")
    git(project, "add", ".gitattributes")
    commit(project, "more")
    git(project, "config", "filter.lfs.clean", "git-lfs clean -- %f")
    only_on_path(rig)

    def refusal():
        ran = rig.run("init", str(project))
        assert ran.returncode == 1 and not (project / "WORKFLOW.md").exists()
        return ran.stderr

    assert "git is not on PATH" in refusal()
    (rig.root / "bin/git").symlink_to(shutil.which("git"))
    assert "git-lfs is not on PATH" in refusal()
    (project / ".git/config").write_text("[oops")
    assert "bad config line" in refusal()


def test_add_writes_a_card_or_says_why_not(quick_rig):
    rig = quick_rig({"tracker": {"active_states": ["Ready"]}})
    assert rig.run("add", "Fix", "the", "typo").stdout == "BOARD-1\n"
    assert rig.card("BOARD-1") == "---\nstatus: Ready\n---\n\n# Fix the typo\n"

    ran = rig.run("add", "Later", "--priority", "2", "--label", "ui", "--blocked-by", "1", "--status", "Backlog")
    assert all(part in rig.card("BOARD-2") for part in ("priority: 2", "- ui", "BOARD-1", "status: Backlog"))
    assert "No agent takes it while it is Backlog" in ran.stderr

    for arguments in (["x", "--blocked-by", "9"], ["x", "--priority", "5"], [" "]):
        assert rig.run("add", *arguments).returncode == 1
    assert len(list(rig.board.glob("*.md"))) == 2
