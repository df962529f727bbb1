"""Reads JSON whose shape nobody guarantees. Pure."""

from functools import cache
from typing import Any

Json = dict[str, Any]


def dig(record: Any, *paths: str) -> Any:
    """The value at the first of these dotted paths that has one."""
    for path in paths:
        value = record
        for key in path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if value is not None:
            return value
    return None


def text(record: Any, *paths: str) -> str | None:
    """Likewise, the first that is a whole number or a string that is not blank."""
    values = (dig(record, path) for path in paths)
    return next((str(value) for value in values if type(value) in (str, int) and str(value).strip()), None)


@cache
def camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(map(str.capitalize, rest))
