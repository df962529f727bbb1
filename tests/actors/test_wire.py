from actors import wire
from actors.tree import Intend


def test_a_dropped_message_is_reported_once_for_each_kind_without_its_values(capfd, monkeypatch):
    monkeypatch.setattr(wire, "_reported", set())
    for _ in range(3):
        assert wire.decode("a", [*wire.encode(Intend("run"))[:3], b'{"intent": "hunter2"}']) is None
        assert wire.decode("a", [b"1", b"New\x1b[2J", b"", b"{}"]) is None
    unreadable, unknown = capfd.readouterr().err.splitlines()
    assert "'Intend'" in unreadable and "$.intent" in unreadable and "hunter2" not in unreadable
    assert "no such kind" in unknown and unknown.isprintable()
