"""Reads JSON whose shape nobody guarantees. A value of another shape counts as absent."""

from typing import Any

Json = dict[str, Any]


def dig(value: Any, *keys: str) -> Any:
    """`value[key][key]...`, or None if one of the keys is missing."""
    for key in keys:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def text_at(value: Any, *keys: str) -> str:
    return found if isinstance(found := dig(value, *keys), str) else ""


def list_at(value: Any, *keys: str) -> list[Any]:
    return found if isinstance(found := dig(value, *keys), list) else []


def objects_at(value: Any, *keys: str) -> list[Json]:
    return [item for item in list_at(value, *keys) if isinstance(item, dict)]


def first_value(record: Any, *paths: str) -> Any:
    """The value at the first of these dotted paths that has one."""
    for path in paths:
        if (value := dig(record, *path.split("."))) is not None:
            return value
    return None


def first_text(record: Any, *paths: str) -> str | None:
    """The first value at these dotted paths that is a whole number or a string that is not blank."""
    values = (first_value(record, path) for path in paths)
    return next((str(value) for value in values if type(value) in (str, int) and str(value).strip()), None)
