"""The text of other apps' blocks and attachments, in Slack's own markup. Pure.

Slack keeps adding kinds of block, so they are read by the names of their parts, and no shape is an error.
"""

from typing import Any

from lorenz.model.json_values import dig, first_text
from lorenz.tracker.chat.quoting import lines

TEXT_PARTS = ("title", "subtitle", "text", "body", "description", "fields", "elements", "accessory")
INLINE = {"user": "<@{}>", "channel": "<#{}>", "usergroup": "<!subteam^{}>", "broadcast": "<!{}>", "emoji": ":{}:"}


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def blocks_text(node: Any) -> str:
    """Of a list of blocks, a block, or any part of one."""
    if isinstance(node, list):
        return lines(*map(blocks_text, node))
    if not isinstance(node, dict):
        return node if isinstance(node, str) else ""
    match node.get("type"):
        case "rich_text_section" | "rich_text_quote":
            return _inline(node)
        case "rich_text_preformatted":
            return f"```\n{_inline(node)}\n```"
        case "rich_text_list":
            return lines(*(f"• {blocks_text(item)}" for item in listed(node.get("elements"))))
        case "table":
            return lines(*(" | ".join(map(blocks_text, listed(row))) for row in listed(node.get("rows"))))
        case "button":  # One without an address does nothing for a reader.
            return _link(url, first_text(node, "text.text")) if (url := first_text(node, "url")) else ""
        case "image":
            return _image(first_text(node, "image_url", "slack_file.url"), first_text(node, "title.text", "alt_text"))
    return blocks_text([node.get(part) for part in TEXT_PARTS])


def attachment_text(attachment: Any) -> str:
    """`fallback` is for notifications, and counts only where there is nothing else."""
    fields = (
        ": ".join(filter(None, (first_text(field, "title"), first_text(field, "value"))))
        for field in listed(dig(attachment, "fields"))
    )
    forwarded = [dig(shared, "message", "blocks") for shared in listed(dig(attachment, "message_blocks"))]
    body = lines(
        first_text(attachment, "pretext"),
        _link(first_text(attachment, "title_link"), first_text(attachment, "title")),
        first_text(attachment, "text") or blocks_text(forwarded),
        *fields,
        blocks_text(dig(attachment, "blocks")),
        *map(attachment_text, listed(dig(attachment, "attachments"))),  # Those of a forwarded alert.
    )
    buttons = (action for action in listed(dig(attachment, "actions")) if first_text(action, "url"))
    return lines(
        body or first_text(attachment, "fallback"),
        _image(url, None) if (url := first_text(attachment, "image_url")) else "",
        *(_link(first_text(button, "url"), first_text(button, "text")) for button in buttons),
        first_text(attachment, "footer"),
    )


def _inline(section: Any) -> str:
    def piece(element: Any) -> str:
        kind, words = first_text(element, "type"), dig(element, "text")
        if kind in INLINE:
            return INLINE[kind].format(first_text(element, f"{kind}_id", "range", "name"))
        return _link(first_text(element, "url"), words if isinstance(words, str) else first_text(element, "fallback"))

    return "".join(map(piece, listed(dig(section, "elements"))))


def _link(url: str | None, label: str | None) -> str:
    if not url:
        return label or ""
    return f"<{url}|{label}>" if label else f"<{url}>"


def _image(url: str | None, label: str | None) -> str:
    return f"[image: {_link(url, label)}]"
