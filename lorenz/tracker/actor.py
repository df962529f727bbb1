"""The Tracker: the only process that talks to a tracker. It has no settings; each request brings its own."""

import time
import uuid
from collections import defaultdict, deque
from collections.abc import Callable, Hashable

import msgspec

from actors.actor import Actor, Tick
from actors.link import Link
from actors.wire import Letter, Message
from lorenz.model.messages import (
    COORDINATOR,
    Acknowledge,
    CallTool,
    Fetch,
    FetchComments,
    ListTools,
    NotePosted,
    Notice,
    PostNote,
    ToolResult,
)
from lorenz.model.settings import TrackerSettings
from lorenz.tracker import answers
from lorenz.tracker.connection import Connection
from lorenz.tracker.feed import Feed
from lorenz.tracker.recall import Recall

IDLE_SECONDS = 600
MAX_IN_FLIGHT = 128  # Of each kind of request. Those past it are taken when they are repeated.


class TrackerWorkDone(Message, frozen=True):
    """From a work thread to the inbox; never on the wire."""

    request: Message
    key: Hashable
    answer: Message | None


class Tracker(Actor):
    tick_seconds = 60

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self._incarnation = uuid.uuid4().hex
        self._connections: dict[bytes, tuple[Connection, float]] = {}  # By settings, with the time of last use.
        self._in_flight: defaultdict[type[Message], dict[Hashable, Letter]] = defaultdict(dict)
        self._recall = Recall()
        self._posted: deque[str] = deque(maxlen=100)
        self._feed: Feed | None = None

    def receive(self, letter: Letter) -> None:
        match request := letter.message:
            case Fetch():
                connection = self._connection(request.tracker)
                if request.ids is None and request.watch:
                    self._watch(connection)
                key = letter.sender, request.id, request.ids, connection
                self._start(letter, key, lambda: answers.fetch(connection, request))
            case ListTools():
                connection = self._connection(request.tracker)
                self._start(
                    letter,
                    (letter.sender, letter.ref, connection),
                    lambda: answers.list_tools(connection, self._incarnation, self._tell_coordinator),
                )
            case CallTool():
                self._call_tool(letter, request)
            case Acknowledge():
                connection = self._connection(request.tracker)
                self._start(letter, request.issue.id, lambda: answers.acknowledge(connection, request.issue))
            case FetchComments():
                connection = self._connection(request.tracker)
                self._start(letter, request.id, lambda: answers.fetch_comments(connection, request))
            case PostNote() if request.id in self._posted:
                self.link.reply(letter, NotePosted(request.id))
            case PostNote():
                connection = self._connection(request.tracker)
                self._start(letter, request.id, lambda: answers.post_note(connection, request))
            case TrackerWorkDone():
                self._finish(request)
            case Tick():
                self._drop_idle_connections()

    def on_stop(self) -> None:
        if self._feed:
            self._feed.stop()

    def _call_tool(self, letter: Letter, request: CallTool) -> None:
        if result := self._recall.result(request.id):
            self.link.reply(letter, result)
            return
        connection = self._connection(request.tracker)
        may_have_run = request.incarnation != self._incarnation or self._recall.has_run(request.id)
        self._start(
            letter, request.id, lambda: answers.call_tool(connection, request, may_have_run and not request.repeatable)
        )

    def _start(self, letter: Letter, key: Hashable, work: Callable[[], Message | None]) -> None:
        """Run `work` unless it is under way. Either way, this letter is now the one to answer."""
        in_flight = self._in_flight[type(letter.message)]
        if key not in in_flight:
            if len(in_flight) >= MAX_IN_FLIGHT:
                return
            self.in_background(lambda: TrackerWorkDone(letter.message, key, work()))
        in_flight[key] = letter

    def _finish(self, done: TrackerWorkDone) -> None:
        letter = self._in_flight[type(done.request)].pop(done.key)
        if isinstance(done.request, CallTool) and isinstance(done.answer, ToolResult):
            self._recall.keep(done.request.id, done.answer, len(msgspec.json.encode(done.answer)))
        if isinstance(done.request, PostNote):
            self._posted.append(done.request.id)
            self.link.reply(letter, NotePosted(done.request.id))
        if isinstance(done.answer, Notice):
            self._tell_coordinator(done.answer)
        elif done.answer:
            self.link.reply(letter, done.answer)

    def _connection(self, settings: TrackerSettings) -> Connection:
        key = msgspec.json.encode(settings)
        connection = self._connections[key][0] if key in self._connections else Connection(settings)
        self._connections[key] = connection, time.monotonic()
        return connection

    def _drop_idle_connections(self) -> None:
        watched = self._feed and self._feed.connection
        self._connections = {
            key: (connection, used)
            for key, (connection, used) in self._connections.items()
            if connection is watched or time.monotonic() - used < IDLE_SECONDS
        }

    def _watch(self, connection: Connection) -> None:
        if self._feed and self._feed.connection is connection:
            return
        if self._feed:
            self._feed.stop()
        self._feed = Feed(connection, self._tell_coordinator)

    def _tell_coordinator(self, message: Message) -> None:
        self.link.send(COORDINATOR, message)
