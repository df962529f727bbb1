"""An issue's trace, a page at a time."""

from pathlib import Path

from msgspec import to_builtins
from msgspec.structs import asdict, replace

from lorenz.ledger.traces.deliveries import split_messages
from lorenz.ledger.traces.items import Item
from lorenz.ledger.traces.pages import PAGE_ITEMS, Page, follow, last_page
from lorenz.model.json_values import Json
from lorenz.web.views.markdown import markdown_tree

PROSE = ("turn", "message", "thought", "steering")
PAGE_PROSE_CHARACTERS = 60_000  # Parsing and laying out Markdown is most of what a page costs.


def timeline_view(
    path: Path,
    limit: int = PAGE_ITEMS,
    before: int | None = None,
    after: int | None = None,
    run: str | None = None,
    markdown: bool = False,
    mark: int | None = None,
) -> Json:
    """Raises OSError."""
    if after is None:
        page = last_page(path, before, limit, run)
        page = _with_little_prose(page) if markdown else page
    else:
        page = follow(path, after, run, mark)
    return asdict(page) | {"items": [_shown(item, markdown) for item in page.items]}


def _with_little_prose(page: Page) -> Page:
    """Its end, up to the item that fills it. The rest is left to the page before."""
    characters = 0
    for index, item in reversed(list(enumerate(page.items))):
        characters += len(item.text) if item.kind in PROSE or _may_deliver(item) else 0
        if index and characters >= PAGE_PROSE_CHARACTERS:
            return replace(page, items=page.items[index:], before=item.id)
    return page


def _shown(item: Item, markdown: bool) -> Json:
    shown: Json = to_builtins(item)
    if item.edits:
        shown["edits"] = [{"path": edit.path, "patch": edit.patch()} for edit in item.edits]
    text = item.text
    messages, besides = split_messages(text) if _may_deliver(item) else ([], text)
    if messages:
        shown["messages"] = [message._asdict() for message in messages]
        shown["besides"] = text = besides
    if markdown:
        for message in shown.get("messages", ()):
            message["markdown"] = markdown_tree(message["text"])
        if item.kind in PROSE:
            shown["markdown"] = markdown_tree(text)
    return shown


def _may_deliver(item: Item) -> bool:
    """A hand-off is refused with the messages that wait. What a command or a file only quotes is no message."""
    is_refused_call = item.kind == "tool" and item.status == "failed" and item.tool in ("other", "")
    return is_refused_call or item.kind in ("turn", "steering")
