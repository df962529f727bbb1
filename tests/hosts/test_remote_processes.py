import pytest

from lorenz.hosts import remote_processes


@pytest.fixture
def waits(monkeypatch):
    monkeypatch.setattr(remote_processes.time, "sleep", (seconds := []).append)
    return seconds


def test_only_a_marked_job_is_waited_for_and_only_once(tmp_path, waits):
    remote_processes.wait_until_ended(tmp_path)
    remote_processes.mark(tmp_path, 15)
    remote_processes.wait_until_ended(tmp_path)
    remote_processes.wait_until_ended(tmp_path)
    assert waits == [15]


def test_a_mark_that_a_power_cut_left_empty_still_holds_the_slot(tmp_path, waits, capfd):
    (tmp_path / remote_processes.NAME).touch()
    remote_processes.wait_until_ended(tmp_path)
    assert waits == [remote_processes.USUAL_SECONDS]
    assert f"{tmp_path}/remote can't be read" in capfd.readouterr().err


def test_a_mark_that_cannot_be_deleted_is_reported(tmp_path, capfd):
    (tmp_path / remote_processes.NAME).mkdir()
    remote_processes.clear(tmp_path)
    assert f"{tmp_path}/remote could not be deleted" in capfd.readouterr().err
