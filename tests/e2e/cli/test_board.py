import json

import pytest

from tests.e2e.cli.test_first_use import commit_files, use_the_probe, wait_for_review
from tests.support.repos import git, make_repo
from tests.support.rig import until
from tests.support.trackers.local.other_tools import FILES, FOLDERS, small, write


def complaints(rig, *flags):
    checks = json.loads(rig.run("doctor", "--json", *flags).stdout)["checks"]
    return [f"{c['status']}: {c['message']}" for c in checks if c["id"].startswith("board_") and c["status"] != "ok"]


def test_doctor_names_each_skipped_file_and_the_setting_that_would_read_it(quick_rig):
    rig = quick_rig()
    rig.issue(1, status="To Do")
    card = "---\nstatus: Todo\n---\n"
    write(rig.board, {"BOARD-2.md": "", "task-7 - A.md": card, "old/BOARD-3.md": card, "README.md": "", "x/a.png": ""})

    broken, misnamed, nested, status = complaints(rig)
    assert "BOARD-2.md:1: board issue BOARD-2 is missing" in broken
    assert "task-7 - A.md is skipped" in misnamed and "`id_prefix: task-`" in misnamed
    assert "old/BOARD-3.md is skipped" in nested
    assert "`active_states: [Todo, In Progress, To Do]`" in status
    assert "README.md is skipped" in rig.run("doctor").stdout

    write(rig.board, {"002-a.md": small('"002"', "pending")})
    assert any("set the tracker's `format: taskmd`" in line for line in complaints(rig))


def test_doctor_gives_the_states_of_a_board_with_columns_of_its_own(quick_rig):
    rig = quick_rig({"tools": {"lorenz": {}}})
    write(rig.board, {"config.yml": "tasks_dir: tasks\nstatuses: [ready, building, qa, shipped, archived]\n"})
    active, terminal, review = complaints(rig)
    assert active.startswith("error") and "`active_states: [ready, building]`" in active
    assert "`terminal_states: [shipped, Cancelled]`" in terminal
    assert review.startswith("error") and "no card could move to Review. Add it to `statuses`" in review

    write(rig.board, {"config.yml": "tasks_dir: tasks\nstatuses: 'a\n"})
    assert "config.yml:2: not valid YAML" in complaints(rig)[0]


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
