"""The copy in memory of the threads that are issues, kept true at a cost that does not grow with history.

The first scan reads a channel whole. After that a poll reads the newest page and one older page, so that a sweep
goes round the history, and rereads only the threads whose roots show new activity. While a socket delivers every
event, what was checked since it opened is trusted without a request, for `trust_seconds`.
"""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from msgspec.structs import replace

from lorenz.remote.limiter import is_tool_call
from lorenz.sdk import TrackerError
from lorenz.tracker.chat.fold import Reading, fold, is_marked
from lorenz.tracker.chat.posts import PART, Key, Post, Thread, order, successor
from lorenz.tracker.chat.quoting import in_prompt
from lorenz.tracker.chat.rules import Rules
from lorenz.tracker.chat.source import Source, Unreadable

log = logging.getLogger(__name__)

NEVER = -math.inf
DAY = 86_400
MAX_PAGES = 500
DORMANT_READS_PER_POLL = 3
TOOL_WAIT_SECONDS = 3  # How long a query waits for a slow poll, before it uses the copy as it is.


@dataclass
class _Copy:
    thread: Thread
    reading: Reading | None = None
    activity: tuple[int, str] | None = None  # The root's, when the replies were read.
    read_at: float = NEVER
    checked_at: float = NEVER
    doubted_at: float = NEVER
    dormant: bool = False  # It looks long finished, so its first read can wait.

    @property
    def stale(self) -> bool:
        return self.doubted_at >= self.read_at


@dataclass
class _Channel:
    newest: str = "0"
    head_checked_at: float = NEVER
    swept_at: float = NEVER  # When the last whole sweep began.
    sweep: tuple[float, str] | None = None  # The one under way: when it began, and where it goes on.
    unreadable: dict[str, str] = field(default_factory=dict)
    scanning: threading.Lock = field(default_factory=threading.Lock)


class Mirror:
    """Safe from any thread. No request is made under its lock."""

    def __init__(self, source: Source, rules: Rules) -> None:
        options = rules.settings.options
        self._source, self._rules = source, rules
        self._window = options["scan_lookback_days"] * DAY or math.inf
        self._trust_seconds = options["reconcile_interval_ms"] / 1000
        self._recent: float = time.time() - options["reply_lookback_days"] * DAY
        self._channels = {channel: _Channel() for channel in options["channels"]}
        self._copies: dict[Key, _Copy] = {}
        self._no_issues: dict[Key, tuple[int, str] | None] = {}  # Threads that were read in vain, by activity.
        self._lock = threading.RLock()
        self.live_since = math.inf  # Threads that were read and are no issues, with their activity at that time.

    def scan(self, channel: str, dormant_too: bool) -> tuple[dict[Key, Reading], dict[str, str]]:
        """The channel's issues, and what could not be read."""
        state = self._channels[channel]
        if state.scanning.acquire(timeout=TOOL_WAIT_SECONDS if is_tool_call() else -1):
            try:
                self._sweep(channel, state)
            finally:
                state.scanning.release()
        elif state.swept_at == NEVER:
            raise TrackerError("its history is still being read for the first time; try again in a minute")
        stale = [(key, copy) for key, copy in self._in(channel) if copy.stale]
        dormant = [key for key, copy in stale if copy.dormant][: None if dormant_too else DORMANT_READS_PER_POLL]
        faults = self._read_each([key for key, copy in stale if not copy.dormant] + dormant)
        faults |= {str(Key(channel, root)): fault for root, fault in state.unreadable.items()}
        read = ((key, copy.reading) for key, copy in self._in(channel) if copy.read_at > NEVER)
        return {key: r for key, r in read if r and self._in_window(r.root) and str(key) not in faults}, faults

    def look_up(self, keys: Sequence[Key]) -> tuple[dict[Key, Reading], dict[str, str]]:
        began = time.monotonic()

        def needs_read(key: Key) -> bool:
            copy = self._copies.get(key)
            return not copy or copy.stale or not (copy.checked_at >= began or self._trusts(copy.checked_at))

        def is_unconfirmed(key: Key) -> bool:
            """Its copy shows no change, but is too old to be trusted."""
            copy = self._copies.get(key)
            return copy is not None and not copy.stale and needs_read(key)

        # One page of history confirms all the unchanged threads on it.
        quiet = list(filter(is_unconfirmed, keys))
        for key in sorted(quiet, key=lambda key: order(key.root), reverse=True) if len(quiet) > 1 else ():
            if is_unconfirmed(key):
                with suppress(Unreadable):  # The read below says so of each thread.
                    self._page(key.channel, successor(key.root))
        faults = self._read_each(list(filter(needs_read, keys)))
        return {key: r for key in keys if (r := self.known(key)) and str(key) not in faults}, faults

    def read(self, key: Key) -> Reading | None:
        with self._lock:
            # Made now, so that it takes the events that come during the read.
            copy = self._copies.setdefault(key, _Copy(Thread(key.root)))
        began = time.monotonic()
        posts = self._source.thread(key)
        with self._lock:
            copy = self._copies.setdefault(key, copy)
            self._take(copy, posts, began)
            is_being_written = any(post.record == PART for post in posts)  # Its copy must take the replies to come.
            if not (copy.reading or copy.stale or is_being_written):
                del self._copies[key]
                self._no_issues[key] = copy.activity
            return copy.reading

    def known(self, key: Key) -> Reading | None:
        copy = self._copies.get(key)
        return copy.reading if copy else None

    def holds(self, key: Key) -> bool:
        return key in self._copies

    def is_stale(self, key: Key) -> bool:
        copy = self._copies.get(key)
        return bool(copy and copy.stale)

    def is_live(self) -> bool:
        return self.live_since < math.inf

    def is_catching_up(self) -> bool:
        """A socket is open, and a sweep for what it missed is under way."""
        return self.is_live() and any(
            state.swept_at > NEVER and (state.sweep or state.swept_at < self.live_since)
            for state in self._channels.values()
        )

    def mark_stale(self, key: Key) -> None:
        """Have the next poll read this thread."""
        with self._lock:
            copy = self._copies.setdefault(key, _Copy(Thread(key.root)))
            copy.doubted_at, copy.dormant = time.monotonic(), False

    def on_post(self, key: Key, post: Post) -> bool:
        """A message was posted or edited. True if a poll is worthwhile."""
        with self._lock:
            copy = self._copies.get(key)
            if copy and post.id != key.root:
                return self._change(copy, lambda thread: thread.with_event(post, time.monotonic()))
            # An event's root comes without its reactions, so roots are only ever read.
            root = copy and copy.thread.root
            if (
                matters := _shown(root) != _shown(post)
                if root
                else bool(copy) or post.mentions_bot or post.record == PART
            ):
                self.mark_stale(key)
            return matters

    def deleted(self, key: Key, post_id: str) -> bool:
        with self._lock:
            copy = self._copies.get(key)
            return bool(copy and self._change(copy, lambda thread: thread.without(post_id)))

    def wrote(self, key: Key, post: Post) -> None:
        with self._lock:
            if copy := self._copies.get(key):
                self._change(copy, lambda thread: thread.seen(post, time.monotonic()))

    def reacted(self, key: Key, emoji: str, present: bool) -> None:
        with self._lock:
            if (copy := self._copies.get(key)) and (root := copy.thread.root):
                reactions = root.own_reactions | {emoji} if present else root.own_reactions - {emoji}
                self.wrote(key, replace(root, own_reactions=reactions))

    def on_reaction(self, key: Key, emoji: str, present: bool) -> bool:
        """Takes in a reaction of the bot's own. It is a change unless this process made it."""
        reading = self.known(key)
        if reading and (emoji in reading.root.own_reactions) == present:
            return False
        self.mark_stale(key)
        return True

    def _sweep(self, channel: str, state: _Channel) -> None:
        began, is_first = time.monotonic(), state.swept_at == NEVER
        if not self._trusts(state.head_checked_at):
            known = state.newest
            newest, older = self._page(channel, None)
            for _ in range(MAX_PAGES):
                if not older or order(older) <= order(known):
                    break
                older = self._page(channel, older)[1]
            else:
                log.warning(
                    "Channel %s was read back %d pages only. Set tracker.scan_lookback_days.", channel, MAX_PAGES
                )
            state.newest, state.head_checked_at = newest, began
            if not older or is_first:
                state.swept_at, state.sweep = began, None
                return
            state.sweep = state.sweep or (began, older)
        elif not state.sweep and not self._trusts(state.swept_at):
            older = self._page(channel, None)[1]
            state.swept_at, state.sweep = (state.swept_at, (began, older)) if older else (began, None)
        if state.sweep:
            started, older = state.sweep[0], self._page(channel, state.sweep[1])[1]
            state.swept_at, state.sweep = (state.swept_at, (started, older)) if older else (started, None)

    def _page(self, channel: str, before: str | None) -> tuple[str, str | None]:
        """Take in one page. Returns its newest id, and the id to go on from."""
        began = time.monotonic()
        page = self._source.history(channel, before)
        if page.older and before and order(page.older) >= order(before):
            raise TrackerError(f"{self._rules.dialect}_pagination_repeated_cursor: a page of history came twice")
        listed = {post.id for post in page.posts}

        def is_covered(root: str) -> bool:
            return order(page.older or "0") <= order(root) < order(before or "Infinity")

        with self._lock:
            state = self._channels[channel]
            others = {root: fault for root, fault in state.unreadable.items() if not is_covered(root)}
            state.unreadable = others | page.unreadable
            for key, copy in self._in(channel):
                is_missing_from_page = key.root not in listed and is_covered(key.root)
                if is_missing_from_page and not copy.stale and copy.checked_at < began:
                    self.mark_stale(key)
            for post in page.posts:
                if post.id == post.thread:
                    self._listed(Key(channel, post.id), post, began)
        return max(listed, key=order, default="0"), page.older if all(map(self._in_window, page.posts)) else None

    def _listed(self, key: Key, root: Post, began: float) -> None:
        copy = self._copies.get(key)
        if not copy:
            if not self._may_be_issue(key, root):
                return
            shown = self._rules.shown_by(root.own_reactions)
            dormant = bool(shown and self._rules.is_finished(shown)) and not self._has_recent_reply(root)
            copy = self._copies[key] = _Copy(Thread(key.root), dormant=dormant)
        if not root.activity and copy.read_at == NEVER:
            self._take(copy, [root], began)
        elif root.activity != copy.activity:
            copy.doubted_at = max(copy.doubted_at, began)
        else:
            copy.checked_at = max(copy.checked_at, began)
            if root != copy.thread.root:
                self._change(copy, lambda thread: thread.seen(root, began))

    def _may_be_issue(self, key: Key, root: Post) -> bool:
        if not self._in_window(root):
            return False
        if root.activity and self._no_issues.get(key) == root.activity and not root.edited_at:
            return False
        if root.record == PART or fold(Thread(root.id).seen(root, 0), self._rules):
            return True
        # Only Slack takes a request from a reply.
        if self._rules.dialect != "slack" or not root.activity or self._no_issues.get(key) == root.activity:
            return False
        return is_marked(root, self._rules) or self._has_recent_reply(root)

    def _has_recent_reply(self, root: Post) -> bool:
        return root.replied_at >= self._recent * 1000

    def _read_each(self, keys: Iterable[Key]) -> dict[str, str]:
        faults = {}
        for key in keys:
            try:
                self.read(key)
            except Unreadable as error:
                faults[str(key)] = str(error)
        return faults

    def _take(self, copy: _Copy, posts: Sequence[Post], began: float) -> None:
        if began >= copy.read_at:
            copy.activity = next((post.activity for post in posts if post.id == copy.thread.id), None)
            copy.read_at, copy.checked_at, copy.dormant = began, max(began, copy.checked_at), False
        self._change(copy, lambda thread: thread.reread(posts, began))

    def _change(self, copy: _Copy, change: Callable[[Thread], Thread]) -> bool:
        """True if the daemon would see a difference."""
        before, copy.thread = copy.reading, change(copy.thread)
        copy.reading, copy.dormant = fold(copy.thread, self._rules), False
        return copy.stale or _visible_part(before) != _visible_part(copy.reading)

    def _in(self, channel: str) -> list[tuple[Key, _Copy]]:
        with self._lock:
            return [(key, copy) for key, copy in self._copies.items() if key.channel == channel]

    def _in_window(self, root: Post) -> bool:
        return bool(root.at >= (time.time() - self._window) * 1000)

    def _trusts(self, checked_at: float) -> bool:
        return bool(checked_at >= max(self.live_since, time.monotonic() - self._trust_seconds))


def _visible_part(reading: Reading | None) -> object:
    return reading and (reading.state, reading.cursor, _shown(reading.request), reading.mistyped, reading.rewritten)


def _shown(post: Post) -> str:
    return in_prompt(post.text, post)
