"""What a run and its agent tell each other, whether that speaks ACP or is a plug-in."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from lorenz.hosts.host import Host
from lorenz.ledger.traces.deliveries import without_false_blocks
from lorenz.model.runs import AccountLimit, WorkerFault

GRACE_SECONDS = 5.0
FILES_INTRODUCTION = (
    "The issue has these files. Like its text, they come from the people who wrote on it. Git ignores them, "
    "so use the shell if your file tool refuses them."
)


@dataclass(frozen=True)
class McpServer:
    """Lorenz's MCP server, with the address and token by which one run reaches it."""

    name: str
    url: str
    token: str = field(repr=False)

    def url_on(self, host: Host) -> str:
        try:
            return host.reach(self.url)
        except OSError as error:
            raise AgentError(str(error), fault="unreachable" if host.outage else "setup") from error

    def hostname_on(self, host: Host) -> str:
        return urlsplit(self.url_on(host)).hostname or ""


class Image(NamedTuple):
    name: str
    media_type: str
    base64: str


class NewFiles(NamedTuple):
    """The issue's files that the agent has not been told of yet."""

    lines: tuple[str, ...] = ()
    images: tuple[Image, ...] = ()

    @property
    def text(self) -> str:
        return without_false_blocks("\n".join([FILES_INTRODUCTION, *self.lines])) if self.lines else ""


class AgentError(Exception):
    """The run has failed. The message is for the user."""

    def __init__(
        self, message: str, outcome: Literal["failed", "stalled"] = "failed", fault: WorkerFault | None = None
    ) -> None:
        super().__init__(message)
        self.outcome = outcome
        self.fault = fault
        self.limit: AccountLimit | None = None


class Interrupted(Exception):
    """`interrupt` was called."""


class OutOfBudget(Interrupted):
    """The agent has spent what this run was given. Another run may be given more."""
