"""Messages and their bytes.

Two ends of a link may run different releases. Readers ignore fields and kinds that they don't know,
so a message may gain a field that has a default. Any other change needs a new `VERSION`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

VERSION = b"1"
MAX_MESSAGE_BYTES = 256 << 20

_kinds: dict[bytes, type["Message"]] = {}


class Message(msgspec.Struct, frozen=True):
    """A frozen fact. Its class name is its name on the wire."""

    def __init_subclass__(cls) -> None:
        if _kinds.setdefault(cls.__name__.encode(), cls) is not cls:
            raise TypeError(f"two messages are named {cls.__name__}; rename one")


class Tick(Message, frozen=True):
    """Time has passed. It never leaves its process."""


class Letter(NamedTuple):
    sender: str
    ref: str  # Set by whoever asks, and returned with the answer.
    message: Message


def encode(message: Message, ref: str = "") -> list[bytes]:
    """Raises ValueError past the limit, where a receiver would hang up and tell nobody."""
    kind, body = type(message).__name__, msgspec.json.encode(message)
    if len(body) > MAX_MESSAGE_BYTES:
        raise ValueError(f"a {kind} of {len(body)} bytes is over the limit of {MAX_MESSAGE_BYTES >> 20} MiB a message")
    return [VERSION, kind.encode(), ref.encode(), body]


def decode(sender: str, frames: Sequence[bytes]) -> Letter | None:
    """None for what this release cannot read."""
    try:
        version, kind, ref, body = frames
        if version != VERSION:
            return None
        return Letter(sender, ref.decode(), msgspec.json.decode(body, type=_kinds[kind]))
    except (KeyError, ValueError, RecursionError):
        return None
