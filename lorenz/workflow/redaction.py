"""Keeps secrets out of events, traces and API text. It sees every streamed update, so a miss must be cheap."""

import os
import re
import threading
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from lorenz.workflow import credentials
from lorenz.workflow.known_secrets import TELLING_END_LENGTH, KnownSecrets, Span, occurrences

REDACTED = "[REDACTED]"
MAX_DEPTH = 100  # What lies deeper is withheld unread.
TELLING_START_LENGTH = 8  # A stream that ends with this much of a secret was cut off in it.
WORD_ENDING_LENGTH = 3
REMEMBERED_CHARACTERS = 1024  # Of a stream, for a secret that is learnt while it arrives.

_NAME = r"(?:api[_-]?key|authorization|password|secret|token)"
_SECRET_NAME = re.compile(rf"{_NAME}|private[_-]?key$", re.IGNORECASE)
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


_known_secrets = lru_cache(maxsize=8)(KnownSecrets)  # Most Redactors are made for one text, of the same secrets.


class Redactor:
    """It knows the secrets that it is given, and the credentials in this process's environment. Thread-safe."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._known = _known_secrets(frozenset([*secrets, *credentials.in_environment(os.environ)]))
        self._learning = threading.Lock()

    def learn(self, *secrets: str) -> None:
        """Streams that are open know them too."""
        with self._learning:
            self._known = _known_secrets(self._known.secrets.union(secrets))

    def text(self, text: str) -> str:
        """Masks known secrets, what a cut has left of one, and whatever looks like a credential."""
        if (known := self._known).may_be_in(text):
            text = _masked(text, known.whole_or_part(text))
        lowered = text.lower()
        for clues, pattern in _RULES:
            for clue in clues:
                if clue in lowered:
                    text = pattern.sub(rf"\1{REDACTED}", text)
                    break
        return text

    def exact(self, text: str) -> str:
        """Masks known secrets, and changes nothing else."""
        return _masked(text, occurrences(self._known.spellings, text))

    def known_in(self, text: str) -> list[str]:
        """The known secrets that it holds, as it spells them."""
        return [secret for secret in self._known.lines if secret in text]

    def code(self, text: str) -> str:
        """Masks known secrets only, since the patterns of `text` would hide code such as `token = next()`.

        In a patch, a masked line starts with `!`. So git refuses the patch, and writes no mask into a file.
        """
        if not (found := self.known_in(text)):
            return text
        is_patch = _PATCH.search(text) is not None
        lines = text.split("\n")
        for number, line in enumerate(lines):
            masked = _masked(line, occurrences(found, line))
            # What follows a hunk's `@@` is only a caption.
            spoils = is_patch and masked != line and not line.startswith("@@")
            lines[number] = f"!{masked}" if spoils else masked
        return "\n".join(lines)

    def code_in(self, value: Any) -> Any:
        """A copy of a JSON value, with `code` applied to each key and string."""
        if isinstance(value, dict):
            return {self.code(key): self.code_in(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self.code_in, value))
        return self.code(value) if isinstance(value, str) else value

    def encoded(self, data: bytes) -> bytes:
        """Masks known secrets in JSON, and keeps its length."""
        for secret in self._known.in_json:
            data = data.replace(secret, REDACTED.encode().ljust(len(secret), b"*")[: len(secret)])
        return data

    def stream(self) -> "StreamRedactor":
        return StreamRedactor(self)

    def value(self, value: Any) -> Any:
        """A copy of a JSON value with its strings redacted, and withheld whole under a key that names a secret."""
        return self._walk(value, False, 0)

    def _walk(self, value: Any, secret: bool, depth: int) -> Any:
        if isinstance(value, str):
            return REDACTED if secret and value else self.text(value)
        if depth > MAX_DEPTH:
            return REDACTED
        if isinstance(value, dict):
            spellings = self._known.spellings
            return {  # A short key is a field's name, which a short secret inside it must not spoil.
                self.exact(key) if key in spellings or len(key) > TELLING_END_LENGTH else key: self._walk(
                    item, secret or _is_secret_key(key[-64:]), depth + 1
                )
                for key, item in value.items()
            }
        if isinstance(value, (list, tuple)):
            return [self._walk(item, secret, depth + 1) for item in value]
        return value


class StreamRedactor:
    """For known secrets in text that comes a few characters at a time, as a model's does. Not thread-safe.

    What may be the start of a secret is held back until it can be told. Each method returns what may now be shown.
    """

    def __init__(self, redactor: Redactor) -> None:
        self._redactor, self._known = redactor, redactor._known
        self._recent = ""  # The end of the stream, as it came.
        self._doubtful = 0  # So many characters at its end may start a secret...
        self._held = 0  # ...and so many of those have been neither shown nor masked.

    @property
    def is_holding(self) -> bool:
        return self._held > 0

    def piece(self, text: str) -> str:
        if (known := self._redactor._known) is not self._known:
            self._known, self._doubtful = known, len(self._recent)
        window = self._recent[len(self._recent) - self._doubtful :] + text
        start = self._doubtful - self._held
        self._doubtful = known.unfinished(window)
        self._recent = (self._recent + text)[-max(REMEMBERED_CHARACTERS, self._doubtful) :]
        return self._show(window, start, len(window) - self._doubtful)

    def pause(self) -> str:
        """The text seems to be over, but may go on. Gives up only the ending of a word, such as the `s` of `tests`."""
        word = self._recent[-self._doubtful - 1 :]
        is_word_ending = self._doubtful <= WORD_ENDING_LENGTH and len(word) > self._doubtful and word.isalpha()
        return self.end() if is_word_ending else ""

    def end(self) -> str:
        """All that is held back. Should the stream go on after all, the rest of a secret is still masked."""
        if not self._held:
            return ""
        window = self._recent[-self._doubtful :]
        begun = (each for each in self._known.spellings if each.startswith(window))
        is_most_of_one = len(window) > WORD_ENDING_LENGTH and any(2 * len(window) > len(each) for each in begun)
        if len(window) >= TELLING_START_LENGTH or is_most_of_one:
            self._held = 0
            return REDACTED
        return self._show(window, len(window) - self._held, len(window))

    def _show(self, window: str, start: int, stop: int) -> str:
        """From `start` up to `stop`, or to the end of a secret that begins before that."""
        spans = []
        if self._known.may_be_in(window):
            found = self._known.whole_or_part(window)
            spans = [(max(begins - start, 0), ends - start) for begins, ends in found if begins < stop and ends > start]
        if not spans:
            self._held = len(window) - max(start, stop)
            return window[start:stop]
        stop = max(stop, start + max(ends for _, ends in spans))
        self._held = len(window) - stop
        return _masked(window[start:stop], spans)


def _masked(text: str, spans: Iterable[Span]) -> str:
    """Spans that overlap get one mask."""
    parts: list[str] = []
    position = 0
    for start, end in sorted(spans):
        if start >= position:
            parts += [text[position:start], REDACTED]
        position = max(position, end)
    return "".join([*parts, text[position:]])
