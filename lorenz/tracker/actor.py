"""The Tracker: the only process that talks to a tracker. It has no settings; each request brings its own."""

import logging
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Hashable
from functools import partial

import msgspec

from actors.actor import Actor
from actors.link import Link
from actors.wire import Letter, Message, Tick
from lorenz.model.attachments import ListAttachments, ReadAttachment
from lorenz.model.messages import (
    COORDINATOR,
    Acknowledge,
    CallTool,
    CreateIssue,
    DescribeCall,
    Fetch,
    FetchComments,
    IssueMoved,
    ListComments,
    ListTools,
    MoveIssue,
    NotePosted,
    Notice,
    PostNote,
    ToolResult,
    TrackerChanged,
)
from lorenz.model.settings import TrackerSettings
from lorenz.remote.recent import Recent, RecentKeys
from lorenz.tracker import answers
from lorenz.tracker.connection import Connection
from lorenz.tracker.feed import Feed

IDLE_SECONDS = 600
RECALLED_REQUESTS, RECALLED_RESULTS, RECALLED_BYTES = 10_000, 256, 8 << 20
MAX_IN_FLIGHT = 128  # Of each kind of request. Those past it are taken when they are repeated.


class TrackerWorkDone(Message, frozen=True):
    """From a work thread to the inbox; never on the wire."""

    request: Message
    key: Hashable
    answer: Message | None


class _Warnings(logging.Handler):
    """Clients warn through `logging`, as of a comment that they pass over. People read the event log."""

    def __init__(self, notify: Callable[[Notice], None]) -> None:
        super().__init__(logging.WARNING)
        self._notify = notify

    def emit(self, record: logging.LogRecord) -> None:
        self._notify(Notice("tracker_warning", record.getMessage().encode(errors="replace").decode()))


class Tracker(Actor):
    tick_seconds = 60

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self._incarnation = uuid.uuid4().hex
        self._connections: dict[bytes, tuple[Connection, float]] = {}  # By settings, with the time of last use.
        self._in_flight: defaultdict[type[Message], dict[Hashable, Letter]] = defaultdict(dict)
        # So that a repeated request is answered and not run again. A result goes long before the fact that it ran.
        self._results = Recent[ToolResult](RECALLED_RESULTS, RECALLED_BYTES)
        self._ran = RecentKeys(RECALLED_REQUESTS)
        self._feed: Feed | None = None
        self._warnings = _Warnings(self._tell_coordinator)

    def on_start(self) -> None:
        logging.getLogger("lorenz").addHandler(self._warnings)

    def receive(self, letter: Letter) -> None:
        match request := letter.message:
            case CallTool() | CreateIssue() if result := self._results.get(request.id):
                self.link.reply(letter, result)
            case PostNote() if request.id in self._ran:
                self.link.reply(letter, NotePosted(request.id))
            case (
                Fetch() | FetchComments() | ListComments() | ListTools() | CallTool() | DescribeCall()
                | Acknowledge() | PostNote() | MoveIssue() | CreateIssue() | ListAttachments() | ReadAttachment()
            ):  # fmt: skip
                self._take(letter, self._connection(request.tracker))
            case TrackerWorkDone():
                self._finish(request)
            case Tick():
                self._drop_idle_connections()

    def on_stop(self) -> None:
        logging.getLogger("lorenz").removeHandler(self._warnings)
        if self._feed:
            self._feed.stop()

    def _take(self, letter: Letter, connection: Connection) -> None:
        match request := letter.message:
            case Fetch():
                if request.ids is None and request.watch:
                    self._watch(connection)
                key = letter.sender, request.id, request.ids, connection
                self._start(letter, key, lambda: answers.fetch(connection, request))
            case ListTools():
                work = partial(answers.list_tools, connection, self._incarnation, self._tell_coordinator)
                self._start(letter, (letter.sender, letter.ref, connection), work)
            case CallTool() | CreateIssue():
                may_have_run = request.incarnation != self._incarnation or request.id in self._ran
                self._start(letter, request.id, lambda: answers.call_tool(connection, request, may_have_run))
            case DescribeCall():
                self._start(letter, request.id, lambda: answers.describe_call(connection, request))
            case MoveIssue():
                move = request.id, request.issue_id, request.state
                self._start(letter, move, lambda: answers.move_issue(connection, request))
            case Acknowledge():
                self._start(letter, request.issue.id, lambda: answers.acknowledge(connection, request.issue))
            case FetchComments():
                self._start(letter, request.id, lambda: answers.fetch_comments(connection, request))
            case ListComments():
                self._start(letter, request.id, lambda: answers.list_comments(connection, request))
            case ListAttachments():
                self._start(letter, request.id, lambda: answers.list_attachments(connection, request))
            case ReadAttachment():
                self._start(letter, request.id, lambda: answers.read_attachment(connection, request))
            case PostNote():
                self._start(letter, request.id, lambda: answers.post_note(connection, request))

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
        if isinstance(done.request, CallTool | CreateIssue | PostNote):
            self._ran.add(done.request.id)
        if isinstance(done.answer, ToolResult):
            self._results.keep(done.answer.call, done.answer, len(msgspec.json.encode(done.answer)))
        if isinstance(done.request, PostNote):
            self.link.reply(letter, NotePosted(done.request.id))
        if isinstance(done.answer, Notice):
            self._tell_coordinator(done.answer)
        elif done.answer:
            self.link.reply(letter, done.answer)
        if isinstance(done.answer, IssueMoved) and not done.answer.error:
            self._tell_coordinator(TrackerChanged())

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
