import json
import shutil
import subprocess
import sys

import pytest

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
    project = rig.home / "Zoë's app: #1"
    project.mkdir()

    def git(*arguments):
        command = ["git", "-c", "user.name=t", "-c", "user.email=t@localhost", *arguments]
        return subprocess.run(command, cwd=project, env=rig.env, capture_output=True, text=True).stdout

    git("init")
    git("commit", "--allow-empty", "-m", "Start")
    rig.workflow = project / "WORKFLOW.md"
    assert rig.run("init", "--agent", "codex", str(project)).returncode == 0
    probe = f"agents: {{codex: {{bridge_command: {sys.executable} {PROBE} {rig.journal}}}}}\n"
    rig.workflow.write_text(rig.workflow.read_text().replace("\nagent:\n", f"\n{probe}agent:\n"))
    script = "@probe id BOARD-1\n@probe wait go\n@probe done Review"
    assert rig.run("add", "Answer", "--body", script, "--workflow", str(rig.workflow)).stdout == "BOARD-1\n"

    rig.serve("--port", str(rig.port))
    until("the agent works", lambda: rig.events("waiting"))
    (workspace,) = rig.home.glob(".lorenz/workspaces/*/BOARD-1")
    (workspace / "answer.txt").write_text("42")
    rig.open_gate("go")
    until("the run has ended", lambda: rig.runs()[0]["outcome"] == "success")
    assert "+42" in rig.run("diff", "BOARD-1", "--workflow", str(rig.workflow)).stdout

    (workspace / "answer.txt").write_text("43")
    card = project / ".lorenz/local/BOARD-1.md"
    rig.save(card, card.read_text().replace("status: Review", "status: Done"))
    assert rig.run("restart", str(rig.workflow)).returncode == 0
    until("the workspace is removed", lambda: not workspace.exists())
    assert git("show", "lorenz/BOARD-1:answer.txt") == "43"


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
