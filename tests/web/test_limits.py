import asyncio
import socket

import pytest
from tornado.httpclient import AsyncHTTPClient
from tornado.websocket import WebSocketHandler, websocket_connect

from lorenz.tracker.chat.sockets import Closed, connected
from lorenz.web.handler import Handler
from lorenz.web.routes import listen
from tests.support.memory import MIB

pytestmark = pytest.mark.capped
MORE_BYTES = 1536 << 20  # Each thread reserves 72 MiB, and a bus message is copied several times.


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
