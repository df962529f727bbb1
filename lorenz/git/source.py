"""The repository that `workspace.repo` names: a folder on the daemon's machine, or a URL."""

import os
import re
import threading
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import msgspec

from lorenz.git.command import Git
from lorenz.git.errors import GitError
from lorenz.hosts.workspace import WorkspaceError
from lorenz.model.repos import Login, credentials_of, is_url, without_credentials
from lorenz.model.workspaces import CheckoutSpec

LISTING_SECONDS = 120
PUSH_SECONDS = 600
SILENT_SECONDS = 120  # A transfer over HTTP that stands still for so long has failed.

_HELPER = """!f() { printf 'username=%s\\npassword=%s\\n' "$LORENZ_GIT_USER" "$LORENZ_GIT_PASSWORD"; }; f"""


class Listing(NamedTuple):
    """A repository's refs at one moment."""

    refs: dict[str, str]  # Its branches and tags, by full name, and HEAD.
    head: str | None  # The branch that HEAD names.


class Base(NamedTuple):
    """The commit that work starts from, and the name of its branch."""

    name: str | None  # A workspace has it as `origin/<name>`.
    target: str  # An object id. For a URL it may be any expression, which the home repository then resolves.


class Source:
    """Reads the user's repository: its refs, its settings and its remotes."""

    def __init__(
        self, repo: str, cancel: threading.Event | None = None, login: Login | None = None, mirror: Path | None = None
    ) -> None:
        """With a `mirror`, its branches and tags are the forge's, as that file lists them."""
        self.is_url = is_url(repo)
        self.is_remote = self.is_url or mirror is not None  # Its listing is of another machine's repository.
        self.name = without_credentials(repo) if self.is_url else os.path.abspath(os.path.expanduser(repo))
        self._login = login or credentials_of(repo)
        self._cancel, self._mirror = cancel, mirror
        self._listing: Listing | WorkspaceError | None = None

    @classmethod
    def of(cls, spec: CheckoutSpec, cancel: threading.Event | None = None) -> "Source":
        return cls(spec.source, cancel, mirror=mirror_path(spec.state_folder) if spec.follows_forge else None)

    @cached_property
    def _opened(self) -> tuple[Git, Path]:
        if not os.path.exists(self.name):
            raise WorkspaceError(f"there is nothing at {self.name} on the daemon's machine. Correct workspace.repo.")
        dot_git = Path(self.name, ".git")
        git = Git(dot_git if dot_git.exists() else Path(self.name), self._cancel)
        if not (common_folder := git.ask("rev-parse", "--path-format=absolute", "--git-common-dir")):
            raise WorkspaceError(f"{self.name} is not the top of a git repository. Correct workspace.repo.")
        return git, Path(common_folder)

    @property
    def git(self) -> Git:
        """Git for it. Only a folder has one."""
        return self._opened[0]

    @property
    def common_folder(self) -> Path:
        """The `.git` that all of its worktrees share."""
        return self._opened[1]

    @cached_property
    def config(self) -> dict[str, str]:
        """As the user's own git reads it there. For a URL, the user's global settings."""
        git = replace(Git(None) if self.is_url else self.git, settings=())
        entries = (entry.partition("\n") for entry in git("config", "--list", "-z").split("\0") if entry)
        return {key: value if has_value else "true" for key, has_value, value in entries}

    @property
    def address(self) -> str:
        """What git fetches from."""
        return self.name if self.is_url else str(self.common_folder)

    def logged_in(self, git: Git) -> Git:
        """That git, with the source's login. The user and password reach no command line and no config file."""
        if not self._login:
            return git
        return git.using(
            "credential.helper=",
            f"credential.helper={_HELPER}",
            "http.lowSpeedLimit=1",
            f"http.lowSpeedTime={SILENT_SECONDS}",
            LORENZ_GIT_USER=self._login.user,
            LORENZ_GIT_PASSWORD=self._login.password,
        )

    def read_ahead(self) -> None:
        """Ask for the listing now, so that nobody waits for the network while holding a lock."""
        try:
            self._listing = self._list()
        except WorkspaceError as error:
            self._listing = error

    def listing(self) -> Listing:
        if self._listing is None:
            self._listing = self._list()
        if isinstance(self._listing, WorkspaceError):
            raise self._listing
        return self._listing

    def _list(self) -> Listing:
        if self._mirror:
            if not (mirrored := read_mirror(self._mirror)):
                raise WorkspaceError("Lorenz has not read the forge's branches yet. `lorenz doctor --live` tries that.")
            return mirrored
        if not self.is_url:
            lines = self.git.lines(
                "for-each-ref", "--format=%(HEAD)%(refname) %(objectname)", "refs/heads", "refs/tags"
            )
            refs = dict(line[1:].split(" ") for line in lines)
            if current := next((line[1:].partition(" ")[0] for line in lines if line[0] == "*"), None):
                return Listing(refs | {"HEAD": refs[current]}, current.removeprefix("refs/heads/"))
            if commit := self.git.commit("HEAD"):
                refs["HEAD"] = commit
            head = self.git.ask("symbolic-ref", "-q", "HEAD")
            return Listing(refs, head and head.removeprefix("refs/heads/"))
        try:
            git = self.logged_in(Git(None, self._cancel, seconds=LISTING_SECONDS))
            text = git("ls-remote", "--symref", "--", self.name, "HEAD", "refs/heads/*", "refs/tags/*")
        except GitError as error:
            raise WorkspaceError(
                f"{error} Check that {self.name} is a git repository, and that the daemon's machine may read it."
            ) from None
        found = re.findall(r"^([0-9a-f]+)\t(HEAD|refs/(?:heads|tags)/[^^\n]+)$", text, re.MULTILINE)
        symref = re.search(r"^ref: refs/heads/(.+)\tHEAD$", text, re.MULTILINE)
        return Listing({name: target for target, name in found}, symref[1] if symref else None)

    def find_base(self, base: str | None, listing: Listing) -> Base:
        refs = listing.refs
        names_of_head = (None, "HEAD", "origin/HEAD") if self.is_remote else (None, "HEAD")
        if base in names_of_head:
            if "HEAD" not in refs:
                raise WorkspaceError(f"{self.name} has no commit at HEAD. Make a commit there, or set workspace.base.")
            return Base(listing.head, refs["HEAD"])
        assert base is not None
        if self.is_remote:
            base = re.sub(r"^(refs/remotes/)?origin/", "", base)
        for name in (base, f"refs/heads/{base}", f"refs/tags/{base}"):
            if name in refs:
                return Base(name.split("/", 2)[2], refs[name])
        if self.is_remote:
            return Base(None, base)
        if not (commit := self.git.commit(base)):
            raise self.no_base(base)
        full_name = self.git.ask("rev-parse", "--symbolic-full-name", "--verify", "--end-of-options", base) or ""
        remote_branch = re.fullmatch(r"refs/remotes/[^/]+/(.+)", full_name)
        return Base(remote_branch[1] if remote_branch else None, commit)

    def no_base(self, base: str) -> WorkspaceError:
        where = "the forge's repository" if self._mirror else self.name
        return WorkspaceError(f"{where} has no branch, tag or commit named {base}. Correct workspace.base.")

    def promisors(self) -> list[str]:
        """Of a partial clone: the URLs that have the objects which it lacks."""
        if self.is_url:
            return []
        marked = (re.fullmatch(r"remote\.(.+)\.promisor", key) for key, value in self.config.items() if is_true(value))
        names = {found[1] for found in marked if found} | {self.config.get("extensions.partialclone", "")}
        return [url for name in sorted(names) if name and (url := self.remote_url(name))]

    def remote_url(self, remote: str, *options: str) -> str | None:
        if f"remote.{remote}.url" not in self.config:
            return None
        url = self.git("remote", "get-url", *options, "--", remote)
        return url if is_url(url) else os.path.normpath(os.path.join(self.name, os.path.expanduser(url)))


def mirror_path(state_folder: str) -> Path:
    return Path(state_folder, "home.git", "lorenz", "forge.json")  # It goes with the objects that it names.


def read_mirror(path: Path) -> Listing | None:
    return msgspec.json.decode(path.read_bytes(), type=Listing) if path.exists() else None


def local_path(url: str) -> str | None:
    """The folder on this machine that the URL names, if it does."""
    if url.startswith("file://"):
        return unquote(urlsplit(url).path)
    return None if is_url(url) else url


def is_true(value: str | None) -> bool:
    return (value or "").lower() in ("true", "yes", "on", "1")
