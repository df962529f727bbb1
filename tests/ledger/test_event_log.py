import json

from lorenz.ledger import event_log
from lorenz.model.runs import Event


def append(path, message):
    assert event_log.append_events(path, [Event(0, "note", message)]) is None


def test_the_log_rolls_behind_a_symlink_and_keeps_five_old_files(tmp_path, monkeypatch):
    monkeypatch.setattr(event_log, "ROLL_BYTES", 10)
    path = tmp_path / "log" / "lorenz.log"
    for number in range(1, 13):
        append(path, str(number))
    assert path.readlink().name == "lorenz.log.12"
    assert sorted(int(file.suffix[1:]) for file in path.parent.glob("lorenz.log.*")) == list(range(7, 13))
    assert json.loads(path.read_text()) == {"at": "1970-01-01T00:00:00.000Z", "event": "note", "message": "12"}


def test_a_plain_file_joins_the_series_and_its_half_line_spoils_no_other(tmp_path):
    path = tmp_path / "lorenz.log"
    path.write_text('{"at": "cut sh')
    append(path, "next")
    old, new = (tmp_path / "lorenz.log.1").read_text().splitlines()
    assert (path.is_symlink(), old, json.loads(new)["message"]) == (True, '{"at": "cut sh', "next")
