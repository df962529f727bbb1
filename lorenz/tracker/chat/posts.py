"""A thread's messages as far as they are known. Events may come twice, late or out of order. Pure."""

from collections.abc import Iterable
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from msgspec import Struct

TRACKING, STATUS, WORKPAD, NOTICE = "lorenz_tracking", "lorenz_status", "lorenz_workpad", "lorenz_note"
PART = "lorenz_part"  # The root of a thread that Lorenz started. Its payload has the `title`.
PART_OF = "Part of "  # How that root's second and last line starts.


class Key(NamedTuple):
    channel: str
    root: str

    def __str__(self) -> str:
        return f"{self.channel}:{self.root}"


class File(Struct, frozen=True, kw_only=True):
    id: str = ""  # It changes if the content does.
    name: str
    link: str | None = None  # A page for people, which lasts.
    url: str = ""  # Of its content. Empty if the service does not store it.
    is_signed: bool = False  # The `url` needs no token, differs from read to read, and expires.
    size: int | None = None
    may_be_html: bool = False


class Quote(Struct, frozen=True):
    """What a message shows but its author did not type: an alert's body, a forward, or what it replies to."""

    origin: str
    text: str
    files: tuple[File, ...] = ()


class Post(Struct, frozen=True, kw_only=True):
    id: str  # A decimal number that grows with time.
    thread: str  # The root's id.
    at: int = 0  # Epoch milliseconds.
    author: str = ""
    author_name: str = ""
    source: Literal["person", "lorenz", "other"] = "other"  # Other: bots, webhooks and the service's notices.
    is_from_app: bool = False  # A program posted it as a user, who may be a person or that program's own bot.
    text: str = ""  # As it was typed.
    words: str = ""  # The same, less a leading mention of the bot.
    files: tuple[File, ...] = ()
    quotes: tuple[Quote, ...] = ()  # No mention, command or label is taken from these.
    mentions_bot: bool = False
    addresses_bot: bool = False  # It starts with the mention.
    labels: tuple[str, ...] = ()
    edited_at: float = 0
    record: str | None = None  # Which of Lorenz's own records it is.
    payload: dict[str, Any] = {}
    own_reactions: frozenset[str] = frozenset()
    activity: tuple[int, str] | None = None  # Of a root with replies: their count, and the newest one's id.
    replied_at: int = 0  # When that one was posted.
    wire: Any = None  # The service's own record, for the tools.

    @property
    def all_files(self) -> tuple[File, ...]:
        return (*self.files, *(file for quote in self.quotes for file in quote.files))

    @property
    def extras(self) -> int:
        """How many things it holds besides its text."""
        return len(self.files) + len(self.quotes)


def order(post_id: str) -> Decimal:
    return Decimal(post_id)


def source_of(is_own: bool, is_person: bool) -> Literal["lorenz", "person", "other"]:
    if is_own:
        return "lorenz"
    return "person" if is_person else "other"


def successor(post_id: str) -> str:
    """The lowest id that comes after it."""
    return str(Decimal(post_id) + Decimal(10) ** -len(post_id.partition(".")[2]))


class Entry(Struct, frozen=True):
    latest: Post
    first: Post  # The oldest version seen.
    known_at: float


class Thread(Struct, frozen=True):
    id: str
    entries: dict[str, Entry] = {}
    deleted: frozenset[str] = frozenset()

    @property
    def root(self) -> Post | None:
        return self.entries[self.id].latest if self.id in self.entries else None

    def replies(self) -> list[Entry]:
        return [self.entries[key] for key in sorted(self.entries.keys() - {self.id}, key=order)]

    def with_event(self, post: Post, at: float) -> "Thread":
        """Takes in a version of a post from an event, which does not say when that version was current."""
        return self._with(self.entries, [post], at, is_read=False)

    def seen(self, post: Post, at: float) -> "Thread":
        """Takes in a post as the service returned it at `at`."""
        return self._with(self.entries, [post], at, is_read=True)

    def reread(self, posts: Iterable[Post], began: float) -> "Thread":
        """A full read replaces all but what was learned while it was under way."""
        read = {post.id: post for post in posts}
        kept = {key: entry for key, entry in self.entries.items() if key in read or entry.known_at > began}
        return self._with(kept, read.values(), began, is_read=True)

    def without(self, post_id: str) -> "Thread":
        kept = {key: entry for key, entry in self.entries.items() if key != post_id}
        return Thread(self.id, kept, self.deleted | {post_id})

    def _with(self, entries: dict[str, Entry], posts: Iterable[Post], at: float, is_read: bool) -> "Thread":
        entries = dict(entries)
        for post in posts:
            if post.id not in self.deleted:
                old = entries.get(post.id, Entry(post, post, at))
                # A link's preview is added a moment after the post, and counts as no edit.
                is_later = (post.edited_at, post.extras) > (old.latest.edited_at, old.latest.extras)
                wins = is_later or (is_read and at >= old.known_at)
                latest = post if wins else old.latest
                first = min(latest, old.first, post, key=lambda version: version.edited_at)
                entries[post.id] = Entry(latest, first, max(at, old.known_at))
        return Thread(self.id, entries, self.deleted)
