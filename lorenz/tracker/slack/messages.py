"""Slack's messages, and text on its way there. Pure."""

import re
from typing import Annotated, Any

from msgspec import Meta, Struct

from lorenz.model.json_values import dig, first_text
from lorenz.tracker.chat.posts import PART, File, Post, Quote, source_of
from lorenz.tracker.chat.text import hashtags
from lorenz.tracker.slack.layout import attachment_text, blocks_text, listed

TS = r"[0-9]{1,11}\.[0-9]{1,9}"
Ts = Annotated[str, Meta(pattern=f"^{TS}$")]
HUMAN_SUBTYPES = (None, "file_share", "me_message", "thread_broadcast")
HTML_TYPES = ("html", "email", "quip", "canvas")


class Timestamped(Struct, frozen=True):
    ts: Ts


class Reaction(Struct, frozen=True):
    name: str
    users: tuple[str, ...] = ()


class Metadata(Struct, frozen=True):
    event_type: str = ""
    event_payload: dict[str, Any] = {}


class Message(Struct, frozen=True):
    ts: Ts
    thread_ts: Ts | None = None
    text: str | None = None
    user: str | None = None
    bot_id: str | None = None
    username: str | None = None  # Of a bot that posts as no user.
    subtype: str | None = None
    edited: Timestamped | None = None
    reply_count: int = 0
    latest_reply: Ts | None = None
    reactions: tuple[Reaction, ...] = ()
    metadata: Metadata | None = None
    # What these hold is up to other apps, and nothing in them may make a message unreadable.
    files: Any = None
    blocks: Any = None
    attachments: Any = None


def to_post(message: Message, bot: str) -> Post:
    raw, mention = message.text or "", rf"<@{bot}(?:\|[^<>]*)?>"
    leading = re.match(rf"\s*{mention}[\s:,]*", raw)
    is_own = message.user == bot
    is_person = bool(message.user) and message.subtype in HUMAN_SUBTYPES
    record = message.metadata if is_own else None
    is_part = bool(record and record.event_type == PART)
    return Post(
        id=message.ts,
        thread=message.thread_ts or message.ts,
        at=_milliseconds(message.ts),
        author=message.user or "",
        source=source_of(is_own, is_person),
        is_from_app=bool(message.bot_id),
        text=as_typed(raw),
        words=as_typed(raw[leading.end() :] if leading else raw),
        files=tuple(map(_file, listed(message.files))),
        quotes=() if is_own else _quotes(message),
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


def _quotes(message: Message) -> tuple[Quote, ...]:
    raw, blocks = message.text or "", listed(message.blocks)
    if raw and not message.bot_id:  # What a person types comes twice, as text and as rich text.
        blocks = [block for block in blocks if dig(block, "type") != "rich_text"]
    shown = blocks_text(blocks)
    repeats_text = re.findall(r"[^\W_]+", as_typed(shown)) == re.findall(r"[^\W_]+", as_typed(raw))
    quotes = (Quote("blocks", "" if repeats_text else as_typed(shown)), *map(_quote, listed(message.attachments)))
    return tuple(quote for quote in quotes if quote.text or quote.files)


def _quote(attachment: Any) -> Quote:
    is_message = bool(dig(attachment, "is_share") or dig(attachment, "is_msg_unfurl"))
    author, source = first_text(attachment, "author_name", "author_id"), first_text(attachment, "from_url")
    kind = "link preview" if source else "attachment"
    if is_message:
        kind = "forwarded message"
    origin = " ".join(filter(None, (kind, author and f"from {author}", source and f"at <{source}>")))
    files = listed(dig(attachment, "files")) if is_message else ()
    return Quote(origin, as_typed(attachment_text(attachment)), tuple(map(_file, files)))


def _file(file: Any) -> File:
    """An external one, such as a Google Doc, has an address that its author chose."""
    size = dig(file, "size")
    return File(
        id="-".join(
            filter(None, (first_text(file, name) for name in ("id", "size", "updated")))
        ),  # Snippets are edited.
        name=first_text(file, "name", "title") or "a file",
        link=first_text(file, "permalink"),
        url="" if dig(file, "is_external") else first_text(file, "url_private", "url_private_download") or "",
        size=size if isinstance(size, int) else None,
        may_be_html=first_text(file, "filetype") in HTML_TYPES or first_text(file, "mimetype") == "text/html",
    )


def as_typed(text: str) -> str:
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _milliseconds(ts: str) -> int:
    seconds, _, fraction = ts.partition(".")
    return int(seconds + fraction.ljust(3, "0")[:3])
