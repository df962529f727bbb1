"""What `workspace.repo` may hold: a path or a URL, as git tells them apart."""

import re
from typing import NamedTuple
from urllib.parse import unquote

_LOGIN = re.compile(r"(?<=://)([^/]+)@")


class Login(NamedTuple):
    """The credentials in a repository's URL."""

    user: str
    password: str
    as_typed: str


def is_url(repo: str) -> bool:
    """`git@host:path` is one too."""
    return re.match(r"[^/]+:", repo) is not None


def credentials_of(repo: str) -> Login | None:
    """Of an HTTP URL, where a name that stands alone is usually a token."""
    if not (repo.lower().startswith("http") and (found := _LOGIN.search(repo))):
        return None
    user, _, password = found[1].partition(":")
    return Login(unquote(user), unquote(password), found[1])


def without_credentials(repo: str) -> str:
    return _LOGIN.sub("", repo, count=1) if credentials_of(repo) else repo
