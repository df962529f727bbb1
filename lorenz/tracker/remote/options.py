"""Reads a provider's or a pack's options, and reports all that is wrong with them at once."""

import math
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from lorenz.sdk import OptionError


class Options:
    """Each reader returns None or nothing for an option that is unset or wrong. Call `finish` last."""

    def __init__(self, given: Mapping[str, Any], section: str = "tracker") -> None:
        self._given, self._section = given, section
        self._errors: dict[str, OptionError] = {}

    def fail(self, key: str, message: str) -> None:
        """Only the first complaint about a key is kept."""
        self._errors.setdefault(key, OptionError(key, message))

    def require(self, key: str, value: object, fix: str = "") -> None:
        if not value:
            self.fail(key, f"{self._section}.{key} is required" + (f". {fix}" if fix else ""))

    def text(self, key: str) -> str | None:
        value = self._given.get(key)
        if isinstance(value, str):
            return value.strip() or None
        if value is not None:
            self._mistyped(key, "a string")
        return None

    def texts(self, key: str) -> list[str]:
        value = self._given.get(key)
        if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
            return list(dict.fromkeys(item.strip() for item in value if item.strip()))
        if value is not None:
            self._mistyped(key, "a list of strings")
        return []

    def number(self, key: str) -> float | None:
        value = self._given.get(key)
        if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < math.inf:
            return value
        if value is not None:
            self._mistyped(key, "a non-negative number")
        return None

    def url(self, key: str, value: str | None) -> None:
        """Check an address, if there is one. It takes the value, since `endpoint` is not among the options."""
        if value and not _is_url(value):
            self.fail(key, f"{self._section}.{key} must be a URL that starts with https:// or http://")

    def finish(self) -> None:
        if self._errors:
            raise ExceptionGroup("invalid options", list(self._errors.values()))

    def _mistyped(self, key: str, kind: str) -> None:
        first, *rest = key.split("_")
        name = first + "".join(map(str.capitalize, rest)) if self._section == "tracker" else key
        self.fail(key, f"{self._section}.{name} must be {kind}")


def _is_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and " " not in text
    except ValueError:
        return False
