import os
import sys

import pytest

from tests.support.first_use import commit_files
from tests.support.repos import commit, git, make_repo
from tests.support.rig import PROBE, until


def use_the_probe(rig):
    rig.journal = rig.root / "probe/journal"  # So that the home folder stays out of the sandbox.
    rig.journal.parent.mkdir()
    probe = f"agents: {{codex: {{bridge_command: {os.path.realpath(sys.executable)} -SI {PROBE} {rig.journal}}}}}\n"
    probe += f"sandbox: {{write: [{rig.journal.parent}], read: [{sys.base_prefix}]}}\n"
    rig.workflow.write_text(rig.workflow.read_text().replace("\nagent:\n", f"\n{probe}agent:\n"))


def wait_for_review(rig):
    until(
        "it waits for review",
        lambda: [row["phase"] for row in rig.http("/api/v1/tasks")[1]["issues"]] == ["review"],
        90,
    )


UNITTEST = "import unittest\nclass Test(unittest.TestCase):\n    def test_it(self):\n        import app\n"


@pytest.mark.slow
def test_after_init_a_card_lands_tested_and_without_what_the_tests_left(quick_rig):
    rig = quick_rig()
    rig.env["PATH"] = f"{sys.base_prefix}/bin:{rig.env['PATH']}"
    project = make_repo(rig.home / "Zoë's app: #1")
    app = "import os, sys\nassert os.path.samefile(sys.prefix, '.venv') and open('.env').read() == 'A=1'\n"
    commit_files(project, {".gitignore": ".env\n", "app.py": app, "tests/test_app.py": UNITTEST})
    (project / ".env").write_text("A=1")
    rig.workflow = project / "WORKFLOW.md"
    workflow = ("--workflow", str(rig.workflow))
    assert rig.run("init", "--agent", "codex", str(project)).returncode == 0
    use_the_probe(rig)
    steps = (
        "id BOARD-1",
        "commit python3 -m compileall app.py; echo 42 > answer",
        'tool lorenz_submit {"summary": "42"}',
    )
    assert rig.run("add", "Answer", "--body", "".join(f"@probe {step}\n" for step in steps), *workflow).returncode == 0

    rig.serve("--port", str(rig.port))
    wait_for_review(rig)
    assert not (project / "answer").exists()
    commit(project, "meanwhile")  # So the merge needs a check of its own, for which the set-up runs in the sandbox.
    ran = rig.run("land", "--all", *workflow)

    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert git(project, "show", "--name-only", "--format=") == "answer"
    assert git(project, "status", "--porcelain") == "?? WORKFLOW.md"


def test_outside_a_repository_an_agent_can_submit(quick_rig):
    rig = quick_rig()
    assert rig.run("init", "--force", "--agent", "codex").returncode == 0
    use_the_probe(rig)
    rig.run("add", "Answer", "--body", '@probe id BOARD-1\n@probe tool lorenz_submit {"summary": "It is 42."}')
    rig.serve("--port", str(rig.port))
    wait_for_review(rig)
    until("the summary is on the card", lambda: rig.card("BOARD-1").count("It is 42.") == 2)
    assert "status: Review" in rig.card("BOARD-1")
