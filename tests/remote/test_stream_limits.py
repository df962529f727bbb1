import asyncio
import gzip
import socket
import tempfile
import threading
import tracemalloc
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from queue import SimpleQueue

import pytest
from msgspec.structs import replace
from tornado.httpclient import AsyncHTTPClient
from tornado.websocket import WebSocketHandler, websocket_connect

from actors.link import Link
from lorenz.hosts.local import LocalHost
from lorenz.hosts.script import run_script
from lorenz.model.messages import ToolResult
from lorenz.remote.errors import RemoteError
from lorenz.remote.http import HttpClient
from lorenz.session.acp import wire
from lorenz.tracker.chat.sockets import Closed, connected
from lorenz.web.handler import Handler
from lorenz.web.routes import listen
from lorenz.workflow.templates import SAMPLE_ISSUE, render_hook

pytestmark = pytest.mark.capped
MORE_BYTES = 1536 << 20  # Each thread reserves 72 MiB, and a bus message is copied several times.
MIB = 1 << 20


@contextmanager
def holding_under(limit):
    tracemalloc.start()
    yield
    assert tracemalloc.get_traced_memory()[1] < limit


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


def test_a_hook_takes_a_whole_card(tmp_path):
    description = "it's $(a) line\n".ljust(64) * (MIB // 64)
    hook = render_hook("printf %s {{ issue.description }} > out", replace(SAMPLE_ISSUE, description=description))
    assert run_script(LocalHost(), hook, str(tmp_path), 100_000).status == 0
    assert (tmp_path / "out").read_text() == description


def test_of_a_hooks_endless_output_only_the_ends_are_held(tmp_path):
    with holding_under(4 * MIB):
        result = run_script(LocalHost(), f"echo start; head -c {32 * MIB} /dev/zero", str(tmp_path), 170_000)
    assert result.status == 0 and result.length > 32 * MIB
    assert result.start.startswith("start") and len(result.start + result.end) == 32_768


class Length(Handler):
    def post(self):
        self.reply(len(self.body()))


class SocketLength(WebSocketHandler):
    def on_message(self, message):
        self.write_message(str(len(message)))


class SocketText(WebSocketHandler):
    def on_message(self, size):
        self.write_message('"'.ljust(int(size) - 1) + '"')


@pytest.fixture(autouse=True)
def open_routes(monkeypatch):
    monkeypatch.setattr("lorenz.web.routes.access_to", lambda _: "public")


def serve(ask):
    async def run():
        with socket.create_server(("127.0.0.1", 0)) as listener:
            listen(listener, [("/length", Length), ("/socket", SocketLength), ("/text", SocketText)], lambda: "")
            return await ask(f"127.0.0.1:{listener.getsockname()[1]}")

    return asyncio.run(run())


@pytest.mark.parametrize(
    ("size", "status", "answer"), [(4 * MIB, 200, b"4194304"), (4 * MIB + 1, 413, b"4 MiB"), (60 * MIB, 413, b"4 MiB")]
)
def test_an_http_body_of_no_stated_length(size, status, answer):
    def post(address):
        options = {"body_producer": lambda write: write(b" " * size), "request_timeout": 100, "raise_error": False}
        return AsyncHTTPClient().fetch(f"http://{address}/length", method="POST", **options)

    reply = serve(post)
    assert reply.code == status and answer in reply.body


def test_a_websocket_message_up_to_the_limit():
    async def talk(address):
        connection, answers = await websocket_connect(f"ws://{address}/socket"), []
        for size in (65_536, 65_537):
            connection.write_message("x" * size)
            answers.append(await connection.read_message())
        return answers, connection.close_code

    assert serve(talk) == (["65536", None], 1009)


def test_a_chat_services_message_up_to_the_limit():
    async def talk(address):
        async with connected("The socket", f"ws://{address}/text") as chat:
            await chat.send(10 * MIB)
            assert len(await chat.receive(str)) == 10 * MIB - 2
            await chat.send(10 * MIB + 1)
            with pytest.raises(Closed, match="it will be reopened"):
                await chat.receive(str)

    serve(talk)


def tracker_that_sends(status, megabytes, encoding):
    class Reply(BaseHTTPRequestHandler):
        def do_GET(self):
            body = gzip.compress(b" " * MIB) * megabytes
            self.send_response(status)
            self.send_header("Content-Encoding", encoding)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(gzip.compress(body) if "," in encoding else body)

    server = HTTPServer(("127.0.0.1", 0), Reply)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return HttpClient("demo", f"http://127.0.0.1:{server.server_port}", {})


def test_a_compressed_reply_up_to_the_limit():
    assert len(tracker_that_sends(200, 32, "gzip").request("GET").content) == 32 * MIB


@pytest.mark.parametrize(("status", "encoding"), [(200, "gzip"), (200, "gzip, gzip"), (302, "gzip"), (500, "gzip")])
def test_a_reply_that_unpacks_to_gigabytes_is_refused(status, encoding):
    with pytest.raises(RemoteError, match="reply is larger than 32 MiB"):
        tracker_that_sends(status, 2048, encoding).request("GET")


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
