"""Discord's messages. Pure."""

import re
from collections.abc import Collection
from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from lorenz.tracker.chat.posts import PART, PART_OF, WORKPAD, Post, Quote, source_of
from lorenz.tracker.chat.text import hashtags
from lorenz.tracker.discord.content import Content, component_text, files_of, quote_of_message, quotes_of

ID = "[0-9]{17,20}"
Id = Annotated[str, Meta(pattern=f"^{ID}$")]
EPOCH_MS = 1_420_070_400_000
HUMAN_TYPES = PLAIN, REPLY = 0, 19
HAS_THREAD, COMPONENTS_ONLY = 1 << 5, 1 << 15


class Named(Struct, frozen=True):
    id: Id


class User(Struct, frozen=True):
    id: Id
    username: str = ""
    global_name: str | None = None
    bot: bool = False


class Emoji(Struct, frozen=True):
    id: str | None = None
    name: str | None = None

    def __str__(self) -> str:
        return f"{self.name}:{self.id}" if self.id else self.name or ""


class Reaction(Struct, frozen=True):
    emoji: Emoji
    me: bool = False


class Channel(Struct, frozen=True):
    id: Id
    type: int = 0
    guild_id: str | None = None
    parent_id: str | None = None
    last_message_id: Id | None = None
    message_count: int = 0


class RepliedTo(Content, frozen=True, kw_only=True):
    author: User


class Message(Content, frozen=True, kw_only=True):
    id: Id
    channel_id: Id
    author: User
    content: str
    timestamp: str
    type: int = 0
    flags: int = 0
    edited_timestamp: datetime | None = None
    webhook_id: str | None = None
    mentions: tuple[Named, ...] = ()
    mention_roles: tuple[Id, ...] = ()
    reactions: tuple[Reaction, ...] = ()
    referenced_message: RepliedTo | None = None
    thread: Channel | None = None


def to_post(message: Message, root: str | None, bot: str, bot_roles: Collection[str]) -> Post:
    """`root` is None for a message in a channel. A thread has the id of the message that it was made from."""
    text, author, thread = message.content, message.author, message.thread
    names = "|".join((f"!?{bot}", *(f"&{role}" for role in bot_roles)))
    leading = re.match(rf"\s*<@(?:{names})>[\s:,]*", text)
    words = text[leading.end() :] if leading else text
    is_plain = message.type in HUMAN_TYPES and not message.webhook_id
    is_own = is_plain and author.id == bot
    shown = component_text(message.components)
    title, _, origin = text.partition("\n")
    record, payload = None, {}
    if is_own and shown.startswith("# Workpad"):
        record, payload = WORKPAD, {"text": shown}
    elif is_own and root in (None, message.id) and origin.startswith(PART_OF):  # Agents post only inside threads.
        record, payload = PART, {"title": title}
    last = thread and thread.last_message_id
    return Post(
        id=message.id,
        thread=root or message.id,
        at=_milliseconds(message.id),
        author=author.id,
        author_name=author.username,
        source=source_of(is_own, is_person=is_plain and not author.bot),
        text=text,
        words=words,
        files=files_of(message),
        quotes=() if is_own else (*quotes_of(message), *_replied_to(message, words)),
        mentions_bot=Named(bot) in message.mentions or any(role in bot_roles for role in message.mention_roles),
        addresses_bot=bool(leading),
        labels=hashtags(origin if record == PART else text),  # An agent chose a part's title.
        edited_at=message.edited_timestamp.timestamp() if message.edited_timestamp else 0,
        record=record,
        payload=payload,
        own_reactions=frozenset(str(reaction.emoji) for reaction in message.reactions if reaction.me),
        activity=(thread.message_count if thread else 0, last or "") if thread or message.flags & HAS_THREAD else None,
        replied_at=_milliseconds(last or message.id),
        wire=message,
    )


def _replied_to(message: Message, words: str) -> list[Quote]:
    """A bare command that answers a message, as `!approve` does, must not seem to have more to say."""
    if message.type != REPLY or re.fullmatch(r"![A-Za-z]+[\s.!?]*", words.strip()):
        return []
    if target := message.referenced_message:
        return [quote_of_message(f"replied-to message from {target.author.username}", target)]
    return [Quote("a replied-to message that is deleted, or that Discord did not send", "")]


def _milliseconds(snowflake: str) -> int:
    return (int(snowflake) >> 22) + EPOCH_MS
