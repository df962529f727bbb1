"""From a service's replies to posts, and from the shared client's errors to ones that name the call."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import msgspec

from lorenz.sdk import TrackerError
from lorenz.tracker.chat.mirror import History, Unreadable
from lorenz.tracker.chat.posts import Post, order
from lorenz.tracker.remote.errors import RemoteError
from lorenz.tracker.remote.paging import Page, all_pages

T = TypeVar("T")


@contextmanager
def naming(service: str, call: str) -> Iterator[None]:
    """`slack api status 502` becomes `slack chat.update failed: status 502`."""
    try:
        yield
    except RemoteError as error:
        text = str(error).replace(f"{service} api request", f"{service} {call} request", 1)
        error.args = (text.replace(f"{service} api ", f"{service} {call} failed: ", 1),)
        raise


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
    """One endless thread must not fail its channel."""
    try:
        return all_pages(service, call, fetch)
    except TrackerError as error:
        if re.match(r"\w+_limit_exceeded", str(error)):
            raise Unreadable("the thread is too long to read; go on in a new one") from None
        raise


def history_from(ids: Sequence[str], messages: Sequence[Any], more: bool, read: Callable[[Any], Post]) -> History:
    """One faulty message spoils only itself."""
    posts, unreadable = [], {}
    for message_id, message in zip(ids, messages, strict=True):
        try:
            posts.append(read(message))
        except Unreadable as error:
            unreadable[message_id] = str(error)
    return History(posts, min(ids, key=order) if more and ids else None, unreadable)
