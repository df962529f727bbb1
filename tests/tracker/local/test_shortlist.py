import pytest

from lorenz.tracker.local import shortlist as shortlist_module
from lorenz.tracker.local.board import Board
from lorenz.tracker.local.shortlist import Shortlist


@pytest.fixture
def board(tmp_path, monkeypatch):
    """One that counts as large: BOARD-1 is to do, and BOARD-2 and BOARD-3 are done."""
    monkeypatch.setattr(shortlist_module, "SHARE_OF_TIME", 1e-12)
    monkeypatch.setattr(shortlist_module, "LONGEST_PAUSE_SECONDS", 3600)
    board = Board(tmp_path)
    for status in ("Todo", "Done", "Done"):
        board.create("A task", status=status)
    return board


def poll(shortlist, states=("Todo",)):
    return [issue.id for issue in shortlist.listing(states).issues]


def watched(board):
    shortlist = Shortlist(board)
    shortlist.mark_changed(set())
    assert poll(shortlist) == ["BOARD-1"]
    return shortlist


def test_between_full_polls_a_listed_card_and_one_that_the_watch_names_are_current(board):
    shortlist = watched(board)
    for name, status in (("BOARD-1", "Done"), ("BOARD-2", "Todo"), ("BOARD-3", "Todo")):
        board.update_status(name, status)
    shortlist.mark_changed({"BOARD-2", board.create("New").id})

    assert poll(shortlist) == ["BOARD-2", "BOARD-4"]
    assert poll(shortlist, ("Todo", "In Progress")) == ["BOARD-2", "BOARD-3", "BOARD-4"]


def test_a_change_that_sent_no_event_is_found_by_the_next_full_poll(board, monkeypatch):
    monkeypatch.setattr(shortlist_module, "LONGEST_PAUSE_SECONDS", 0)
    shortlist = watched(board)
    board.update_status("BOARD-3", "Todo")
    assert poll(shortlist) == ["BOARD-1", "BOARD-3"]


@pytest.mark.parametrize("notes", [[None], [None, set()]], ids=["closed", "opened again"])
def test_what_changed_while_the_watch_was_closed_is_found_at_once(board, notes):
    shortlist = watched(board)
    board.update_status("BOARD-3", "Todo")
    for note in notes:
        shortlist.mark_changed(note)
    assert poll(shortlist) == ["BOARD-1", "BOARD-3"]
