"""What describes an agent's login, and the functions that all agents' files need."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import orjson

from lorenz.sandbox.renewal import Renewal

MIN_SECRET_CHARACTERS = 8
_RENEWS = re.compile(r"(refresh_?token|client_?secret)$", re.IGNORECASE)
_SECRET = re.compile(r"(token|key|secret|jwt|identity)$", re.IGNORECASE)
NO_KEYRING = "the system's keyring, which a run in the sandbox cannot reach"


@dataclass(frozen=True)
class Token:
    """An access token that Lorenz keeps fresh."""

    name: str  # As a warning calls it.
    expires_at: float  # Epoch seconds.
    margin_seconds: float  # It is renewed this long before.
    renewal: Renewal | None  # None if the user has no refresh token.
    advice: str

    def is_due(self, now: float) -> bool:
        return now >= self.expires_at - self.margin_seconds


@dataclass(frozen=True)
class LoginCopy:
    """A run's copy of one login file, with the secrets to mask and the tokens to keep fresh."""

    content: bytes
    secrets: tuple[str, ...] = ()
    tokens: tuple[Token, ...] = ()


@dataclass(frozen=True)
class Login:
    """Where one agent keeps the user's login, and how a run gets it."""

    folder: Path
    # By name in `folder`: what makes the run's copy of that file, or raises ValueError or DecodeError.
    files: dict[str, Callable[[bytes], LoginCopy]]
    variable: str | None = None  # Names the folder of the copies. Without one, the agent needs links to them.
    env: Mapping[str, str] = field(default_factory=dict)  # What else the agent needs to work with the copies.
    secrets: list[str] = field(default_factory=list)  # Those that reach the run by another way.
    warning: str | None = None


def access_only(content: bytes) -> LoginCopy:
    lent = without_refresh_secrets(orjson.loads(content))
    return LoginCopy(orjson.dumps(lent), tuple(secrets_in(lent)))


def without_refresh_secrets(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_refresh_secrets(inner) for key, inner in value.items() if not _RENEWS.search(key)}
    return [without_refresh_secrets(inner) for inner in value] if isinstance(value, list) else value


def secrets_in(value: Any, key: str = "", *, every: bool = False) -> Iterator[str]:
    """The strings in it that must be masked: those whose key names a secret, or else `every` one."""
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from secrets_in(inner, name, every=every)
    elif isinstance(value, list):
        for inner in value:
            yield from secrets_in(inner, key, every=every)
    elif isinstance(value, str) and len(value) >= MIN_SECRET_CHARACTERS:
        is_secret = every or _SECRET.search(key)
        yield from [value] if is_secret else []


def json_lines(*messages: object) -> bytes:
    return b"".join(orjson.dumps(message) + b"\n" for message in messages)


def read_bytes_if_any(path: Path) -> bytes:
    """Empty if the settings file can't be read, which the agent itself then reports."""
    try:
        return path.read_bytes()
    except OSError:
        return b""
