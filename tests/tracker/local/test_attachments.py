import os

import pytest

from lorenz.sdk import TrackerError
from tests.support.trackers.local.other_tools import BACKLOG_CARD, connect, open_board, write


def board_with(folder, description):
    write(folder, {"BOARD-1.md": f"---\nstatus: Todo\n---\n# A\n{description}\n"})
    return connect(folder)


def contents(client, issue_id="BOARD-1"):
    return [(each.name, b"".join(each.read()).decode()) for each in client.attachments(issue_id)]


def test_linked_files_come_once_each_and_those_of_people_s_comments_follow(tmp_path):
    names = ["a b.png", "c (1).log", "d.csv", "e.gif", "f.txt", "agent.txt"]
    write(tmp_path / "files", {name: name[0] for name in names})
    client = board_with(
        tmp_path,
        '![](files/a%20b.png "Shot") [log](<./files/c (1).log>) [again](files/../files/a%20b.png#top)\n'
        '[data]: files/d.csv\n<img src="files/e.gif"> [web](https://example.com/a.png) [gone](none.png)',
    )
    client.board.comment("BOARD-1", "[mine](files/agent.txt)")
    client.board.comment("BOARD-1", "[see](files/f.txt)", author="ann")

    assert contents(client) == [(name, name[0]) for name in names[:-1]]
    first = client.attachments("BOARD-1")[0]
    assert (first.link, first.size, first.id) == ("files/a%20b.png", 1, client.attachments("BOARD-1")[0].id)
    (tmp_path / "files/a b.png").write_text("new")
    assert client.attachments("BOARD-1")[0].id != first.id


def test_a_link_reaches_only_plain_files_inside_the_board(tmp_path):
    board = tmp_path / "board"
    write(tmp_path, {"secret": "s", "board-2/a": "s", "board/.env": "s", "board/BOARD-2.md": "s", "board/d/ok": "ok"})
    (board / "link").symlink_to(tmp_path / "secret")
    (board / "folder").symlink_to(tmp_path)
    os.mkfifo(board / "pipe")
    links = ["../secret", "%2e%2e/secret", "../board-2/a", f"{tmp_path}/secret", f"file://{tmp_path}/secret", "link"]
    links += ["folder/secret", "folder/../../secret", "pipe", "pipe/a", "d", ".", "#top", ".env", "BOARD-2.md", "a%00"]
    client = board_with(board, " ".join(f"[a]({link})" for link in [*links, "d/ok"]))
    assert contents(client) == [("ok", "ok")]

    listed = client.attachments("BOARD-1")[0]
    (board / "d/ok").unlink()
    (board / "d/ok").symlink_to(tmp_path / "secret")
    with pytest.raises(TrackerError, match="d/ok can't be read"):
        list(listed.read())


def test_a_board_at_the_top_of_a_repository_gives_only_its_assets(tmp_path):
    write(tmp_path, {".git/HEAD": "", "keys.json": "s", "assets/a.png": "a"})
    assert contents(board_with(tmp_path, "[k](keys.json) ![a](assets/a.png)")) == [("a.png", "a")]


@pytest.mark.parametrize("link", ["assets/a.png", "/assets/a.png", "../assets/a.png", "backlog/assets/a.png"])
def test_backlog_s_assets_are_beside_its_cards(tmp_path, link):
    card = BACKLOG_CARD.replace("None.", f"![]({link}) [no](../../secret) [no](/assets/../../secret)")
    files = {"backlog/tasks/task-2 - Uploads-retry.md": card, "backlog/assets/a.png": "a", "secret": "s"}
    assert contents(open_board(tmp_path, "backlog.md", files), "TASK-2") == [("a.png", "a")]
