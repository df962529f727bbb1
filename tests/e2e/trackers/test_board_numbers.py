"""A card's number is never given out twice, whatever the daemon has seen."""

import json
import shutil

from lorenz.tracker.local.board import Board
from tests.support.rig import until


def test_a_daemon_keeps_the_number_of_a_hand_written_card_but_doctor_and_a_dry_run_write_nothing(make_rig):
    rig = make_rig({"polling": {"interval_ms": 3_600_000}})
    rig.issue(7, status="Backlog")
    assert rig.run("--once", "--dry-run").returncode == 0
    assert "1 card(s)" in rig.run("doctor", "--live").stdout
    assert [path.name for path in rig.board.iterdir()] == ["BOARD-7.md"]

    rig.serve()
    highest = rig.board / ".issued/highest"
    until("the first card's number is kept", highest.exists)
    rig.issue(9, status="Backlog")
    until("the second card's number is kept", lambda: "BOARD-9" in highest.read_text())
    (rig.board / "BOARD-9.md").unlink()

    assert rig.run("add", "Next", "--status", "Backlog").stdout == "BOARD-10\n"


def test_add_and_a_starting_daemon_skip_the_numbers_that_only_the_history_knows(make_rig):
    rig = make_rig()
    rig.issue(4, "done")
    assert rig.run("--once").returncode == 0
    assert [run["issue_identifier"] for run in json.loads(rig.run("runs", "--json").stdout)["runs"]] == ["BOARD-4"]
    shutil.rmtree(rig.board)

    assert rig.run("add", "Next").stdout == "BOARD-5\n"

    shutil.rmtree(rig.board)
    rig.board.mkdir()
    assert rig.run("--once").returncode == 0
    assert Board(rig.board).create("As a tool would").id == "BOARD-5"
