import pytest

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


@pytest.mark.parametrize(
    ("frames", "cause", "blames_a_release"),
    [
        ([b"1", b"Intend"], "it has 2 frames", False),
        ([b"1", b"Intend", b"", b'{"intent": "ru'], "not well-formed JSON", False),
        ([b"1", b"Intend", b"", b'{"intent": "new"}'], "'$.intent' does not fit its type. Its sender has a bug", True),
        ([b"2", b"Intend", b"", b"{}"], "another version of the wire format", True),
    ],
)
def test_the_warning_blames_another_release_only_where_that_can_be_the_cause(
    capfd, monkeypatch, frames, cause, blames_a_release
):
    monkeypatch.setattr(wire, "_reported", set())
    assert wire.decode("a", frames) is None
    warning = capfd.readouterr().err
    assert cause in warning and ("another release" in warning) == blames_a_release
