"""The tracker client of a chat service. A subclass supplies the transport and its own records."""

import re
import threading
import time
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial
from typing import Any

from lorenz.model.issue import state_key
from lorenz.model.time import iso
from lorenz.remote.errors import best_effort
from lorenz.remote.limiter import tool_call
from lorenz.remote.signature import user_name
from lorenz.sdk import (
    Attachment,
    Comment,
    Issue,
    Listing,
    NewComments,
    NewIssue,
    ToolError,
    TrackerClient,
    TrackerError,
)
from lorenz.tracker.chat.fold import Reading, discussion, part_text
from lorenz.tracker.chat.mirror import Mirror
from lorenz.tracker.chat.posts import NOTICE, PART, PART_OF, File, Key, Post, order
from lorenz.tracker.chat.quoting import in_full, in_prompt
from lorenz.tracker.chat.rules import Rules
from lorenz.tracker.chat.source import Source
from lorenz.tracker.chat.text import CONTINUED, first_line, split, status_named
from lorenz.tracker.issues import state_type_by_name

CATCH_UP_SECONDS = 1.5  # Between the pages of a sweep, which keeps it within Slack's 50 a minute.
MAX_ADDITIONS = 20
MAX_TITLE = 500  # With its origin it fits one message, also when it is escaped.


class ChatClient(TrackerClient):
    prefix: str  # Of an identifier.
    key_pattern: str  # Of an issue's id.
    message_limit: int
    history_name: str
    bad_id: str
    no_issue: str

    def __init__(self, rules: Rules, source: Source) -> None:
        super().__init__(rules.settings)
        self.rules, self.mirror = rules, Mirror(source, rules)
        self.channels: list[str] = self.settings.options["channels"]
        self._wake: Callable[..., None] | None = None
        self._stop: threading.Event | None = None  # Set by `watch`, which only a daemon calls.
        self._catch_up: threading.Timer | None = None
        self._writing: dict[Key, threading.RLock] = {}
        self._displayed: dict[Key, object] = {}
        self._displaying = threading.Lock()

    @abstractmethod
    def url(self, key: Key) -> str | None: ...

    @abstractmethod
    def post(self, key: Key, text: str) -> None: ...

    @abstractmethod
    def post_part(self, channel: str, title: str, origin: str, replies: Sequence[str]) -> Key:
        """Start a thread whose root is a PART record. `origin` is one line, whose hashtags are the part's labels."""

    @abstractmethod
    def post_status(self, key: Key, state: str, actor: str | None) -> None: ...

    @abstractmethod
    def send_reaction(self, key: Key, emoji: str, present: bool) -> None: ...

    @abstractmethod
    def mark_pickup(self, key: Key) -> bool: ...

    @abstractmethod
    def listen(self, changed: Callable[..., None], stop: threading.Event) -> None:
        """For the life of one socket. It returns if the service asks for a new one, and raises at any other end."""

    @abstractmethod
    def display_name(self, post: Post) -> str: ...

    @abstractmethod
    def markdown(self, post: Post) -> str:
        """A post's text as Markdown, for people to read elsewhere. Empty if it is only a notice of the service's."""

    @abstractmethod
    def download(self, file: File) -> Iterable[bytes]: ...

    def stores(self, file: File) -> bool:
        return bool(file.url)

    def literal(self, text: str) -> str:
        """What to send so that the text reads back as it is."""
        return text

    def update_display(self, key: Key) -> None:
        """Bring what Lorenz shows in a thread up to date with its state."""
        reading = self.current(key)
        own, fitting = reading.root.own_reactions, self.rules.emoji_for(reading.state)
        if fitting and own.isdisjoint(fitting):
            self.react(key, fitting[0], True)
        for emoji in own.intersection(self.rules.emoji_states).difference(fitting):
            self.react(key, emoji, False)

    def by_states(self, states: Sequence[str]) -> Listing:
        wanted = set(map(state_key, states))
        readings, faults = self.scan(self.channels, dormant_too=any(map(self.rules.is_finished, states)))
        issues = (self.issue(key, reading) for key, reading in readings.items() if state_key(reading.state) in wanted)
        failures = [faults.pop(channel) for channel in self.channels if channel in faults]
        return Listing(tuple(issues), faults, "; ".join(failures) or None)

    def by_ids(self, ids: Sequence[str]) -> Listing:
        keys = dict.fromkeys(key for key in map(self.parse, ids) if key and key.channel in self.channels)
        readings, faults = self.mirror.look_up(list(keys))
        self._update_displays_later(readings)
        return Listing(tuple(self.issue(key, reading) for key, reading in readings.items()), self._named(faults))

    def watch(self, changed: Callable[..., None], stop: threading.Event) -> None:
        self._stop = stop
        while not stop.is_set():
            began = time.monotonic()
            self.listen(changed, stop)
            stop.wait(1 - (time.monotonic() - began))

    def acknowledge(self, issue: Issue) -> bool:
        key = self.key(issue.id)
        with tool_call(), self.writing(key):
            return self.mark_pickup(key)

    def new_comments(self, issue_id: str, cursor: str) -> NewComments:
        # Events may overtake each other, and the cursor must not pass one that is still on its way.
        reading = self.mirror.read(self.key(issue_id))
        posts = [post for post in (reading.steering if reading else ()) if order(post.id) > order(cursor)]
        comments = (
            Comment(post.at, user_name(post.author_name or post.author), in_prompt(post.words, post)) for post in posts
        )
        return NewComments(tuple(comments), posts[-1].id if posts else cursor)

    def all_comments(self, issue_id: str) -> Sequence[Comment]:
        key = self.key(issue_id)
        # While a socket is open, looking it up takes no request. If that finds nothing, a read says why.
        reading = self.mirror.look_up([key])[0].get(key) or self.fresh(key)
        return [
            Comment(post.at, self._author(post), text)
            for post in discussion(reading, self.rules)
            if (text := in_full(self.markdown(post), post))
        ]

    def attachments(self, issue_id: str) -> Sequence[Attachment]:
        key = self.key(issue_id)
        known = self.mirror.look_up([key])[0].get(key) if self.mirror.is_live() else None
        if known and not _posts_with_files(known):
            return ()
        # The mirror's copy is not enough: its signed addresses may have expired, and an event may not describe a file
        # in full.
        reading = self.mirror.read(key)
        posts = _posts_with_files(reading) if reading else ()
        files = {file.id: file for post in posts for file in post.all_files if self.stores(file)}
        return [
            Attachment(id=file.id, name=file.name, read=partial(self.download, file), size=file.size, link=file.link)
            for file in files.values()
        ]

    def comment(self, issue_id: str, markdown: str) -> bool:
        key = self.key(issue_id)
        with tool_call(), self.writing(key):
            for index, message in enumerate(self._messages(markdown)):
                self.post(key, CONTINUED + message if index else message)
        return True

    def create_issue(self, new: NewIssue, made: Callable[[str, str], None]) -> None:
        if len(new.title.splitlines()) != 1 or len(new.title) > MAX_TITLE:
            raise ToolError(f"the title must be one line of at most {MAX_TITLE} characters")
        parent = self.key(new.parent.id)
        origin = " ".join((f"{PART_OF}{self._link(parent)}", *(f"#{label}" for label in new.parent.labels)))
        after = "\n".join(f"After {self._link(self.key(blocker))}" for blocker in new.blockers)
        replies = [
            *self._messages(f"{new.body}\n\n{after}".strip()),
            f"status: {self.literal(self.rules.first_active)}",
        ]
        key = self.post_part(parent.channel, new.title, origin, replies)
        made(str(key), self.identifier(key))
        self.mirror.mark_stale(key)
        self.wake()

    def move(self, issue_id: str, state: str) -> None:
        key, state = self.key(issue_id), self.known_state(state)
        with self.writing(key):
            if self.fresh(key).state != state:  # Or a repeat would post a second record.
                self.set_status(key, state)

    def scan(self, channels: Sequence[str], dormant_too: bool) -> tuple[dict[Key, Reading], dict[str, str]]:
        readings: dict[Key, Reading] = {}
        faults: dict[str, str] = {}
        failures = []
        with ThreadPoolExecutor(8) as pool:
            scans = {name: pool.submit(copy_context().run, self.mirror.scan, name, dormant_too) for name in channels}
        for channel, scan in scans.items():
            try:
                found, unreadable = scan.result()
            except TrackerError as error:
                failures.append(f"channel {channel}: {error}")
                found, unreadable = {}, {channel: failures[-1]}
            readings, faults = readings | found, faults | unreadable
        if failures and len(failures) == len(channels):
            raise TrackerError(f"{self.history_name} failed for all channels: {'; '.join(failures)}")
        if not failures and self.mirror.is_catching_up():
            self._wake_soon()
        self._update_displays_later(readings)
        return dict(sorted(readings.items(), key=lambda item: order(item[0].root))), self._named(faults)

    def issue(self, key: Key, reading: Reading) -> Issue:
        root, request, is_part = reading.root, reading.request, reading.root.record == PART
        return Issue(
            id=str(key),
            identifier=self.identifier(key),
            title=(str(root.payload.get("title", "")) if is_part else first_line(request.words)) or key.root,
            description=_description(reading, self.rules),
            state=reading.state,
            state_type=state_type_by_name(reading.state) or "backlog",
            labels=tuple(dict.fromkeys(root.labels + request.labels)),
            url=self.url(key),
            created_at=iso(root.at),
            issue_event_cursor=reading.cursor,
        )

    def identifier(self, key: Key) -> str:
        return f"{self.prefix}-{key.channel}-{key.root.replace('.', '-')}"

    def parse(self, name: str) -> Key | None:
        """An id or an identifier."""
        name = name.strip()
        if name.startswith(f"{self.prefix}-"):
            name = name.partition("-")[2].replace("-", ":", 1).replace("-", ".")
        return Key(*name.split(":")) if re.fullmatch(self.key_pattern, name) else None

    def key(self, name: str) -> Key:
        key = self.parse(name)
        if not key:
            raise ToolError(self.bad_id)
        if key.channel not in self.channels:
            raise ToolError(f"channel '{key.channel}' is not a configured tracker channel")
        return key

    def fresh(self, key: Key) -> Reading:
        if reading := self.mirror.read(key):
            return reading
        raise ToolError(f"no tracked issue at {key}: {self.no_issue}")

    def current(self, key: Key) -> Reading:
        return (None if self.mirror.is_stale(key) else self.mirror.known(key)) or self.fresh(key)

    def writing(self, key: Key) -> threading.RLock:
        """One writer to a thread at a time, or two could both find a record missing and post it."""
        return self._writing.setdefault(key, threading.RLock())

    def react(self, key: Key, emoji: str, present: bool) -> None:
        self.send_reaction(key, emoji, present)
        self.mirror.reacted(key, emoji, present)

    def known_state(self, name: str) -> str:
        if state := self.rules.resolve(name):
            return state
        raise ToolError(f"unknown status '{name}': use one of {', '.join(self.rules.states)}")

    def set_status(self, key: Key, name: str, actor: str | None = None) -> str:
        state = self.known_state(name)
        with self.writing(key):
            self.fresh(key)
            self.post_status(key, state, actor)
            self.wake(key)
            self._try_updating_display(key)
        return state

    def wake(self, *changed: Key) -> None:
        if wake := self._wake:
            wake(*(str(key) for key in changed if self.mirror.known(key)))

    @contextmanager
    def pushed(self, changed: Callable[..., None], since: float) -> Iterator[None]:
        """Use it for as long as a socket is open that has missed no event `since`."""
        self._wake, self.mirror.live_since = changed, since
        try:
            changed()
            yield
        finally:
            self._wake, self.mirror.live_since = None, float("inf")

    def _messages(self, markdown: str) -> list[str]:
        """Lorenz's own text, in pieces of which none reads as a status."""
        chunks = split(self.literal(markdown), self.message_limit - len(f"{CONTINUED}» "))
        return [f"» {chunk}" if status_named(chunk) else chunk for chunk in chunks]

    def _author(self, post: Post) -> str:
        if post.source != "lorenz":
            return user_name(self.display_name(post))
        return "lorenz" if post.record == NOTICE else "agent"

    def _link(self, key: Key) -> str:
        return self.url(key) or self.identifier(key)

    def _named(self, faults: dict[str, str]) -> dict[str, str]:
        keys = {name: self.parse(name) for name in faults}
        return {name: f"{self.identifier(key)}: {faults[name]}" if key else faults[name] for name, key in keys.items()}

    def _wake_soon(self) -> None:
        if self._catch_up:
            self._catch_up.cancel()
        timer = self._catch_up = threading.Timer(CATCH_UP_SECONDS, self.wake)
        timer.daemon = True
        timer.start()

    def _update_displays_later(self, readings: dict[Key, Reading]) -> None:
        """Updates the threads in the background, once for each change. Only a daemon does: `doctor` changes nothing."""
        if not self._stop or self._stop.is_set():
            return
        needs = {key: (r.state, r.mistyped, r.rewritten) for key, r in readings.items()}
        due = [key for key, need in needs.items() if self._displayed.get(key) != need]
        self._displayed |= needs

        def update_each() -> None:
            with self._displaying:
                for key in due:
                    self._try_updating_display(key)

        if due:
            in_background(update_each)

    def _try_updating_display(self, key: Key) -> None:
        with self.writing(key), best_effort(f"updating the marks on {key}"):
            self.update_display(key)


def in_background(work: Callable[..., None], *arguments: Any) -> None:
    threading.Thread(target=best_effort(work.__name__)(work), args=arguments, name="tracker-chat", daemon=True).start()


def _description(reading: Reading, rules: Rules) -> str:
    """A run is steered only by what follows its issue's cursor, so the replies up to there belong here."""
    root, request, additions = reading.root, reading.request, reading.additions
    parts = [in_prompt(request.text, request)]
    if root.record == PART and (text := part_text(reading.replies, rules)):
        parts.append(text)
    if request is not root:
        parts.append(f"(thread root) {in_prompt(root.text, root)}")
    if len(additions) > MAX_ADDITIONS:
        parts.append(f"({len(additions) - MAX_ADDITIONS} earlier replies are only in the thread)")
    for post in additions[-MAX_ADDITIONS:]:
        parts.append(f"(later reply from {post.author_name or post.author}) {in_prompt(post.words, post)}")
    return "\n\n".join(parts)


def _posts_with_files(reading: Reading) -> list[Post]:
    """The posts with files among those that the agent is shown, the issue's own first."""
    replies = sorted((*reading.steering, *reading.additions), key=lambda post: order(post.id))
    return [post for post in (reading.request, reading.root, *replies) if post.all_files]
