"""Collects what a built-in provider finds wrong with its options beyond their types, to report it all at once."""

from urllib.parse import urlsplit

from lorenz.sdk import OptionError


class OptionFaults:
    """`path` is the section that holds the options, such as `tracker`. A `key` may be dotted, as in `mcp.url`."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._errors: dict[str, OptionError] = {}

    def add(self, key: str, message: str) -> None:
        """Only the first fault of a key is kept."""
        self._errors.setdefault(key, OptionError(key, message))

    def require(self, key: str, value: object, ending: str) -> None:
        if not value:
            self.add(key, f"{self.path}.{key} is required{ending}")

    def check_url(self, key: str, value: str | None) -> None:
        if value and not _is_url(value):
            self.add(key, f"{self.path}.{key} must be a URL that starts with https:// or http://")

    def raise_any(self) -> None:
        if errors := list(self._errors.values()):
            raise errors[0] if len(errors) == 1 else ExceptionGroup("invalid options", errors)


def _is_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and " " not in text
    except ValueError:
        return False
