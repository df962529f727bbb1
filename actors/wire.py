"""Messages and their bytes.

Two ends of a link may run different releases. Readers ignore fields and kinds that they don't know,
so a message may gain a field that has a default. Any other change needs a new `VERSION`. That includes a new value of
a `Literal`: an older reader drops the whole message, since to guess at a value could make it do the wrong thing.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec

VERSION = b"1"
MAX_MESSAGE_BYTES = 256 << 20
MAX_KINDS_REPORTED = 100

_kinds: dict[bytes, type["Message"]] = {}
_reported: set[bytes] = set()


class Message(msgspec.Struct, frozen=True):
    """A frozen fact. Its class name is its name on the wire."""

    def __init_subclass__(cls) -> None:
        if _kinds.setdefault(cls.__name__.encode(), cls) is not cls:
            raise TypeError(f"two messages are named {cls.__name__}; rename one")


class Tick(Message, frozen=True):
    """Time has passed. It never leaves its process."""


class Letter(NamedTuple):
    """A message as it is received, with what it takes to answer it."""

    sender: str
    ref: str  # Set by whoever asks, and returned with the answer.
    message: Message


def encode(message: Message, ref: str = "") -> list[bytes]:
    """Raises ValueError past the limit, where a receiver would hang up and tell nobody."""
    kind, body = type(message).__name__, msgspec.json.encode(message)
    if len(body) > MAX_MESSAGE_BYTES:
        raise ValueError(f"a {kind} of {len(body)} bytes is over the limit of {MAX_MESSAGE_BYTES >> 20} MiB a message")
    return [VERSION, kind.encode(), ref.encode(), body]


def prepare_kinds() -> None:
    """Before forking. msgspec reads a kind's annotations at its first use, which each child would do for itself."""
    for kind in _kinds.values():
        msgspec.json.Decoder(kind)


def decode(sender: str, frames: Sequence[bytes]) -> Letter | None:
    """None for what this release cannot read. The first such message of each kind is reported on stderr."""
    try:
        version, kind, ref, body = frames
    except ValueError:
        _report_dropped(b"", f"it has {len(frames)} frames, and not 4")
        return None
    if version != VERSION:
        _report_dropped(kind, "it is in another version of the wire format, so its sender runs another release")
    elif kind not in _kinds:
        _report_dropped(kind, "this release has no such kind, so its sender may run another release")
    else:
        try:
            return Letter(sender, ref.decode(), msgspec.json.decode(body, type=_kinds[kind]))
        except msgspec.ValidationError as error:
            # Only the place is given, since the rest of the error can quote a value, which may be a secret.
            _, has_place, place = str(error).rpartition(" - at `")
            what = ascii(place.removesuffix("`")[:200]) if has_place else "its body"
            _report_dropped(kind, f"{what} does not fit its type. Its sender has a bug, or runs another release")
        except (ValueError, RecursionError):
            _report_dropped(kind, "it is not well-formed JSON, or is nested too deeply")
    return None


def _report_dropped(kind: bytes, cause: str) -> None:
    kind = kind[:80]
    if kind in _reported or len(_reported) >= MAX_KINDS_REPORTED:
        return
    _reported.add(kind)
    message = f"a message of kind {kind.decode('latin-1')!a}" if kind else "a message"
    line = (
        f"warning: message_unreadable: pid {os.getpid()} dropped {message}: {cause}. "
        "Further ones of this kind are not reported.\n"
    )
    with suppress(OSError):  # The terminal may be closed, or the disk full.
        os.write(2, line.encode())
