"""Where in a text the values of secrets are, whole or in part. Pure. Only the Redactor masks them."""

import json
from collections.abc import Iterable, Iterator
from functools import cached_property
from urllib.parse import quote

CUT_MARK = "[truncated]"
MIN_SECRET_LENGTH = 3
TELLING_LINE_LENGTH = 12
TELLING_END_LENGTH = 16  # Longer than what all keys of a vendor start with, such as `sk-ant-api03-`.
HEAD_LENGTH = 4
MIN_BYTES_IN_JSON = 8  # A shorter secret could be a piece of the JSON around it.

Span = tuple[int, int]


def spellings(secret: str) -> set[str]:
    """A secret as it is, as JSON and URLs write it, and line by line, since a patch puts text between lines."""
    lines = [line.strip() for line in secret.splitlines()] if "\n" in secret else []
    telling = [line for line in lines if len(line) >= TELLING_LINE_LENGTH]
    escaped = (json.dumps(secret, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False))
    found = {secret, *escaped, quote(secret, safe="", errors="replace"), *(telling or lines)}
    return {each for each in found if min(len(each), len(secret)) >= MIN_SECRET_LENGTH}


class KnownSecrets:
    """It never changes, so threads share it."""

    def __init__(self, secrets: frozenset[str]) -> None:
        self.secrets = secrets
        self.spellings = frozenset(each for secret in secrets for each in spellings(secret))
        self.longest = max(map(len, self.spellings), default=0)
        # The ends of a URL, a sentence or a file are like those of many others, so only a key is recognised by its
        # ends.
        self._keys = [each for each in self.spellings if len(each) > TELLING_END_LENGTH and _is_one_word(each)]
        ends = (end for key in self._keys for end in (key[:TELLING_END_LENGTH], key[-TELLING_END_LENGTH:]))
        self._clues = (*self.spellings.difference(self._keys), *ends, CUT_MARK)
        self._shortest_clue = min(map(len, self._clues))

    @cached_property
    def lines(self) -> list[str]:
        """The spellings that have no line break."""
        return [each for each in self.spellings if "\n" not in each]

    @cached_property
    def in_json(self) -> list[bytes]:
        """The spellings as encoded JSON has them, the longest first."""
        escaped = {json.dumps(each, ensure_ascii=False)[1:-1].encode(errors="replace") for each in self.spellings}
        return sorted((each for each in escaped if len(each) >= MIN_BYTES_IN_JSON), key=len, reverse=True)

    def may_be_in(self, text: str) -> bool:
        """False means that `whole_or_part` would find nothing. It is asked of every text, so it is quick."""
        if len(text) >= self._shortest_clue:
            for clue in self._clues:
                if clue in text:
                    return True
        return False

    def whole_or_part(self, text: str) -> Iterator[Span]:
        """Where secrets are, and the starts and ends of keys, which a tool leaves when it shortens its output."""
        yield from occurrences(self.spellings, text)
        for key in self._keys:
            for start, _ in occurrences([key[:TELLING_END_LENGTH]], text):
                yield start, start + _shared_length(key, text[start : start + len(key)])
            for _, end in occurrences([key[-TELLING_END_LENGTH:]], text):
                yield end - _shared_length(key[::-1], text[max(0, end - len(key)) : end][::-1]), end
        for start, end in occurrences([CUT_MARK], text):
            if length := self.unfinished(text[max(0, start - self.longest) : start]):
                yield start - length, start
            if length := self._backwards.length_in(text[end : end + self.longest][::-1]):
                yield end, end + length

    def unfinished(self, text: str) -> int:
        """How many characters at the text's end may be the start of a secret."""
        return self._forwards.length_in(text)

    @cached_property
    def _forwards(self) -> "_Starts":
        return _Starts(self.spellings)

    @cached_property
    def _backwards(self) -> "_Starts":
        return _Starts(each[::-1] for each in self.spellings)


class _Starts:
    """Finds the longest end of a text that is the start of one of some words, and not all of it."""

    def __init__(self, words: Iterable[str]) -> None:
        self._words = [(word[:HEAD_LENGTH], word) for word in words]
        self._short = {word[:length] for _, word in self._words for length in range(1, min(HEAD_LENGTH, len(word)))}

    def length_in(self, text: str) -> int:
        longest = 0
        for length in range(1, HEAD_LENGTH):
            if (end := text[-length:]) in self._short:
                longest = len(end)
        for head, word in self._words:
            if head in text:
                at = text.find(head, max(0, len(text) - len(word) + 1))
                while at >= 0 and not word.startswith(text[at:]):
                    at = text.find(head, at + 1)
                if at >= 0:
                    longest = max(longest, len(text) - at)
        return longest


def occurrences(words: Iterable[str], text: str) -> Iterator[Span]:
    for word in words:
        at = -1
        while (at := text.find(word, at + 1)) >= 0:
            yield at, at + len(word)


def _shared_length(key: str, text: str) -> int:
    """The length of their common start."""
    if key.startswith(text):
        return len(text)
    return next(index for index, letter in enumerate(text) if letter != key[index])


def _is_one_word(text: str) -> bool:
    return not any(sign in text for sign in (" ", "\n", "://", "%2F%2F", "%20", '"'))
