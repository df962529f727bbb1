"""The messages that a Session gave an agent, read back from the text that carried them. No I/O."""

import json
import re
from typing import NamedTuple

OPENING = "<issue_messages>"
INTRODUCTION = "These messages arrived while the issue was being worked on:"
CLOSING = "</issue_messages>"
# In a tool's result the block is part of a JSON string, and Gemini quotes that once more. Each doubles the backslashes.
BLOCK_START = re.compile(rf"{OPENING}(\n|\\n|\\\\n){INTRODUCTION}")
HEADING = re.compile(r"\n- \[(\d{4}-\d\d-\d\dT[\d:.]+Z)\] ([^\n]{1,200}?): ")


class Delivered(NamedTuple):
    at: str  # When it was written.
    author: str
    text: str


def split_messages(text: str) -> tuple[list[Delivered], str]:
    """The messages in a prompt or a tool's result, and the text around them."""
    messages: list[Delivered] = []
    around, taken, position = [], 0, 0
    while (start := BLOCK_START.search(text, position)) and (end := text.find(CLOSING, start.end())) >= 0:
        position = end + len(CLOSING)
        if found := _messages(text[start.end() : end], times_quoted=start[1].count("\\")):
            messages += found
            around.append(text[taken : start.start()])
            taken = position
    return list(dict.fromkeys(messages)), "".join([*around, text[taken:]]).strip()


def _messages(block: str, times_quoted: int) -> list[Delivered]:
    """None, unless the block is as a Session writes it."""
    try:
        for _ in range(times_quoted):
            block = json.loads(f'"{block}"').encode(errors="replace").decode()
    except ValueError:
        return []
    before, *parts = HEADING.split(block.removesuffix("\n").replace("<\\/issue_messages", "</issue_messages"))
    return [] if before else [Delivered(*parts[index : index + 3]) for index in range(0, len(parts), 3)]
