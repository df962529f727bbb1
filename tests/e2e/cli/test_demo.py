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
    assert re.findall(r"^(DEMO-\d) \[Done\]", ran.stdout, re.M) == [f"DEMO-{number}" for number in range(1, 7)]
    story, _, work = ran.stdout.partition("\nDEMO-1 [Done]")
    assert story.count("hooks.verify failed") == 1
    assert story.count("verdict: changes") == 1 and "+    return [share + 1] * left_over" in work
    assert "DEMO-6  its agent asks: When Ana" in story and "lorenz say DEMO-6 " in story
    assert "conflicts with main in tally/money.py" in story and "resolved the conflict" in work
    assert story.index("DEMO-5  builds on its blocker's work") < story.index("lorenz land --all")
    assert "The tests pass on main: Ran 10 tests" in work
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
    until("an agent works", lambda: "local_update_status" in rig.log.read_text(), 60)
    (workflow,) = rig.board.glob("lorenz-demo-*/WORKFLOW.md")
    rig.save(workflow, workflow.read_text().replace("max_concurrent_agents: 3", "max_concurrent_agents: 7"))
    assert rig.run("add", "Mine", "--priority", "1", "--workflow", str(workflow)).stdout == "DEMO-7\n"
    os.kill(rig.actors()["supervisor"], signal.SIGKILL)
    until("the new card has its reply", lambda: "DEMO-7  its agent asks" in rig.log.read_text(), 100)
    assert "scripted agent" in (workflow.parent / "board/DEMO-7.md").read_text()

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
