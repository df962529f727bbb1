from lorenz.tracker.local.board import Board
from tests.support.repos import git, make_repo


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
