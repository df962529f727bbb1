"""Keeps secrets out of events, traces and API text. It sees every streamed update, so a miss must be cheap."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from typing import Any

REDACTED = "[REDACTED]"
MIN_SECRET_LENGTH = 3
TELLING_LENGTH = 12  # Longer than what many keys and URLs start with: `github_pat_`, `https://`.
MAX_DEPTH = 100  # What lies deeper is withheld unread.

_NAME = r"(?:api[_-]?key|authorization|password|secret|token)"
_SECRET_NAME = re.compile(_NAME, re.IGNORECASE)
# `token` counts only at the end: `tokenUsage` and `inputTokens` are measurements.
_SECRET_KEY = re.compile(r"api[_-]?key|authorization|password|secret|token$", re.IGNORECASE)

_ASSIGNMENT = re.compile(
    rf"""({_NAME}\\?["']?[ \t]*+[:=][ \t]*+(?:\\?(["']))?(?:(?:bearer|basic)[ \t]++)?)"""
    r"""(?(2)(?:(?!\\?\2)[^\n])++|(?:\[REDACTED\]|[^\s,;&"'=}][^\s,;&"'}]*+))""",
    re.IGNORECASE,
)
_BEARER = re.compile(
    r"\b(bearer[ \t]++)(?!(?:tokens?|auth|authentication|header)\.?(?![\w.~+/=-]))[\w.~+/=-]++", re.IGNORECASE
)
# "Basic usage" and "basic HTTP" are prose; base64 does not look like a word.
_BASIC = re.compile(r"\b((?i:basic)[ \t]++)(?!(?:[A-Z]?[a-z]++|[A-Z]++)(?![\w+=]))[A-Za-z0-9+/]++=*+")
_USER_INFO = re.compile(r"""(://)[^\s/"'?#]+(?=@)""")
_OP_REFERENCE = re.compile(r"""()\bop://[^\s"'`]++""", re.IGNORECASE)
_PATCH = re.compile(r"^(?:diff --git |@@ -\d)", re.MULTILINE)

# A pattern keeps its first group, and runs only on text that holds one of its lower-case clues.
_RULES = (
    (("op://",), _OP_REFERENCE),
    (("key", "token", "secret", "password", "authorization"), _ASSIGNMENT),
    (("bearer",), _BEARER),
    (("basic",), _BASIC),
    (("://",), _USER_INFO),
)


def names_a_secret(option: str) -> bool:
    return _SECRET_NAME.search(option) is not None


@lru_cache(maxsize=512)
def _is_secret_key(key_ending: str) -> bool:
    return _SECRET_KEY.search(key_ending) is not None


class Redactor:
    def __init__(self, secrets: Iterable[str]) -> None:
        # Longest first, so that a secret which holds another goes whole.
        self._secrets = sorted({s for s in secrets if len(s) >= MIN_SECRET_LENGTH}, key=len, reverse=True)

    def text(self, text: str) -> str:
        lowered = text.lower()
        for secret in self._secrets:
            if secret in text:
                text = text.replace(secret, REDACTED)
        for clues, pattern in _RULES:
            for clue in clues:
                if clue in lowered:
                    text = pattern.sub(rf"\1{REDACTED}", text)
                    break
        return text

    def code(self, text: str) -> str:
        """Masks known secrets only, since the patterns of `text` would hide code such as `token = next()`.

        In a patch, a masked line starts with `!`. So git refuses the patch, and writes no mask into a file.
        """
        if not (found := [secret for secret in self._secret_lines if secret in text]):
            return text
        is_patch = _PATCH.search(text) is not None
        pattern = re.compile("|".join(map(re.escape, found)))
        lines = text.split("\n")
        for number, line in enumerate(lines):
            masked = pattern.sub(REDACTED, line)
            # What follows a hunk's `@@` is only a caption.
            spoils = is_patch and masked != line and not line.startswith("@@")
            lines[number] = f"!{masked}" if spoils else masked
        return "\n".join(lines)

    @cached_property
    def _secret_lines(self) -> list[str]:
        """A patch puts a sign before each line of a secret that has several, so each is looked for by itself."""
        parts: set[str] = set()
        for secret in self._secrets:
            lines = [line.strip() for line in secret.splitlines()] if "\n" in secret else [secret]
            telling = [line for line in lines if len(line) >= TELLING_LENGTH]
            parts.update(telling or (line for line in lines if len(line) >= MIN_SECRET_LENGTH))
        return sorted(parts, key=len, reverse=True)

    def stream(self) -> "StreamRedactor":
        return StreamRedactor(self._secrets)

    def value(self, value: Any) -> Any:
        """A copy of a JSON value with its strings redacted, and withheld whole under a key that names a secret."""
        return self._walk(value, False, 0)

    def _walk(self, value: Any, secret: bool, depth: int) -> Any:
        if isinstance(value, str):
            return REDACTED if secret and value else self.text(value)
        if depth > MAX_DEPTH:
            return REDACTED
        if isinstance(value, dict):
            return {
                self.text(key) if key in self._secrets else key: self._walk(
                    item, secret or _is_secret_key(key[-64:]), depth + 1
                )
                for key, item in value.items()
            }
        if isinstance(value, (list, tuple)):
            return [self._walk(item, secret, depth + 1) for item in value]
        return value


class StreamRedactor:
    """For known secrets in text that comes a few characters at a time, as a model's does.

    No piece is held back, so a secret's start gets through, until there is enough of it to tell.
    """

    def __init__(self, secrets: list[str]) -> None:
        self._starts = {secret: secret[: min(TELLING_LENGTH, len(secret) // 2 + 1)] for secret in secrets}
        self._longest = max(map(len, secrets), default=1)
        self._earlier = ""

    def piece(self, text: str) -> str:
        joined, offset = self._earlier + text, len(self._earlier)
        self._earlier = joined[-self._longest :]
        shown, position = [], offset
        for begins, told, ends in sorted(self._find(joined)):
            if ends > position:
                shown += [joined[position:begins], REDACTED if told > position else ""]
                position = ends
        return "".join([*shown, joined[position:]])

    def _find(self, text: str) -> Iterator[tuple[int, int, int]]:
        """Of each secret, whole or still arriving: where it begins, where it can be told, and where it ends."""
        for secret, start in self._starts.items():
            at = -1
            while (at := text.find(start, at + 1)) >= 0:
                if secret.startswith(seen := text[at : at + len(secret)]):
                    yield at, at + len(start), at + len(seen)
