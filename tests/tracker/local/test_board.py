import os
import shutil
import subprocess
import sys
import threading

import pytest

from lorenz.sdk import Blocker, TrackerError
from lorenz.tracker.local import board as board_module
from lorenz.tracker.local import files, watching
from lorenz.tracker.local.board import Board
from tests.support.rig import until

TODO = "---\nstatus: Todo\n---\n# A task\n"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "board").mkdir()
    return tmp_path / "board"


def ids(listing):
    return [issue.id for issue in listing.issues]


def test_cards_are_listed_by_number_and_state_in_any_letter_case(folder):
    for name in ("BOARD-10.md", "board-2.MD", "BOARD-x.md", "BOARD-3.md.tmp", "README.md"):
        (folder / name).write_text(TODO)
    (folder / "BOARD-4.md").write_text(TODO.replace("Todo", "Done"))
    board = Board(folder)

    assert ids(board.listing([" TODO "])) == ["BOARD-2", "BOARD-10"]
    assert ids(board.by_ids(["board-4", "BOARD-99", "../BOARD-4", "ENG-1"])) == ["BOARD-4"]
    board.update_status("BOARD-2", "Done")
    assert "status: Done" in (folder / "board-2.MD").read_text()
    assert board.create("Next").id == "BOARD-11"


def test_a_missing_folder_is_empty_but_an_unreadable_one_is_an_error(tmp_path):
    assert ids(Board(tmp_path / "none").listing()) == []
    (tmp_path / "file").touch()
    with pytest.raises(TrackerError, match="failed to read board directory"):
        Board(tmp_path / "file").by_ids(["BOARD-1"])


def test_a_bad_card_is_named_and_is_not_gone(folder):
    (folder / "BOARD-1.md").write_text(TODO)
    (folder / "BOARD-2.md").write_text("---\nstatus: Todo\nlabels: [a\n---\n")
    (folder / "BOARD-3.md").write_bytes((TODO + "café").encode("latin-1"))
    (folder / "BOARD-4.md").write_text(TODO + "x" * files.MAX_CARD_BYTES)
    os.mkfifo(folder / "BOARD-5.md")
    (folder / "BOARD-6.md").symlink_to("nowhere")
    causes = [".md:3: board issue BOARD-2 has", ".md:5: board issue BOARD-3 is not UTF-8", "1 MiB", "regular", "link"]

    for listing in (Board(folder).listing(["Todo"]), Board(folder).by_ids([f"BOARD-{n}" for n in range(1, 7)])):
        assert ids(listing) == ["BOARD-1"]
        for cause, message in zip(causes, listing.unreadable.values(), strict=True):
            assert cause in message


def test_blockers_follow_their_cards_and_a_missing_one_has_no_state(folder):
    board = Board(folder)
    board.create("First")
    second = board.create("Second", labels=["UI"], priority=1, blocked_by=["1", "board-9"])
    assert (second.priority, second.labels, second.blockers[0].state) == (1, ("ui",), "Todo")

    board.update_status("BOARD-1", "Done")
    assert board.listing(["Todo"]).issues[0].blockers == (
        Blocker("BOARD-1", "BOARD-1", "Done", "completed"),
        Blocker("BOARD-9", "BOARD-9"),
    )


def test_only_changed_files_are_read_again(folder, monkeypatch):
    board, reads, read = Board(folder), [], files.read
    monkeypatch.setattr(files, "read", lambda path: reads.append(os.path.basename(path)) or read(path))
    for number in (1, 2, 3):
        (folder / f"BOARD-{number}.md").write_text(TODO)
    until("a quiet listing reads nothing", lambda: reads.clear() or (board.listing() and not reads))

    before = (folder / "BOARD-2.md").stat()
    (folder / "BOARD-2.md").write_text(TODO.replace("Todo", "Done"))  # The same size, inode and mtime.
    os.utime(folder / "BOARD-2.md", ns=(before.st_atime_ns, before.st_mtime_ns))
    (folder / "BOARD-3.md").unlink()
    assert ids(board.listing(["Todo"])) == ["BOARD-1"]
    assert reads == ["BOARD-2.md"]


def test_a_card_that_an_editor_is_writing_anew_is_not_gone(folder, monkeypatch):
    monkeypatch.setattr(board_module.time, "sleep", lambda _: (folder / "BOARD-1.md").write_text(TODO))
    assert ids(Board(folder).by_ids(["BOARD-1"])) == ["BOARD-1"]


def test_a_write_keeps_bytes_mode_link_and_creation_time(folder, tmp_path):
    original = b"\xef\xbb\xbf---\r\nowner: me # note\r\nstatus: Todo\r\n---\r\nabove\r\n# T\r\n"
    real = tmp_path / "real.md"
    real.write_bytes(original)
    real.chmod(0o640)
    (folder / "BOARD-1.md").symlink_to(real)
    before = Board(folder).listing().issues[0]

    def written_later():
        Board(folder).update_status("BOARD-1", "Review")
        Board(folder).update_status("BOARD-1", "Done")
        return Board(folder).listing().issues[0].updated_at > before.updated_at

    until("the file's time has moved", written_later)
    assert real.read_bytes() == original.replace(b"Todo", b"Done")
    assert real.stat().st_mode & 0o777 == 0o640
    assert (folder / "BOARD-1.md").is_symlink()
    assert Board(folder).listing().issues[0].created_at == before.created_at
    assert sorted(os.listdir(tmp_path)) == ["board", "real.md"]


def test_creation_time_is_not_the_time_of_the_last_edit(folder):
    created = Board(folder).create("Old").created_at
    os.utime(folder / "BOARD-1.md", (4e9, 4e9))
    issue = Board(folder).listing().issues[0]
    assert (issue.created_at, issue.updated_at[:4]) == (created, "2096")


def test_a_save_during_a_write_is_kept(folder, monkeypatch):
    (folder / "BOARD-1.md").write_text(TODO)
    saves, replace = [TODO + "By hand.\n"], files.replace

    def interrupted(*arguments):
        if saves:
            (folder / "BOARD-1.md").write_text(saves.pop())
        return replace(*arguments)

    monkeypatch.setattr(files, "replace", interrupted)
    Board(folder).update_status("BOARD-1", "Done")
    assert (folder / "BOARD-1.md").read_text() == TODO.replace("Todo", "Done") + "By hand.\n"


def test_a_write_past_the_size_limit_is_refused_and_loses_nothing(folder):
    (folder / "BOARD-1.md").write_text(TODO)
    with pytest.raises(TrackerError, match="1 MiB"):
        Board(folder).comment("BOARD-1", "x" * files.MAX_CARD_BYTES)
    assert [path.read_text() for path in folder.iterdir()] == [TODO]


def test_writers_in_several_processes_lose_nothing(folder):
    (folder / "BOARD-1.md").write_text(TODO)
    script = (
        "import sys; from lorenz.tracker.local.board import Board; board = Board(sys.argv[1])\n"
        "for n in range(15): board.comment('BOARD-1', 'hi'); board.create('New')"
    )
    writers = [subprocess.Popen([sys.executable, "-c", script, folder]) for _ in range(3)]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    assert len(Board(folder).read("BOARD-1")[1].comments) == 45
    assert ids(Board(folder).listing()) == [f"BOARD-{n}" for n in range(1, 47)]


@pytest.mark.parametrize("batches", sorted({watching.batches, watching.watchfiles_batches}, key=lambda f: f.__name__))
def test_the_watch_follows_a_folder_that_comes_late_or_is_replaced(tmp_path, monkeypatch, batches):
    monkeypatch.setattr(watching, "batches", batches)
    folder = tmp_path / "project" / "board"
    board, seen, stop = Board(folder), [None], threading.Event()
    watcher = threading.Thread(target=watching.watch, args=(board, lambda _: seen.append(ids(board.listing())), stop))

    def save_and_see(*numbers):
        folder.mkdir(parents=True, exist_ok=True)
        for count, number in enumerate(numbers, 1):
            (folder / f"BOARD-{number}.md").write_text(TODO)
            expected = [f"BOARD-{n}" for n in numbers[:count]]
            until(f"card {number} is noticed", lambda expected=expected: seen[-1] == expected)

    watcher.start()
    try:
        until("the watch is open", lambda: seen[-1] == [])
        save_and_see(1, 2)
        shutil.rmtree(folder)
        save_and_see(3, 4)
        folder.parent.rename(tmp_path / "old")
        save_and_see(5, 6)
        board.create("By link")
        until("the new card is noticed", lambda: "BOARD-7" in seen[-1])
    finally:
        stop.set()
        watcher.join()
