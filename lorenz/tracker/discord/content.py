"""What a Discord message shows besides its typed text: files, embeds, components and forwards. Pure."""

import re
from collections.abc import Iterator, Sequence
from urllib.parse import unquote

from msgspec import Struct

from lorenz.tracker.chat.posts import File, Quote
from lorenz.tracker.chat.quoting import lines

STORAGE = ("https://cdn.discordapp.com", "https://media.discordapp.net")
UPLOAD = re.compile(
    r"(?P<origin>\w+://[^/]+)/(?:ephemeral-)?attachments/[0-9]+/(?P<id>[0-9]+)/(?P<name>[^/?#]+)(?:\?.*)?"
)


class Attachment(Struct, frozen=True):
    id: str = ""
    filename: str = ""
    url: str = ""
    size: int | None = None


class Media(Struct, frozen=True):
    url: str | None = None


class Caption(Struct, frozen=True):
    """An embed's author, field or footer."""

    name: str | None = None
    value: str | None = None
    text: str | None = None

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.name, self.value, self.text)))


class Embed(Struct, frozen=True):
    type: str = "rich"  # Any other is Discord's preview of a link.
    title: str | None = None
    url: str | None = None
    description: str | None = None
    author: Caption | None = None
    fields: tuple[Caption, ...] = ()
    footer: Caption | None = None
    image: Media | None = None
    thumbnail: Media | None = None


class Component(Struct, frozen=True):
    content: str | None = None
    label: str | None = None
    url: str | None = None  # Of a button that is a link.
    media: Media | None = None
    file: Media | None = None
    components: tuple["Component", ...] = ()
    items: tuple["Component", ...] = ()  # Of a gallery.
    accessory: "Component | None" = None


class Snapshot(Struct, frozen=True):
    message: "Content"


class Content(Struct, frozen=True, kw_only=True):
    content: str = ""
    attachments: tuple[Attachment, ...] = ()
    embeds: tuple[Embed, ...] = ()
    components: tuple[Component, ...] = ()
    message_snapshots: tuple[Snapshot, ...] = ()


def files_of(message: Content) -> tuple[File, ...]:
    return tuple(
        File(
            id=file.id,
            name=file.filename,
            url=file.url,
            is_signed=True,
            size=file.size,
            may_be_html=_is_page(file.filename),
        )
        for file in message.attachments
    )


def quotes_of(message: Content) -> list[Quote]:
    quotes = [*map(_embed, message.embeds), _layout(message.components)]
    quotes += (quote_of_message("forwarded message", snapshot.message) for snapshot in message.message_snapshots)
    return [quote for quote in quotes if quote.text or quote.files]


def quote_of_message(origin: str, message: Content) -> Quote:
    """Quotes another message, with all that it shows."""
    inner = quotes_of(message)
    files = (*files_of(message), *(file for quote in inner for file in quote.files))
    return Quote(origin, lines(message.content, *(quote.text for quote in inner)), files)


def component_text(components: Sequence[Component]) -> str:
    links = (_link(part.label, part.url) for part in _flattened(components) if part.url)
    return lines(*(part.content for part in _flattened(components)), *links)


def _embed(embed: Embed) -> Quote:
    title = _link(embed.title, embed.url) if embed.title else ""
    captions = lines(*(str(caption) for caption in (*embed.fields, embed.footer) if caption))
    text = lines(str(embed.author or ""), title, embed.description, captions)
    return _with_media("embed" if embed.type == "rich" else "link preview", text, (embed.image, embed.thumbnail))


def _layout(components: Sequence[Component]) -> Quote:
    media = [part.media or part.file for part in _flattened(components)]
    return _with_media("components", component_text(components), media)


def _with_media(origin: str, text: str, media: Sequence[Media | None]) -> Quote:
    """An upload that is shown here is not among the message's attachments. Any other address is only named."""
    files = []
    for url in (each.url for each in media if each and each.url):
        if (upload := UPLOAD.fullmatch(url)) and upload["origin"] in STORAGE:
            name = unquote(upload["name"])
            files.append(File(id=upload["id"], name=name, url=url, is_signed=True, may_be_html=_is_page(name)))
        else:
            text = lines(text, f"[image: {url}]")
    return Quote(origin, text, tuple(files))


def _flattened(components: Sequence[Component]) -> Iterator[Component]:
    for part in components:
        yield part
        yield from _flattened((*part.components, *part.items, *filter(None, [part.accessory])))


def _link(label: str | None, url: str | None) -> str:
    return " ".join(filter(None, (label, url and f"<{url}>")))


def _is_page(name: str) -> bool:
    return name.lower().endswith((".html", ".htm", ".xhtml"))
