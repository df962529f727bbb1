"""Real WebSockets on loopback for the chat stand-ins, and a way to hold a client's feed open against them."""

import asyncio
import json
import threading
import traceback
from concurrent.futures import Future
from contextlib import contextmanager, suppress

from tornado.httpserver import HTTPServer
from tornado.netutil import bind_sockets
from tornado.web import Application
from tornado.websocket import WebSocketClosedError, WebSocketHandler

from lorenz.model.messages import Notice, TrackerChanged
from lorenz.tracker.feed import Feed
from tests.support.rig import until


class SocketServer:
    """Calls the stand-in's `opened`, `received` and `closed`, under its lock."""

    def __init__(self, stand_in):
        self.stand_in, listeners, started = stand_in, bind_sockets(0, "127.0.0.1"), Future()
        self.url = f"ws://127.0.0.1:{listeners[0].getsockname()[1]}"
        self.peers = set()

        async def serve():
            server, ended = HTTPServer(Application([(r"/.*", Peer, {"server": self})])), asyncio.Event()
            server.add_sockets(listeners)
            started.set_result((asyncio.get_running_loop(), ended))
            await ended.wait()
            server.stop()
            for peer in list(self.peers):
                peer.cut()
            await asyncio.sleep(0.01)

        self._thread = threading.Thread(target=lambda: asyncio.run(serve()), daemon=True)
        self._thread.start()
        self.loop, self._ended = started.result()

    def close(self):
        self.loop.call_soon_threadsafe(self._ended.set)
        self._thread.join()


class Peer(WebSocketHandler):
    """`say`, `end` and `cut` are safe from any thread."""

    def initialize(self, server):
        self.server = server

    def say(self, frame):
        text = json.dumps(frame)

        def write():
            with suppress(WebSocketClosedError):
                self.write_message(text).add_done_callback(lambda sent: sent.cancelled() or sent.exception())

        self._soon(write)

    def end(self, code):
        self._soon(lambda: self.close(code))

    def cut(self):
        """As a network does, without a closing frame."""
        self._soon(lambda: self.ws_connection and self.ws_connection.stream.close())

    def open(self):
        self.set_nodelay(True)
        self.server.peers.add(self)
        self._tell("opened")

    def on_message(self, text):
        self._tell("received", text)

    def on_close(self):
        self.server.peers.discard(self)
        self._tell("closed")

    def _soon(self, action):
        with suppress(RuntimeError):  # The server has ended.
            self.server.loop.call_soon_threadsafe(action)

    def _tell(self, what, *details):
        stand_in = self.server.stand_in
        try:
            with stand_in.lock:
                getattr(stand_in, what)(self, *details)
        except Exception:
            stand_in.violations.append(traceback.format_exc())


class Watcher:
    """Stands for the Coordinator: it hears the feed, and polls only when told to."""

    def __init__(self, client):
        self.client, self.heard, self._polled, self._issues = client, [], 0, {}

    def errors(self):
        return [str(note) for note in self.heard if isinstance(note, Notice) and "watch_error" in str(note)]

    def states(self):
        wakes = sum(isinstance(note, TrackerChanged) for note in self.heard)
        if wakes > self._polled:
            self._polled, self._issues = wakes, self.client.by_states(self.client.rules.states).issues
        return {issue.id: issue.state for issue in self._issues}

    def sees(self, issue_id, state):
        until(f"{issue_id} is {state}", lambda: self.states().get(issue_id) == state)


@contextmanager
def watching(connection, wait=True):
    watcher = Watcher(connection.client())
    feed = Feed(connection, watcher.heard.append)
    try:
        if wait:
            until("the feed is open", lambda: any(isinstance(note, TrackerChanged) for note in watcher.heard))
            watcher.states()
        yield watcher
    finally:
        feed.stop()
