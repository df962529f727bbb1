import os

import pytest

from lorenz.ledger.event_log import append_events
from lorenz.ledger.registration import register
from lorenz.model.private_folders import HOME_FOLDERS, close_home
from lorenz.model.runs import Event


@pytest.fixture(autouse=True)
def no_umask(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    before = os.umask(0)
    yield
    assert os.umask(before) == 0


def open_to_others(top):
    return [path for path in (top, *top.rglob("*")) if path.stat().st_mode & 0o077]


def test_what_a_start_makes_is_closed(tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/WORKFLOW.md").touch()
    register(tmp_path / "project/WORKFLOW.md")
    assert append_events(tmp_path / ".lorenz/log/lorenz.log", [Event(0, "started", "")]) is None
    assert open_to_others(tmp_path / ".lorenz") == open_to_others(tmp_path / "project/.lorenz") == []


def test_what_was_left_open_is_closed(tmp_path):
    for name in HOME_FOLDERS:
        (tmp_path / ".lorenz" / name).mkdir(parents=True)
    close_home()
    assert open_to_others(tmp_path / ".lorenz") == []


def test_the_users_own_folders_keep_their_modes(tmp_path):
    for name in (".lorenz/mine", "shared"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / ".lorenz/log").symlink_to(tmp_path / "shared")
    close_home()
    for log in (".lorenz/mine/a.log", ".lorenz/log/b.log", "shared/new/deep/c.log"):
        assert append_events(tmp_path / log, [Event(0, "started", "")]) is None
    modes = [(tmp_path / name).stat().st_mode & 0o777 for name in (".lorenz/mine", "shared", "shared/new")]
    assert modes == [0o777, 0o777, 0o700]
