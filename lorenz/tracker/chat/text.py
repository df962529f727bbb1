"""Message text, in and out. Pure."""

import re

CLIPPED = "\n… (clipped)"
CONTINUED = "(continued)\n"  # Starts each further message of a long comment, so that they can be joined again.


def hashtags(text: str) -> tuple[str, ...]:
    """The hashtags of a text, except within `<...>`, which holds links and the names of channels."""
    found = re.findall(r"(?<!\S)#([A-Za-z0-9][A-Za-z0-9_-]*)", re.sub(r"<[^<>]*>", " ", text))
    return tuple(dict.fromkeys(tag.lower() for tag in found))


def first_line(text: str) -> str:
    return text.strip().partition("\n")[0].strip()


def status_named(text: str) -> str | None:
    """The name in a message that is nothing but `status: <name>`."""
    label, _, name = text.strip().partition(":")
    name = name.strip()
    return name if label.lower() == "status" and name and "\n" not in name else None


def split(text: str, limit: int) -> list[str]:
    """Splits a text into messages, each cut at its last line break if that is in the second half. None is blank."""
    chunks = []
    while len(text) > limit:
        cut = text.rfind("\n", limit // 2, limit) + 1 or limit
        chunks.append(text[:cut])
        text = text[cut:]
    return [chunk.removesuffix("\n") for chunk in (*chunks, text) if chunk.strip()]


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - len(CLIPPED)] + CLIPPED
