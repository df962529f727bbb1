"""Liquid's values as LiquidJS converts and compares them. It is JavaScript, so any value can stand for any other."""

import json
import math
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from liquid.builtin.expressions.primitive import Blank, Empty

LARGEST_WHOLE = 2**53  # Up to here, a JavaScript number holds every integer.

_NUMBER = re.compile(r"[-+]?(\d++\.?\d*+|\.\d++)(e[-+]?\d++)?", re.ASCII | re.IGNORECASE)
_LEADING_NUMBER = re.compile(r"[-+]?\d++(\.\d*+$)?", re.ASCII)


def plain(value: Any) -> Any:
    """What a filter takes or gives: there is one kind of number, so 4.0 is 4, and one kind of list."""
    if isinstance(value, float) and value.is_integer() and abs(value) <= LARGEST_WHOLE:
        return int(value)
    return list(value) if isinstance(value, (range, tuple)) else value


def is_true(value: Any) -> bool:
    return value is not None and value is not False


def is_number(value: Any) -> bool:
    return isinstance(value, (int, float)) and not isinstance(value, bool)


def to_text(value: Any, separator: str = "") -> str:
    if isinstance(value, (list, tuple, range)):
        return separator.join(to_text(item, separator) for item in value)
    if isinstance(value, (bool, Mapping)):
        return to_json(value)
    if isinstance(value, float):
        return _number_text(value)
    return "" if value is None else str(value)


def _number_text(number: float) -> str:
    if number == 0:
        return "0"
    if math.isfinite(number) and not 1e-6 <= abs(number) < 1e21:
        return repr(number).replace("e-0", "e-")
    return f"{Decimal(repr(number)):f}".removesuffix(".0")  # Decimal spells NaN and Infinity as JavaScript does.


def to_json(value: Any, indent: Any = 0) -> str:
    """`indent` is a number of spaces, or the text to indent with."""
    if is_number(indent):
        indent = " " * min(to_whole(indent), 10)
    indent = indent[:10] if isinstance(indent, str) else ""
    separators = (",", ": " if indent else ":")
    return json.dumps(_as_data(value), ensure_ascii=False, indent=indent or None, separators=separators)


def _as_data(value: Any) -> Any:
    value = plain(value)
    if isinstance(value, Mapping):  # `forloop` is one, and lists itself as its own `parentloop` when it has none.
        return {name: _as_data(item) for name, item in value.items() if name != "parentloop"}
    if isinstance(value, list):
        return [_as_data(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, (str, int)) else str(value)


def to_number(value: Any) -> float:
    """Nil and blank text are 0. What is not wholly a number is NaN."""
    if isinstance(value, (bool, float)):
        return float(value)
    text = to_text(value, ",").strip() or "0"
    return float(text) if _NUMBER.fullmatch(text) else math.nan


def to_operand(value: Any) -> float:
    """A value as a number for arithmetic, which is more lenient: `3px` is 3, and what is no number is 0."""
    if isinstance(value, str):
        start = _LEADING_NUMBER.match(value.strip())
        return float(start[0]) if start else 0.0
    return 0.0 if math.isnan(number := to_number(value)) else number


def to_whole(value: Any) -> int:
    """A value as an integer, for a count or a position."""
    number = to_number(value)
    return 0 if math.isnan(number) else int(max(-LARGEST_WHOLE, min(number, LARGEST_WHOLE)))


def to_list(value: Any) -> list[Any]:
    value = plain(value)
    if isinstance(value, list):
        return value
    return [] if value is None else [value]


def equals(left: Any, right: Any) -> bool:
    if isinstance(right, Blank) and not is_true(left):
        return True
    if isinstance(right, (Blank, Empty)):
        return bool(right == left)
    return isinstance(left, bool) == isinstance(right, bool) and bool(plain(left) == plain(right))


def contains(whole: Any, part: Any) -> bool:
    if isinstance(whole, str):
        return part is not None and to_text(part, ",") in whole
    if isinstance(whole, Mapping):
        return isinstance(part, str) and part in whole
    return isinstance(whole, (list, tuple, range)) and any(equals(item, part) for item in whole)


def comparable(left: Any, right: Any) -> tuple[Any, Any]:
    """Two strings compare as text. Anything else compares as a number, and nil is 0."""
    if isinstance(left, str) and isinstance(right, str):
        return left, right
    return to_number(left), to_number(right)
