"""Taking long texts out of a tool call's JSON, where they would be hard to read.

The dashboard does the same in `parts/passages.js`, and a test holds the two to the same results.
"""

from typing import Any

PASSAGE_CHARACTERS, PASSAGE_DEPTH = 60, 4


def split_passages(value: Any, depth: int = PASSAGE_DEPTH) -> tuple[dict[str, str], Any]:
    """An object's long or multi-line strings by name, and the rest of it."""
    if not isinstance(value, dict) or not depth:
        return {}, value
    passages, rest = {}, {}
    for name, each in value.items():
        if _is_passage(each):
            passages[name] = each
            continue
        inner, left = split_passages(each, depth - 1)
        passages |= {f"{name}.{inner_name}": text for inner_name, text in inner.items()}
        if left or not inner:
            rest[name] = left
    return passages, rest


def _is_passage(value: object) -> bool:
    return isinstance(value, str) and ("\n" in value or len(value) > PASSAGE_CHARACTERS)
