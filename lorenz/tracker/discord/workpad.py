"""The workpad's components. Pure."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from lorenz.tracker.chat.text import clip, first_line

STATUS_ID = "lorenz:status"
TEXT_LIMIT = 3900  # Discord refuses a message whose components hold more than 4,000 characters in all.
ROW, SELECT, TEXT, SEPARATOR, CONTAINER = 1, 3, 10, 14, 17
FENCE_END = "\n```"


class Workpad(NamedTuple):
    environment: str
    plan: Sequence[str]
    criteria: Sequence[str]
    commands: Sequence[str]
    progress: Sequence[str]


def components(pad: Workpad, states: Sequence[str]) -> list[dict[str, Any]]:
    environment = first_line(pad.environment).replace("`", "'")[:200]
    head = f"# Workpad\n-# Environment: `{environment}`"
    commands = [command.replace("```", "`\N{ZERO WIDTH SPACE}``") for command in pad.commands]
    lists = {
        "Plan": [f"{number}. {step}" for number, step in enumerate(pad.plan, 1)],
        "Acceptance criteria": [f"- {item}" for item in pad.criteria],
        "Validation": ["```sh", *commands],
        "Progress": [f"- {item}" for item in pad.progress],
    }
    texts = {title: "\n".join((f"### {title}", *lines)) for title, lines in lists.items() if lines}
    # Short sections stay whole, and the long ones share what is left.
    room = TEXT_LIMIT - len(head) - len(FENCE_END)
    for index, title in enumerate(sorted(texts, key=lambda title: len(texts[title]))):
        texts[title] = clip(texts[title], room // (len(texts) - index))
        room -= len(texts[title])
    texts["Validation"] += FENCE_END
    parts: list[dict[str, Any]] = [{"type": TEXT, "content": head}]
    for text in texts.values():
        parts += ({"type": SEPARATOR}, {"type": TEXT, "content": text})
    options = [{"label": state, "value": state} for state in offered(states)]
    select = {"type": SELECT, "custom_id": STATUS_ID, "placeholder": "Set the status", "options": options}
    return [
        {"type": CONTAINER, "accent_color": 0x5865F2, "components": [*parts, {"type": ROW, "components": [select]}]}
    ]


def offered(states: Sequence[str]) -> list[str]:
    """The states that fit in a menu."""
    return [state for state in states if len(state) <= 100][:25]
