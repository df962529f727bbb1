"""`lorenz doctor` on a local board."""

from tests.support.first_use import complaints
from tests.support.trackers.local.other_tools import small, write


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
