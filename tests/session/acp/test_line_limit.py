import pytest

from lorenz.session.acp import wire
from tests.support.memory import MIB, holding_under

pytestmark = pytest.mark.capped
MORE_BYTES = 1536 << 20  # Each thread reserves 72 MiB, and a bus message is copied several times.


def test_an_acp_line_is_whole_up_to_the_limit_and_an_endless_one_is_cut():
    def line(size):
        splitter, piece = wire.LineSplitter(), b"x" * (1 << 16)
        splitter.feed(b'"')
        for _ in range((size - 2) // len(piece)):
            splitter.feed(piece)
        (whole,) = splitter.feed(piece[: (size - 2) % len(piece)] + b'"\n')
        return whole.cut, len(wire.decode(whole.data))

    assert line(8 * MIB) == (False, 8 * MIB - 2)
    with holding_under(32 * MIB):
        assert line(8 * MIB + 1) == line(64 * MIB) == (True, MIB + len("[truncated]") - 2)


@pytest.fixture(autouse=True)
def open_routes(monkeypatch):
    monkeypatch.setattr("lorenz.web.routes.access_to", lambda _: "public")
