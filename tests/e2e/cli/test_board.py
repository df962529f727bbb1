import pytest

from tests.e2e.cli.test_first_use import use_the_probe, wait_for_review
from tests.support.first_use import commit_files, complaints
from tests.support.repos import git, make_repo
from tests.support.rig import until
from tests.support.trackers.local.other_tools import FILES, FOLDERS, small


def init_on(rig, tool, files):
    project = make_repo(rig.home / "app")
    commit_files(project, files)
    rig.workflow = project / "WORKFLOW.md"
    assert f"--force --board home/app/{FOLDERS[tool]}" in rig.run("init", str(project)).stdout
    ran = rig.run("init", "--force", "--agent", "codex", "--board", str(project / FOLDERS[tool]), str(project))
    assert f"It is a board of {'Backlog.md' if tool == 'backlog.md' else tool}." in ran.stdout
    return project


@pytest.mark.parametrize("tool", FILES)
def test_init_offers_a_tool_s_board_and_writes_a_workflow_that_fits_it(quick_rig, tool):
    rig = quick_rig()
    init_on(rig, tool, FILES[tool])
    assert f"Its `{FOLDERS[tool]}/` is an old copy of the board" in rig.workflow.read_text()
    assert all("no column for Review" in line for line in complaints(rig, str(rig.workflow)))

    added = rig.run("add", "New", "--blocked-by", "2", "--workflow", str(rig.workflow))
    assert added.stdout.strip() == {"backlog.md": "TASK-6", "taskmd": "003", "kanban-md": "9"}[tool]
    assert "new.md" in added.stderr.lower() and "No agent takes it" not in added.stderr


@pytest.mark.slow
def test_a_card_of_a_committed_board_lands_and_a_stray_file_is_logged_once(quick_rig):
    rig = quick_rig()
    steps = "@probe id 007\n@probe commit echo 42 > answer\n@probe submit It is 42.\n"
    files = {".taskmd.yaml": "dir: tasks\n", "tasks/cli/007-a.md": small('"007"', "pending") + steps, "tasks/a.md": "A"}
    project = init_on(rig, "taskmd", files)
    use_the_probe(rig)
    rig.serve("--port", str(rig.port))
    wait_for_review(rig)
    ran = rig.run("land", "007", "--workflow", str(rig.workflow))

    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert git(project, "show", "--name-only", "--format=%s").split("\n\n") == ["007: Other", "answer"]
    until("the card is finished", lambda: "status: completed\n" in (project / "tasks/cli/007-a.md").read_text())
    assert ["tasks/a.md is skipped" in note for note in rig.logged("file_skipped")] == [True]
