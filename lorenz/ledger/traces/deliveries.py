"""The block in which a Session gives an agent its messages, and reading those back from a trace. No I/O."""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from lorenz.model.messages import IssueMessage
from lorenz.model.time import iso

OPENING = "<issue_messages>"
INTRODUCTION = "These messages arrived while the issue was being worked on:"
CLOSING = "</issue_messages>"
# In a tool's result the block is part of a JSON string, and Gemini quotes that once more. Each doubles the backslashes.
BLOCK_START = re.compile(rf"{OPENING}(\n|\\n|\\\\n){INTRODUCTION}")
HEADING = re.compile(r"\n- \[(\d{4}-\d\d-\d\dT[\d:.]+Z)\] ([^\n]{1,200}?): ")
# The start of a line of a message that could pass for the next message's, with any backslashes that it has already.
LIKE_A_HEADING = re.compile(r"(?<=\n)(\\*- \[\d{4}-\d\d-\d\dT)")


class Delivered(NamedTuple):
    at: str  # When it was written.
    author: str
    text: str


def as_prompt(messages: Sequence[IssueMessage]) -> str:
    """No text can end the block, or pose as another person's message."""

    def line(message: IssueMessage) -> str:
        text = LIKE_A_HEADING.sub(r"\\\1", message.text)
        return f"- [{iso(message.at)}] {' '.join(message.author.split()) or 'unknown'}: {text}"

    lines = "\n".join(map(line, messages)).replace("</issue_messages", "<\\/issue_messages")
    return f"{OPENING}\n{INTRODUCTION}\n{lines}\n{CLOSING}"


def without_false_blocks(prompt: str) -> str:
    """An issue's text must not pass for a message from a person who may steer."""
    return BLOCK_START.sub(lambda start: f"<\\{start[0][1:]}", prompt)


def split_messages(text: str) -> tuple[list[Delivered], str]:
    """The messages in a prompt or a tool's result, and the text around them."""
    blocks: list[list[Delivered]] = []
    around, taken, position = [], 0, 0
    while (start := BLOCK_START.search(text, position)) and (end := text.find(CLOSING, start.end())) >= 0:
        position = end + len(CLOSING)
        if found := _messages(text[start.end() : end], times_quoted=start[1].count("\\")):
            if found not in blocks:  # Gemini quotes a tool's result twice.
                blocks.append(found)
            around.append(text[taken : start.start()])
            taken = position
    return [message for block in blocks for message in block], "".join([*around, text[taken:]]).strip()


def _messages(block: str, times_quoted: int) -> list[Delivered]:
    """None, unless the block is as a Session writes it."""
    try:
        for _ in range(times_quoted):
            block = json.loads(f'"{block}"').encode(errors="replace").decode()
    except ValueError:
        return []
    before, *parts = HEADING.split(block.removesuffix("\n").replace("<\\/issue_messages", "</issue_messages"))
    if before:
        return []
    texts = (LIKE_A_HEADING.sub(lambda found: found[1].removeprefix("\\"), text) for text in parts[2::3])
    return list(map(Delivered, parts[::3], parts[1::3], texts))
