import tempfile
import threading
from pathlib import Path
from queue import SimpleQueue

import pytest

from actors.link import Link
from lorenz.model.messages import ToolResult
from tests.support.memory import MIB

pytestmark = pytest.mark.capped
MORE_BYTES = 1536 << 20  # Each thread reserves 72 MiB, and a bus message is copied several times.


@pytest.fixture(autouse=True)
def open_routes(monkeypatch):
    monkeypatch.setattr("lorenz.web.routes.access_to", lambda _: "public")


@pytest.mark.slow
def test_a_bus_message_past_the_limit_is_refused_to_its_sender_and_one_under_it_arrives():
    with tempfile.TemporaryDirectory() as folder:
        sender, receiver = (Link(name, Path(folder), ["receiver"]) for name in ("sender", "receiver"))
        inbox = SimpleQueue()
        for link in (receiver, sender):
            threading.Thread(target=link.run, args=(inbox.put,), daemon=True).start()
        with pytest.raises(ValueError, match=r"a ToolResult of \d+ bytes is over the limit of 256 MiB"):
            sender.send("receiver", ToolResult({"rows": ["x" * MIB] * 256}))
        sender.send("receiver", ToolResult({"rows": ["x" * MIB] * 255}))
        assert inbox.get(timeout=100).message == ToolResult({"rows": ["x" * MIB] * 255})
