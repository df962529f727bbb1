"""Prepares the texts that Lorenz sends to GitHub. Pure."""

MAX_TITLE, MAX_TEXT = 256, 65_536  # GitHub's limits, in characters.
KEPT_END = 1000  # Of a text that is too long. Lorenz's marks are there.
GAP = "\n\n[Lorenz left out a part of this text]\n\n"


def fitted(text: str) -> str:
    return text if len(text) <= MAX_TEXT else text[: MAX_TEXT - KEPT_END - len(GAP)] + GAP + text[-KEPT_END:]
