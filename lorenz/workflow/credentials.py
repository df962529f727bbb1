"""Which values of variables, settings and commands are credentials. Pure.

A name alone does not decide it. To mask the `postgres` of `POSTGRES_PASSWORD=postgres` would wreck every transcript
and diff that has the word.
"""

import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal
from urllib.parse import unquote

MIN_PASSWORD_LENGTH = 6
MIN_KEY_LENGTH = 8
MIN_RANDOM_LENGTH = 16  # From here on, a number or a row of words is taken for a credential.
SPLIT_CHARACTERS = 20_000  # Of a command, since splitting is slow.

_NAME_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_PASSWORD_NAME = re.compile(r"secret|passw(or)?d|passphrase|\b(pass|pwd)\b")
_KEY_NAME = re.compile(r"credential|webhook|(api|access|private)key|token\b|\b(keys?|pat|auth(orization)?|cookie)\b")
# These say something about a credential, or are no credentials at all.
_DESCRIBING_NAME = re.compile(
    r"\b(file|path|dir|name|host|user(name)?|type|mode|method|provider|helper|command|cmd|algorithm|var|env)$"
    r"|\b(public|authorized|host|env|git config) keys?\b"
)

_WORD = re.compile(r"[A-Z]?[a-z]{1,12}|[A-Z]{1,12}")
_WORDS = re.compile(r"[A-Za-z][a-z]*([ ._-][a-z]+)+")
_NUMBER = re.compile(r"[\d.,_]+[A-Za-z]{0,2}")
_FLAG = re.compile(r"--?[a-z]+(-[a-z]+)*")
_VARIABLE_NAME = re.compile(r"[A-Z]+(_[A-Z]+)+")
_REFERENCE = re.compile(r"\$[A-Z_][A-Z\d_]*$|\$[a-z_]+$|\$[({]|\{\{|.*\$\{\w+\}|`")
_PATH = re.compile(r"(~|\.\.?|\$\w+)?/[\w ./:@+,=~-]*")
_BASE64 = re.compile(r"(?=(.*?[A-Z]){5})[A-Za-z0-9+/]{32,}=*")  # One in 64 starts with a slash.
_URL = re.compile(r"\w+://")
_SCHEME = re.compile(r"^(bearer|basic|token|bot) +", re.IGNORECASE)

_LOGIN = re.compile(r"""://([^\s/:@"']*+)(?::([^\s/"']+))?@""")
_NAMING = re.compile(r"""(?<![\w.-])(?:([\w.-]++)["']?[ \t]*+[=:][ \t]*+|(--[\w-]++)[ \t]++)""")
_NAMED_VALUE = re.compile(r""""([^"\n]*)"|'([^'\n]*)'|((?i:(?:bearer|basic|token) +)?[^\s,;&"'(){}\[\]]++)""")
_UNDECODED = re.compile(r"[\ud800-\udfff]")


def in_environment(environ: Mapping[str, str]) -> set[str]:
    return {found for name, value in environ.items() for found in in_variable(name, value)}


def in_settings(value: Any, name: str = "") -> Iterator[str]:
    """The credentials in nested mappings and lists, such as `provider_config`."""
    if isinstance(value, str):
        yield from in_variable(name, value)
    elif isinstance(value, dict):
        if isinstance(value.get("name"), str):  # As ACP and Kubernetes list headers and variables.
            yield from in_settings(value.get("value"), value["name"])
        for key, item in value.items():
            yield from in_settings(item, str(key))
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from in_settings(item, name)
        yield from _in_arguments([item for item in value if isinstance(item, str)])


def in_command(command: str) -> Iterator[str]:
    yield from in_text(command)
    with suppress(ValueError):  # An open quote; the shell will say so.
        yield from _in_arguments(shlex.split(command[:SPLIT_CHARACTERS]))


@lru_cache(maxsize=1024)
def in_variable(name: str, value: str) -> tuple[str, ...]:
    """The value itself, and whatever it holds: the password of a URL, or a header in a list of them."""
    return (*_if_credential(name, value), *in_text(value))


def in_text(text: str) -> Iterator[str]:
    """Logins in URLs, and what follows `NAME=`, `name:` or `--name`."""
    for user, password in _LOGIN.findall(text):
        is_token = len(user) >= MIN_RANDOM_LENGTH and not _WORDS.fullmatch(user) and password in ("", "x-oauth-basic")
        for found in _if_credential("password", user if is_token else password):
            yield from {found, unquote(found)}
    position = 0
    while naming := _NAMING.search(text, position):
        name, position = naming[1] or naming[2], naming.end()
        if _kind_of(name) and (value := _NAMED_VALUE.match(text, position)):
            position = value.end()
            if not text.startswith(("(", "{", "["), position):  # Or it is code, as in `token = os.getenv(...)`.
                yield from _if_credential(name, value[1] or value[2] or value[3] or "")


def _in_arguments(words: list[str]) -> Iterator[str]:
    for before, word in zip(["", *words], words, strict=False):
        name, _, value = word.partition("=")
        if name.lstrip("-").replace("-", "_").isidentifier():
            yield from _if_credential(name, value.removesuffix(";"))
        if before.startswith("--") and "=" not in before:
            yield from _if_credential(before, word)


def _if_credential(name: str, value: str) -> Iterator[str]:
    if not (kind := _kind_of(name)):
        return
    value = _SCHEME.sub("", value.strip())
    is_address = _URL.match(value) and "webhook" not in name.lower()
    if not (is_address or _is_ordinary(value, kind)):
        yield _UNDECODED.sub("\ufffd", value)  # As bytes that are not UTF-8 come back in a program's output.


@lru_cache(maxsize=1024)
def _kind_of(name: str) -> Literal["password", "key"] | None:
    """People choose passwords, so one may look like words. A `SORT_KEY` that does is no credential."""
    words = " ".join(_NAME_WORD.findall(name)).lower()
    if _DESCRIBING_NAME.search(words):
        return None
    if _PASSWORD_NAME.search(words):
        return "password"
    return "key" if _KEY_NAME.search(words) else None


def _is_ordinary(value: str, kind: str) -> bool:
    if len(value) < (MIN_PASSWORD_LENGTH if kind == "password" else MIN_KEY_LENGTH):
        return True
    if len(value) < MIN_RANDOM_LENGTH:
        is_worded_key = kind == "key" and _WORDS.fullmatch(value)
        if is_worded_key or _NUMBER.fullmatch(value):
            return True
    is_path = _PATH.fullmatch(value) and not _BASE64.fullmatch(value)
    points_elsewhere = is_path or _REFERENCE.match(value) or (kind == "key" and _VARIABLE_NAME.fullmatch(value))
    return bool(points_elsewhere or _WORD.fullmatch(value) or _FLAG.fullmatch(value))
