"""What the mirror asks of a service, and the parts from which a service builds its answers."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import msgspec

from lorenz.remote.errors import RemoteError
from lorenz.remote.paging import Page, TooLong, all_pages
from lorenz.sdk import TrackerError
from lorenz.tracker.chat.posts import Key, Post, order

T = TypeVar("T")


class History(NamedTuple):
    posts: Sequence[Post]
    older: str | None  # The id to read on from. None on the last page.
    unreadable: dict[str, str]  # Message id -> what is wrong with it.


class Unreadable(TrackerError):
    """The service answered, but not with this thread or channel. Others may be fine."""


class Source(Protocol):
    def history(self, channel: str, before: str | None) -> History:
        """A page of a channel, newest first."""

    def thread(self, key: Key) -> Sequence[Post]:
        """The root and every reply. Empty only if the service says that there is no such message."""


def typed(data: Any, kind: type[T], what: str) -> T:
    try:
        return msgspec.convert(data, kind)
    except msgspec.ValidationError as error:
        raise RemoteError(f"{what} failed: the reply is not as documented ({error}). Check the endpoint.") from None


def post_from(data: Any, kind: type[T], to_post: Callable[[T], Post]) -> Post:
    try:
        return to_post(msgspec.convert(data, kind))
    except msgspec.ValidationError as error:
        raise Unreadable(f"a message is not as documented ({error}); delete it to go on") from None


def whole_thread(service: str, call: str, fetch: Callable[[str | None], Page]) -> list[Any]:
    """Reads all of a thread. One that is too long is unreadable by itself, and does not fail its channel."""
    try:
        return all_pages(service, call, fetch)
    except TooLong:
        raise Unreadable("the thread is too long to read; go on in a new one") from None


def history_from(ids: Sequence[str], messages: Sequence[Any], more: bool, read: Callable[[Any], Post]) -> History:
    """A page of history. A faulty message is named as unreadable, and the rest are kept."""
    posts, unreadable = [], {}
    for message_id, message in zip(ids, messages, strict=True):
        try:
            posts.append(read(message))
        except Unreadable as error:
            unreadable[message_id] = str(error)
    return History(posts, min(ids, key=order) if more and ids else None, unreadable)
