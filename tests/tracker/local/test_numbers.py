import json
import shutil

from lorenz.tracker.local.board import Board
from tests.support.repos import git, make_repo
from tests.support.rig import until


def test_a_deleted_card_s_number_is_not_used_again_for_any_prefix(tmp_path):
    for expected in ("BOARD-1", "JOB-1", "BOARD-2", "JOB-2"):
        assert Board(tmp_path, expected[:-1]).create("Any").id == expected
        (tmp_path / f"{expected}.md").unlink()


def test_a_committed_board_keeps_its_highest_number_through_a_merge_and_git_clean(tmp_path):
    repo = make_repo(tmp_path / "app")
    board = Board(repo / "board")

    def commit_after_deleting(count):
        for _ in range(count):
            (repo / f"board/{board.create('Any').id}.md").unlink()
        git(repo, "add", "board")
        git(repo, "commit", "-m", "Cards")

    commit_after_deleting(1)
    git(repo, "switch", "-c", "other")
    commit_after_deleting(3)
    git(repo, "switch", "main")
    commit_after_deleting(1)
    git(repo, "merge", "other")

    assert board.create("Any").id == "BOARD-5"
    git(repo, "clean", "-fdx")
    assert board.create("Any").id == "BOARD-6"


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
