"""Slack's messages, and text on its way there. Pure."""

import re
from typing import Annotated, Any

from msgspec import Meta, Struct

from lorenz.tracker.chat.posts import PART, Post
from lorenz.tracker.chat.text import hashtags

TS = r"[0-9]{1,11}\.[0-9]{1,9}"
Ts = Annotated[str, Meta(pattern=f"^{TS}$")]
HUMAN_SUBTYPES = (None, "file_share", "me_message", "thread_broadcast")


class Stamp(Struct, frozen=True):
    ts: Ts


class Reaction(Struct, frozen=True):
    name: str
    users: tuple[str, ...] = ()


class Metadata(Struct, frozen=True):
    event_type: str = ""
    event_payload: dict[str, Any] = {}


class File(Struct, frozen=True):
    name: str | None = None
    permalink: str | None = None


class Message(Struct, frozen=True):
    ts: Ts
    thread_ts: Ts | None = None
    text: str | None = None
    user: str | None = None
    bot_id: str | None = None
    username: str | None = None  # Of a bot that posts as no user.
    subtype: str | None = None
    edited: Stamp | None = None
    reply_count: int = 0
    latest_reply: Ts | None = None
    reactions: tuple[Reaction, ...] = ()
    metadata: Metadata | None = None
    files: tuple[File, ...] = ()


def to_post(message: Message, bot: str) -> Post:
    raw, mention = message.text or "", rf"<@{bot}(?:\|[^<>]*)?>"
    leading = re.match(rf"\s*{mention}[\s:,]*", raw)
    is_own = message.user == bot
    is_person = bool(message.user) and not message.bot_id and message.subtype in HUMAN_SUBTYPES
    record = message.metadata if is_own else None
    is_part = bool(record and record.event_type == PART)
    return Post(
        id=message.ts,
        thread=message.thread_ts or message.ts,
        at=_milliseconds(message.ts),
        author=message.user or "",
        source="lorenz" if is_own else "person" if is_person else "other",
        text=_as_typed(raw),
        words=_as_typed(raw[leading.end() :] if leading else raw),
        files=tuple(" ".join(filter(None, (file.name, file.permalink))) or "a file" for file in message.files),
        mentions_bot=bool(re.search(mention, raw)),
        addresses_bot=bool(leading),
        labels=hashtags(raw.partition("\n")[2] if is_part else raw),  # An agent chose a part's title.
        edited_at=float(message.edited.ts) if message.edited else 0,
        record=record.event_type if record else None,
        payload=record.event_payload if record else {},
        own_reactions=frozenset(reaction.name for reaction in message.reactions if bot in reaction.users),
        activity=(message.reply_count, message.latest_reply or "") if message.reply_count else None,
        replied_at=_milliseconds(message.latest_reply or message.ts),
        wire=message,
    )


def without_broadcasts(text: str) -> str:
    """A group's id starts with S, and no member's does."""
    pattern = r"<(?:!(channel|here|everyone|group)\b|!subteam\^|@S)[^>]*>"
    return re.sub(pattern, lambda found: f"@{(found[1] or 'group').lower()}", text, flags=re.I)


def escaped(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _as_typed(text: str) -> str:
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _milliseconds(ts: str) -> int:
    seconds, _, fraction = ts.partition(".")
    return int(seconds + fraction.ljust(3, "0")[:3])
