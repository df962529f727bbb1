"""Reads a provider's or a pack's options, and reports all that is wrong with them at once."""

import math
import re
from collections.abc import Collection, Mapping
from typing import Any
from urllib.parse import urlsplit

from lorenz.model.json_values import Json
from lorenz.sdk import OptionError
from lorenz.tracker.issues import camel_case
from lorenz.workflow.reader import snake_case

REFERENCE = re.compile(r"\$([A-Za-z_]\w*)|\$\{([A-Za-z_]\w*)\}")


class Options:
    """Each reader returns its default for an option that is unset or wrong. Call `finish` last.

    A `key` may be dotted, as in `mcp.url`, once `section` has read the map that holds it.
    """

    def __init__(self, given: Mapping[str, Any], environ: Mapping[str, str], place: str = "tracker") -> None:
        self.given, self._environ, self._place = dict(given), environ, place
        self._errors: dict[str, OptionError] = {}

    def fail(self, key: str, message: str) -> None:
        """Only the first complaint about a key is kept."""
        self._errors.setdefault(key, OptionError(key.partition(".")[0], message))

    def require(self, key: str, value: object, ending: str) -> None:
        if not value:
            self.fail(key, f"{self._place}.{key} is required{ending}")

    def text(self, key: str) -> str | None:
        return (self._typed(key, str, "a string") or "").strip() or None

    def texts(self, key: str) -> list[str]:
        items = self._typed(key, list | tuple, "a list of strings") or ()
        if all(isinstance(item, str) for item in items):
            return list(dict.fromkeys(item.strip() for item in items if item.strip()))
        self._mistyped(key, "a list of strings")
        return []

    def number(self, key: str, default: float) -> float:
        value = self.given.get(key)
        if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < math.inf:
            return value
        if value is not None:
            self._mistyped(key, "a non-negative number")
        return default

    def map(self, key: str, kind: str = "a map") -> Json:
        return self._typed(key, dict, kind) or {}

    def section(self, key: str, known: Collection[str]) -> list[str]:
        """A map of further options. Returns those of `known` that are set."""
        found = {snake_case(str(name)): value for name, value in self.map(key).items() if value is not None}
        if unknown := ", ".join(name for name in found if name not in known):
            self.fail(key, f"unsupported {self._place}.{key} key(s): {unknown} (known keys: {', '.join(known)})")
        self.given |= {f"{key}.{name}": value for name, value in found.items()}
        return [name for name in found if name in known]

    def resolved(self, text: str | None) -> str:
        """The value of a `$VAR` or `${VAR}`. Any other text stays as it is."""
        found = REFERENCE.fullmatch(text or "")
        return self._environ.get(found[1] or found[2], "").strip() if found else text or ""

    def url(self, key: str, value: str | None) -> str | None:
        """Check an address, if there is one. It takes the value, since `endpoint` is not among the options."""
        if value and not _is_url(value):
            self.fail(key, f"{self._place}.{key} must be a URL that starts with https:// or http://")
        return value

    def scope(self, has_issues: bool = True) -> str | None:
        """Of a pack. `has_issues` says whether the runs' issues are in the pack's own service."""
        if self.given.get("scope") is None:
            return None
        # A blank, as from an unset variable, is refused: taking it for the default would widen `issue`.
        scope = (self.text("scope") or "").lower()
        pack = self._place.removeprefix("tools.")
        if scope not in ("all", "issue"):
            self.fail("scope", f"{self._place}.scope must be all or issue")
        elif scope == "issue" and not has_issues:
            self.fail("scope", f"{self._place}.scope: issue needs a {pack} tracker, or no run has an issue there")
        return scope

    def finish(self, checked: Json) -> Json:
        if self._errors:
            raise ExceptionGroup("invalid options", list(self._errors.values()))
        return checked

    def _typed(self, key: str, expected: Any, kind: str) -> Any:
        if isinstance(value := self.given.get(key), expected | None):
            return value
        self._mistyped(key, kind)
        return None

    def _mistyped(self, key: str, kind: str) -> None:
        name = camel_case(key) if self._place == "tracker" and "." not in key else key
        self.fail(key, f"{self._place}.{name} must be {kind}")


def _is_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and " " not in text
    except ValueError:
        return False
