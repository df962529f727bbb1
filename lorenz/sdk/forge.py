"""A forge plug-in: the server that has the repository, its pull requests and their CI's results."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from lorenz.model.forge import ForgeCheck, PullRequest
from lorenz.model.settings import ForgeSettings, MergeMethod
from lorenz.sdk.finding import Finding


@dataclass(frozen=True)
class GitAccess:
    """How git reaches a forge's repository.

    Attributes:
        url: The repository's HTTP address, with no credential in it, or its absolute path on this machine.
        user: The login for HTTP. It may be empty if none is needed.
        password: Its password or token, which Lorenz keeps out of logs and away from agents.
    """

    url: str
    user: str
    password: str = field(repr=False)


class Forge(ABC):
    """Reads and changes the pull requests of one repository. Lorenz makes the decisions, and fetches and pushes.

    A subclass must define `git_access`, `find`, `targeting`, `open`, `read`, `comment`, `retarget` and `merge`. The
    methods may block, and are called one at a time. `self.settings` is the ForgeSettings.

    Raise ForgeError rather than return a part of an answer, since the missing part could hold a failed check or an
    objection. If a write's outcome is unknown, as after a timeout, raise ForgeError and do not send it again. Lorenz
    reads the forge to see whether it happened.
    """

    def __init__(self, settings: ForgeSettings) -> None:
        self.settings = settings

    @abstractmethod
    def git_access(self) -> GitAccess:
        """Return the repository's address and login. Lorenz asks before each use, so a token can be renewed here."""

    @abstractmethod
    def find(self, branch: str) -> int | None:
        """Return the number of the open pull request from this branch, else of the latest one from it, else None.

        Ignore pull requests from forks.
        """

    @abstractmethod
    def targeting(self, branch: str) -> Sequence[int]:
        """Return the numbers of all open pull requests whose base is this branch, whoever opened them."""

    @abstractmethod
    def open(self, branch: str, base: str, title: str, body: str) -> int:
        """Open a pull request that is not a draft, and return its number, which must be 1 or more.

        Lorenz has pushed `branch` already. Escape any command in the texts, as in `comment`.
        """

    @abstractmethod
    def read(self, number: int) -> PullRequest:
        """Return the pull request as it is now, and never from a cache, since Lorenz merges on this answer."""

    def poll(self, numbers: Sequence[int]) -> Sequence[PullRequest]:
        """Read these pull requests. Lorenz calls it every `forge.interval_ms`; override it to use fewer requests.

        A change that the forge's lists do not show may be reported a few polls late. Leave out a pull request that the
        forge no longer has, since an error would keep Lorenz from seeing the others.
        """
        return [self.read(number) for number in numbers]

    def log(self, check: ForgeCheck) -> str | None:
        """Return what a failed check printed, or None if it has no log. Of a long log, return the last few MiB."""
        return None

    @abstractmethod
    def comment(self, number: int, markdown: str, thread: str | None = None) -> None:
        """Post a comment. If `thread` is given, it is a `ReviewComment.thread`, and the comment is a reply there.

        The text may be an agent's, so escape whatever the forge would run as a command, such as GitLab's `/merge`.
        It ends with HTML comments by which Lorenz knows its own comments, so `read` must give those back unchanged.
        """

    @abstractmethod
    def retarget(self, number: int, base: str) -> None:
        """Change the branch that the pull request targets."""

    @abstractmethod
    def merge(self, pull: PullRequest, method: MergeMethod, title: str, body: str) -> None:
        """Merge the commit `pull.head`, or put it in the forge's merge queue. `title` and `body` are for the commit.

        Raise ForgeError if the branch has moved on from that commit, or the forge refuses. Bypass none of the forge's
        rules, even if the token may, and do not delete the branch. Lorenz then calls `read` to learn the outcome.
        """

    def has_queue(self, number: int) -> bool:
        """Return whether `merge` would put it in a queue, where the forge checks it with the latest base."""
        return False

    def check(self, base: str | None) -> Sequence[Finding]:
        """For `lorenz doctor --live`: try whether the token may open a pull request and read checks. Change nothing.

        `base` is the branch that work will land on, or None for the default branch.
        """
        return ()


class ForgeProvider(ABC):
    """Checks a workflow's `forge` section, and makes the Forge. A subclass must define `endpoint_of` and `connect`.

    Attributes:
        option_keys: The forge's own keys, in snake_case. Lorenz refuses any other, except those that every forge has.
        secret_keys: Those of them that hold a secret, which may be given as `$VAR` or `op://`.
        token_variable: The environment variable to use when `forge.api_key` is not set.
        public_site: The site to use when the repository's `origin` names no host, such as https://github.com.
    """

    option_keys: Sequence[str] = ()
    secret_keys: Sequence[str] = ()
    token_variable: str | None = None
    public_site: str | None = None

    @abstractmethod
    def endpoint_of(self, site: str) -> str:
        """Return the API's address for a site such as https://git.example.com. `forge.endpoint` overrides it."""

    def configure(self, settings: ForgeSettings) -> dict[str, Any]:
        """Check the settings without using the network, and return `settings.options` as a dict of JSON values.

        If one is wrong, raise OptionError, or an ExceptionGroup of them. `connect` gets the result as its
        `settings.options`, in another process.
        """
        return settings.options

    @abstractmethod
    def connect(self, settings: ForgeSettings) -> Forge:
        """Return the Forge, which Lorenz keeps until the settings change. This must not block."""
