import os
import re
import signal
import subprocess

import pytest

from tests.support.rig import until


@pytest.mark.slow
def test_the_demo_finishes_its_board_and_leaves_nothing(make_rig):
    rig = make_rig()
    rig.env |= {"TMPDIR": str(rig.board), "LORENZ_WORKSPACE_ROOT": str(rig.home), "GIT_DIR": str(rig.home)}
    ran = rig.run("demo", "--once", seconds=170)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert re.findall(r"^(DEMO-\d) \[Done\]", ran.stdout, re.M) == [f"DEMO-{number}" for number in range(1, 6)]
    assert ran.stdout.count("The tests pass, and it is on main.") == 5
    assert "+    share, left_over = divmod(cents, people)" in ran.stdout
    assert "the new one should fail (failed)" in ran.stdout
    assert ran.stdout.count("hooks.verify failed") == 1 and ran.stdout.count("hooks.verify passed") == 5
    assert ran.stdout.count("The work is on the branch lorenz/DEMO-") == 5
    assert not list(rig.board.glob("lorenz-demo-*"))
    assert not list(rig.home.iterdir())
    assert not rig.processes()


@pytest.mark.slow
def test_a_watcher_adds_a_card_kills_the_daemon_and_presses_ctrl_c(make_rig):
    rig = make_rig()
    rig.env["TMPDIR"] = str(rig.board)
    with rig.log.open("w") as output:
        command = [rig.lorenz, "demo", "--port", str(rig.port)]
        rig.daemon = subprocess.Popen(command, cwd=rig.root, env=rig.env, stdout=output, stderr=output)
    until("an agent works", lambda: "is now In Progress" in rig.log.read_text(), 60)
    (workflow,) = rig.board.glob("lorenz-demo-*/WORKFLOW.md")
    rig.save(workflow, workflow.read_text().replace("max_concurrent_agents: 3", "max_concurrent_agents: 6"))
    assert rig.run("add", "Mine", "--priority", "1", "--workflow", str(workflow)).stdout == "DEMO-6\n"
    os.kill(rig.actors()["supervisor"], signal.SIGKILL)
    until("the new card is handed back", lambda: "DEMO-6  is now Review" in rig.log.read_text(), 100)
    assert "scripted agent" in (workflow.parent / "board/DEMO-6.md").read_text()

    def press_ctrl_c():
        for _ in range(50):
            rig.daemon.send_signal(signal.SIGINT)
        return rig.daemon.poll() is not None

    until("it has exited", press_ctrl_c, 60, pause=0.001)
    assert rig.daemon.returncode == 0
    assert not workflow.parent.exists()
    assert not rig.processes()


@pytest.mark.slow
def test_an_agent_that_cannot_work_fails_the_demo_with_its_reason(make_rig):
    rig = make_rig()
    bridge = rig.home / "codex-acp"
    bridge.write_text("#!/bin/sh\necho not logged in >&2; exit 1\n")
    bridge.chmod(0o755)
    rig.env |= {"TMPDIR": str(rig.board), "PATH": f"{rig.home}:{rig.env['PATH']}"}
    ran = rig.run("demo", "--once", "--agent", "codex", seconds=170)
    assert ran.returncode == 1
    assert re.search("The demo did not finish: .*not logged in", ran.stderr)
    assert not rig.processes()
