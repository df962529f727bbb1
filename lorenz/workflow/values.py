"""The types of workflow values: how each is read from YAML, and its JSON Schema."""

import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import yaml

from lorenz.workflow import yaml12

MAP_FIX = "Put `key: value` lines under it, indented."
WEEK_MS = 604_800_000
VARIABLE = re.compile(r"\$([A-Za-z_][A-Za-z0-9_]*)")
ANY_VARIABLE = re.compile(r"\$([A-Za-z_]\w*)|\$\{([A-Za-z_]\w*)\}")  # With or without braces.


class Invalid(Exception):
    """`message` follows the key's path."""

    def __init__(self, message: str, fix: str | None = None) -> None:
        super().__init__(message)
        self.fix = fix


@dataclass(frozen=True)
class Type:
    name: str
    schema: dict[str, Any]
    read: Callable[[yaml.Node], Any]


def _text(node: yaml.Node) -> str:
    if node.tag != yaml12.STR:
        raise Invalid("must be a string", "Put the value in quotes.")
    if "\0" in node.value:
        raise Invalid("must not contain a NUL character", "Remove it.")
    return str(node.value)


def _line(node: yaml.Node) -> str:
    if node.tag != yaml12.STR or not node.value.isprintable():
        raise Invalid("must be one line of text", "Put the value in quotes.")
    return str(node.value)


def _id(node: yaml.Node) -> str:
    """YAML takes an id of digits for a number, unless it is in quotes."""
    return str(node.value) if node.tag == yaml12.INT else _text(node)


def _number(node: yaml.Node) -> float:
    number: float = yaml12.to_python(node)
    if node.tag not in (yaml12.INT, yaml12.FLOAT) or not 0 <= number < math.inf:
        raise Invalid("must be a non-negative number", "Write digits only, with no unit or quotes.")
    return number


def _list(node: yaml.Node) -> tuple[str, ...]:
    """Items are text as typed: `1.10` and `010` are names here, not numbers."""
    if node.tag != yaml12.SEQ or not all(isinstance(item, yaml.ScalarNode) for item in node.value):
        raise Invalid("must be a list of strings", "Write it as [one, two], and quote an item that holds a colon.")
    return tuple(item.value for item in node.value)


def _map(node: yaml.Node) -> Any:
    if node.tag != yaml12.MAP:
        raise Invalid("must be a map", MAP_FIX)
    return yaml12.to_python(node)


def text_map(kind: str = "a map of strings") -> Type:
    def read(node: yaml.Node) -> Any:
        if node.tag != yaml12.MAP or any(value.tag not in (yaml12.STR, yaml12.NULL) for _, value in node.value):
            raise Invalid(f"must be {kind}", "Put `key: value` lines under it, and quote a value that is no word.")
        return yaml12.to_python(node)

    return Type("map", {"type": "object", "additionalProperties": {"type": "string"}}, read)


def _boolean(node: yaml.Node) -> bool:
    if not isinstance(node, yaml.ScalarNode) or node.value.lower() not in ("true", "false"):
        raise Invalid("is invalid: expected a boolean", "Write true or false.")
    return bool(node.value.lower() == "true")


def integer(name: str, low: int, high: int, message: str) -> Type:
    def read(node: yaml.Node) -> int:
        text = node.value.strip() if isinstance(node, yaml.ScalarNode) else ""
        tag = yaml12.plain_tag(text)
        if tag not in (yaml12.INT, yaml12.FLOAT):
            raise Invalid("must be a number", "Write digits only, with no unit or separator.")
        if re.fullmatch(r"[1-9]\d{0,2}\.000", text):
            raise Invalid(message, f"{text} could mean {text[:-4]} or {text.replace('.', '')}: write digits only.")
        number = yaml12.to_python(yaml.ScalarNode(tag, text))
        if not low <= number <= high or number != int(number):
            raise Invalid(message, f"Change {text[:30]} to a whole number in that range.")
        return int(number)

    return Type(name, {"type": "integer", "minimum": low, "maximum": high}, read)


def _dollars(node: yaml.Node) -> float:
    text = node.value.strip() if isinstance(node, yaml.ScalarNode) else ""
    if not re.fullmatch(r"\d{1,9}(\.\d*)?|\.\d+", text, re.ASCII):
        raise Invalid("must be an amount of dollars", "Write a number such as 2.50, with no sign, unit or comma.")
    return float(text)


def up_to(high: int) -> Type:
    return integer(f"1..{high}", 1, high, f"must be an integer between 1 and {high}")


def port(low: int) -> Type:
    return integer("port", low, 65535, f"must be a valid port number ({low}-65535)")


def one_of(*choices: str) -> Type:
    def read(node: yaml.Node) -> str:
        choice = node.value.strip().lower() if isinstance(node, yaml.ScalarNode) else None
        if choice not in choices:
            raise Invalid(f"is invalid: expected one of {', '.join(choices)}", "Write one of these.")
        return str(choice)

    return Type(" or ".join(choices), {"enum": list(choices)}, read)


TEXT = Type("text", {"type": "string"}, _text)
LINE = Type("text", {"type": "string"}, _line)
ID = Type("text", {"type": ["string", "integer"]}, _id)
NUMBER = Type("number", {"type": "number", "minimum": 0}, _number)
ANY = Type("any", {}, yaml12.to_python)
PATH = Type("path", {"type": "string"}, _text)
SECRET = Type("secret", {"type": "string"}, _text)
LIST = Type("list", {"type": "array", "items": {"type": ["string", "number", "boolean"]}}, _list)
MAP = Type("map", {"type": "object"}, _map)
BOOL = Type("boolean", {"type": "boolean"}, _boolean)
MS = integer("ms", 1, WEEK_MS, f"must be a positive integer no greater than {WEEK_MS} (1 week)")
MS0 = integer("ms or 0", 0, WEEK_MS, f"must be a non-negative integer no greater than {WEEK_MS} (1 week)")
DOLLARS = Type("dollars", {"type": "number", "minimum": 0}, _dollars)
COUNT = integer("count", 1, 2**53, "must be a positive integer")
COUNT0 = integer("count or 0", 0, 2**53, "must be a non-negative integer")


def expand_path(text: str, environ: Mapping[str, str], base: str = "") -> str | None:
    """A whole-value `$VAR`, then a leading `~`, made absolute. None if that leaves nothing."""
    if variable := VARIABLE.fullmatch(text):
        text = environ.get(variable[1], "")
    if text == "~" or text.startswith("~/"):
        text = (environ.get("HOME") or environ.get("USERPROFILE") or os.path.expanduser("~")) + text[1:]
    return os.path.abspath(os.path.join(base, text)) if text.strip() else None


def unique_texts(items: Iterable[str]) -> list[str]:
    """In their order, without blanks and repeats."""
    return list(dict.fromkeys(filter(None, items)))
