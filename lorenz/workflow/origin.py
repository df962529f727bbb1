"""What the address of a repository's `origin` says about its forge."""

import os
import re
import subprocess
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from lorenz.model.repos import is_url, without_credentials

GIT_SECONDS = 10
HTTP_ADDRESS = re.compile(r"https?://[^\s/@?#]+(/[^\s?#]*)?", re.IGNORECASE)  # With no login and no query.
_KNOWN_HOSTS = {"codeberg.org": "gitea"}
_BY_FIRST_LABEL = {"github": "github", "gitlab": "gitlab", "gitea": "gitea", "forgejo": "gitea"}
_WEB_HOSTS = {"ssh.github.com": "github.com", "altssh.gitlab.com": "gitlab.com"}  # SSH through port 443.
_SCP_LIKE = re.compile(r"(?:[^@/]+@)?([^:/]+):(?!//)(.+)")


class Origin(NamedTuple):
    url: str  # With no credential.
    site: str | None  # Such as https://github.com. None: its host is an alias of ssh's.
    repo: str
    provider: str | None  # None: the host's name does not tell.


class OriginUnknown(OSError):
    """Git could not say whether the repository has an origin."""


def origin_of(repo: str) -> Origin | None:
    """`repo` is `workspace.repo`. None: it is no repository here, or has no origin on a forge."""
    if is_url(repo):
        return parse_origin(repo)
    if not os.path.isdir(folder := os.path.expanduser(repo)):
        return None
    command = ["git", "-C", folder, "remote", "get-url", "origin"]
    environ = {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE")}
    try:
        git = subprocess.run(command, env=environ | {"LC_ALL": "C"}, capture_output=True, timeout=GIT_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise OriginUnknown(f"the origin of {repo} cannot be read: {error}") from None
    complaint = os.fsdecode(git.stderr).strip().partition("\n")[0]
    if git.returncode and not re.search("No such remote|not a git repository", complaint):
        raise OriginUnknown(f"the origin of {repo} cannot be read: {complaint}")
    return parse_origin(os.fsdecode(git.stdout).strip())


def parse_origin(url: str) -> Origin | None:
    url = without_credentials(url)
    scp_like = _SCP_LIKE.fullmatch(url)
    try:
        parts = urlsplit(f"ssh://{scp_like[1]}/{scp_like[2]}" if scp_like else url)
    except ValueError:
        return None
    repo = unquote(parts.path).strip("/").removesuffix(".git")
    if not (parts.hostname and "/" in repo):
        return None
    host = _WEB_HOSTS.get(parts.hostname, parts.hostname)
    site: str | None = f"{parts.scheme}://{parts.netloc.lower()}"
    if parts.scheme not in ("http", "https"):
        is_alias = not re.search(r"\.[a-z]+$|^[\d.]+$", host)  # As in `work`, or `github.com-work`.
        site = None if is_alias else f"https://{host}"
    is_data_residency = host.endswith(".ghe.com")
    provider = "github" if is_data_residency else _KNOWN_HOSTS.get(host) or _BY_FIRST_LABEL.get(host.split(".")[0])
    return Origin(url, site, repo, provider)
