"""Lorenz's public Python surface: what a plug-in is made of. docs/plugins.md says how one is found."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from lorenz.model.forge import ForgeCheck, PullRequest, Review, ReviewComment
from lorenz.model.issue import Blocker, Comment, Issue, Listing, NewComments, NewIssue
from lorenz.model.process import Process
from lorenz.model.runs import Worker
from lorenz.model.settings import ForgeSettings, MergeMethod, TrackerSettings

__all__ = [
    "AgentContext",
    "AgentExecutor",
    "Attachment",
    "Blocker",
    "Comment",
    "Conversation",
    "DriverContext",
    "Finding",
    "Forge",
    "ForgeCheck",
    "ForgeError",
    "ForgeProvider",
    "ForgeSettings",
    "GitAccess",
    "Issue",
    "Listing",
    "MergeMethod",
    "Move",
    "NewComments",
    "NewIssue",
    "OptionError",
    "Process",
    "PullRequest",
    "Review",
    "ReviewComment",
    "Starter",
    "Tool",
    "ToolCall",
    "ToolError",
    "ToolPack",
    "TrackerClient",
    "TrackerError",
    "TrackerProvider",
    "TrackerSettings",
    "Worker",
    "WorkerDriver",
    "WorkerError",
]


class OptionError(Exception):
    """A workflow option is wrong. `key`, in snake_case, lets Lorenz name its line."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


class TrackerError(Exception):
    """A read failed. It never means that an issue is gone. Name the cause and the fix."""


class ForgeError(Exception):
    """A call to a forge failed. Lorenz concludes nothing from it. Name the cause and the fix."""


class ToolError(Exception):
    """A tool failed. The agent gets `{"error": {"message": ..., **details}}`."""

    def __init__(self, message: str, **details: Any) -> None:
        super().__init__(message)
        self.details = details
        self.payload: Any = None  # Set it to give the agent this JSON value instead.


@dataclass(frozen=True)
class Finding:
    """A line of `lorenz doctor --live`."""

    id: str  # Such as `credential`, `scope` or `states`.
    status: Literal["ok", "warning", "error"]
    message: str


@dataclass(frozen=True, kw_only=True)
class Starter:
    """What `lorenz init --tracker NAME` writes and says."""

    settings: str  # Commented YAML for the entry of `trackers`, unindented, without `provider`.
    instructions: str  # For the prompt, in Liquid: how to report on the issue and hand it on.
    next_steps: str  # For the user: the credential to get, and what to fill in.
    review_state: str = "Review"  # Where submitted work waits. It is neither active nor terminal in `settings`.
    done_state: str = "Done"  # Where landed work goes. It is terminal in `settings`.


@dataclass(frozen=True, kw_only=True)
class Attachment:
    """A screenshot or other file that the tracker stores for an issue."""

    id: str  # It is the same in every listing, and changes if the content does. So it is never a signed address.
    name: str  # As people see it. Lorenz makes a safe file name of it.
    read: Callable[[], Iterable[bytes]]  # Its pieces. It may block, and raise TrackerError.
    size: int | None = None  # In bytes, if the tracker says.
    link: str | None = None  # What stands for it in the issue's text, such as the address of a Markdown image.


class TrackerClient(ABC):
    """Its methods may block, and are called from several threads at once."""

    def __init__(self, settings: TrackerSettings) -> None:
        self.settings = settings

    @abstractmethod
    def by_states(self, states: Sequence[str]) -> Listing: ...

    @abstractmethod
    def by_ids(self, ids: Sequence[str]) -> Listing:
        """Each may be an id or an identifier. One that is not this tracker's kind of name is simply gone."""

    def candidates(self) -> Listing:
        return self.by_states(self.settings.active_states)

    def watch(self, changed: Callable[..., None], stop: threading.Event) -> None:
        """Override it to offer a push feed, which runs until `stop` is set. If it fails, it is opened again.

        Call `changed` as soon as the feed is open, since it missed what came before, and then whenever a poll
        is worthwhile. Pass it the `Issue.id` of each issue that is known to have changed, as in `changed(*ids)`: a poll
        lists only active issues, and those named are read at once whatever their state.
        """
        raise NotImplementedError

    def acknowledge(self, issue: Issue) -> bool:
        """Mark a pickup in the tracker. False: this tracker doesn't."""
        return False

    def new_comments(self, issue_id: str, cursor: str) -> NewComments:
        """What the people who may steer an agent wrote after `cursor`; never what Lorenz or an agent wrote.

        `cursor` is the `issue_event_cursor` that the issue had when it started, or else the last one returned
        here. Lorenz asks only when a running issue's `issue_event_cursor` has changed.
        """
        return NewComments((), cursor)

    def all_comments(self, issue_id: str) -> Sequence[Comment] | None:
        """Everyone's, oldest first, for people to read. None: this tracker can't list them.

        Each text is Markdown, without Lorenz's signature. The author of what Lorenz or an agent wrote is `lorenz` or
        `agent`. No agent is given these, so they include the comments of people who may not steer.
        """
        return None

    def attachments(self, issue_id: str) -> Sequence[Attachment]:
        """The files of the issue itself, then those of the comments that may steer its agent, oldest first.

        List only what the tracker stores. An address that the text merely links to is not Lorenz's to fetch.
        """
        return ()

    def comment(self, issue_id: str, markdown: str) -> bool:
        """Post a note of Lorenz's own. False: this tracker can't."""
        return False

    def move(self, issue_id: str, state: str) -> None:
        """Put an issue in a state. It may be repeated, so an issue that is there already is no error.

        `state` may be in any letter case. If there is no such state, raise a TrackerError that names the known ones.
        """
        raise TrackerError(
            f"the {self.settings.provider} tracker can't move issues, since its plug-in has no `move`. "
            "Move the issue in the tracker itself."
        )

    def create_issue(self, new: NewIssue, made: Callable[[str, str], None]) -> None:
        """Make an issue that this workflow will run: in its first active state, and routed as `new.parent` is.

        Call `made` with its `Issue.id` and identifier as soon as it exists. Link it to its parent and its blockers
        if the tracker can show that. Lorenz keeps the order itself, so a tracker without links works too.
        """
        raise TrackerError(
            f"the {self.settings.provider} tracker can't make issues, since its plug-in has no `create_issue`."
        )

    def check(self) -> Sequence[Finding]:
        """Try the credential, the scope and the configured states. It changes nothing."""
        return ()


class TrackerProvider(ABC):
    option_keys: Sequence[str] = ()  # In snake_case. Any other key is refused.
    secret_keys: Sequence[str] = ()  # Options in which `$VAR` and `op://` resolve.
    fallback_env: Mapping[str, str] = {}  # `api_key`, `assignee` or an option -> the variable used in its absence.
    default_endpoint: str | None = None
    starter: Starter | None = None
    packs: Sequence[str] | None = None  # None: the pack of the provider's own name, if there is one.

    def configure(self, settings: TrackerSettings, environ: Mapping[str, str]) -> dict[str, Any]:
        """Check `settings.options`, offline, and return them as JSON values for `connect`.

        Raise OptionError, or an ExceptionGroup of them.
        """
        return settings.options

    def board_url(self, settings: TrackerSettings) -> str | None:
        """Where people see these issues."""
        return None

    @abstractmethod
    def connect(self, settings: TrackerSettings) -> TrackerClient:
        """Must not block: the first read does the connecting."""


@dataclass(frozen=True)
class GitAccess:
    """How git reaches a forge's repository."""

    url: str  # With no credential in it.
    user: str
    password: str = field(repr=False)


class Forge(ABC):
    """One repository's pull requests. It decides nothing. Its methods may block, and are called one at a time.

    An answer is whole, or it is a ForgeError: a missing page must not hide a failed check or an objection. No write
    may be repeated when its outcome is unknown, since Lorenz looks before it tries again.
    """

    def __init__(self, settings: ForgeSettings) -> None:
        self.settings = settings

    @abstractmethod
    def git_access(self) -> GitAccess:
        """It is asked before each use, so a token that expires can be renewed here."""

    @abstractmethod
    def find(self, branch: str) -> int | None:
        """The open pull request from this branch of the repository itself, or else the latest that was."""

    @abstractmethod
    def targeting(self, branch: str) -> Sequence[int]:
        """Everyone's open pull requests whose base is this branch."""

    @abstractmethod
    def open(self, branch: str, base: str, title: str, body: str) -> int:
        """Make a pull request that is no draft, and return its number. The texts must stay text, as in `comment`."""

    @abstractmethod
    def read(self, number: int) -> PullRequest:
        """As it is now. Lorenz merges on this answer alone."""

    def poll(self, numbers: Sequence[int]) -> Sequence[PullRequest]:
        """Override it to read many with few requests. What the forge cannot list may be a few polls old.

        Leave out one that the forge no longer has, so that it does not hide the others.
        """
        return [self.read(number) for number in numbers]

    def log(self, check: ForgeCheck) -> str | None:
        """What a failed check printed: a few MiB at most, and then the end. None: it has no log."""
        return None

    @abstractmethod
    def comment(self, number: int, markdown: str, thread: str | None = None) -> None:
        """It may be an agent's text, so the forge must not obey any of it. An HTML comment at its end must survive."""

    @abstractmethod
    def retarget(self, number: int, base: str) -> None: ...

    @abstractmethod
    def merge(self, pull: PullRequest, method: MergeMethod, title: str, body: str) -> None:
        """Merge exactly `pull.head`, or put it in the forge's merge queue. Bypass no rule, even if the token may.

        Lorenz reads the pull request afterwards to learn the outcome, also after a ForgeError. Don't delete the branch.
        """

    def has_queue(self, number: int) -> bool:
        """Whether `merge` would put it in a queue, where the forge checks it with the latest base."""
        return False

    def check(self, base: str | None) -> Sequence[Finding]:
        """Try the credential: whether it may open a pull request, and read checks. It changes nothing.

        `base` is the branch that work will land on. None: the default one.
        """
        return ()


class ForgeProvider(ABC):
    option_keys: Sequence[str] = ()  # In snake_case, beside the keys that every forge has. Any other key is refused.
    secret_keys: Sequence[str] = ()  # Options in which `$VAR` and `op://` resolve.
    token_variable: str | None = None  # It is used when `api_key` is not set.
    public_site: str | None = None  # Such as https://github.com. It is used when `origin` names no host.

    @abstractmethod
    def endpoint_of(self, site: str) -> str:
        """The API's address, from one such as https://git.example.com."""

    def configure(self, settings: ForgeSettings) -> dict[str, Any]:
        """Check the settings, offline, and return `settings.options` as JSON values for `connect`.

        Raise OptionError, or an ExceptionGroup of them.
        """
        return settings.options

    @abstractmethod
    def connect(self, settings: ForgeSettings) -> Forge:
        """Must not block."""


@dataclass(frozen=True, kw_only=True)
class ToolCall:
    arguments: dict[str, Any]  # As the agent sent them: the input schema is not enforced.
    issue_id: str  # The issue of the run that calls.
    issue_identifier: str | None = None  # Its identifier, if that is known without asking the tracker.
    # A tool that has `new_issue` calls it with the issue's `Issue.id` and identifier, as soon as the issue exists.
    made: Callable[[str, str], None] = lambda issue_id, identifier: None

    def text(self, name: str, default: str | None = None) -> str:
        """A string argument, which is required unless it has a default. Null and blank count as absent."""
        value = self.arguments.get(name)
        if isinstance(value, str) and value.strip():
            return value
        if default is None:
            raise ToolError(f"'{name}' is required")
        if value is not None and not isinstance(value, str):
            raise ToolError(f"'{name}' must be a string")
        return default


@dataclass(frozen=True)
class Move:
    """The change of state that a tool call would make."""

    issue_id: str  # As `Issue.id`, however the call spells it.
    state: str  # The name that the issue's state would have afterwards.


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    input_schema: dict[str, Any]
    call: Callable[[ToolCall], Any]  # Returns a JSON value. It may block, and raise ToolError.
    read_only: bool = False
    # Set it on a tool that can change an issue's state, so that `hooks.verify` runs before a hand-off. It changes
    # nothing, returns None if this call would move no issue, and raises ToolError if it can't tell.
    # A tool named `*_update_status` has a default, which reads the arguments `issueId` and `status`.
    move: Callable[[ToolCall], Move | None] | None = None
    # Likewise, the `Issue.id` of each issue that the call would change in any way but by a comment. It may leave out
    # the one that `move` names. Without `scope: all`, each must be the run's own issue or one that its agents made.
    edits: Callable[[ToolCall], Sequence[str]] | None = None
    # Likewise, the title of the one issue that the call would make, or None. Lorenz limits follow-up issues with it,
    # and keeps a retry from filing one twice. A tool named `*_create_issue` has a default.
    new_issue: Callable[[ToolCall], str | None] | None = None


class ToolPack(ABC):
    option_keys: Sequence[str] = ()  # Every pack takes `scope: all`. List `scope` only to give it more values.
    skills: Sequence[Path] = ()  # Folders to put into each workspace.

    def configure(
        self, options: dict[str, Any], tracker: TrackerSettings, environ: Mapping[str, str]
    ) -> dict[str, Any]:
        """As `TrackerProvider.configure`, for `tools.<pack>`."""
        return options

    @abstractmethod
    def tools(self, options: dict[str, Any], tracker: TrackerSettings, client: TrackerClient) -> Sequence[Tool]:
        """Must not block. `client` is the workflow's tracker, which need not be the pack's own kind."""


@dataclass(frozen=True, kw_only=True)
class AgentContext:
    """What an executor has for one run."""

    options: dict[str, Any]  # What its `configure` returned.
    workspace: str  # On the run's worker, which may be another machine.
    mcp_url: str  # The tracker's tools, as the worker reaches them.
    mcp_token: str = field(repr=False)
    spawn: Callable[[str], Process]  # Runs a shell line in the workspace. Lorenz ends what it starts.
    report: Callable[[dict[str, Any]], None]  # An ACP session update: it is traced, and may show progress.
    spend: Callable[[int, int, float | None], None]  # Adds input tokens, output tokens and dollars.


class Conversation(ABC):
    @abstractmethod
    def turn(self, prompt: str) -> None:
        """Return when the agent has finished its turn. An exception fails the run."""

    def close(self) -> None:
        """The run is over. After a stop or a timeout, `turn` may still be running on another thread."""
        return


class AgentExecutor(ABC):
    """Drives an agent that does not speak ACP. It runs in the run's own process."""

    option_keys: Sequence[str] = ()  # Of `agents.<kind>`.

    def configure(self, options: dict[str, Any]) -> dict[str, Any]:
        """As `TrackerProvider.configure`."""
        return options

    @abstractmethod
    def open(self, context: AgentContext) -> Conversation: ...


class WorkerError(Exception):
    """A driver's call failed. Name the cause and the fix. From `probe`, `permanent` says that waiting won't help."""

    def __init__(self, message: str, *, permanent: bool = False) -> None:
        super().__init__(message)
        self.permanent = permanent


class DriverContext(ABC):
    """What Lorenz gives to each call of a driver."""

    options: Mapping[str, Any]  # What `configure` returned. After a reload, an old worker keeps its own.
    owner: str  # Names this workflow on this machine. Label each worker with it, and list no others.
    timeout_seconds: float  # For the whole call.

    def name(self, worker_id: str) -> str:
        """A name for the worker that no other daemon uses, and that is a valid DNS label."""
        return f"lorenz-{self.owner}-{worker_id}"

    @abstractmethod
    def log_in(self, worker: Worker) -> None:
        """Try an SSH login, as a run would. Raises WorkerError."""

    @abstractmethod
    def join_token(self, worker_id: str) -> str:
        """A secret with which `lorenz worker` joins as `Worker(worker_id, self.name(worker_id), "agent")`.

        The options must have `listen`, and may have `advertise`. The token ends when the worker is destroyed.
        """


class WorkerDriver(ABC):
    """It provides machines. Its methods may block, and are called from several threads at once."""

    option_keys: Sequence[str] = ()  # In snake_case. Any other key is ignored, with a warning.
    disposable: bool = True  # False: the machines exist already, so none is provisioned or destroyed.

    def configure(self, options: dict[str, Any], folder: Path) -> dict[str, Any]:
        """Check the options, offline, and return them as JSON values. Raise OptionError.

        `folder` holds the workflow. The result is stored, so read credentials when a call needs them.
        """
        return options

    @abstractmethod
    def workers(self, context: DriverContext) -> Sequence[Worker]:
        """Every machine of `context.owner` that exists, even a broken one. If in doubt, raise."""

    def provision(self, worker_id: str, labels: Sequence[str], context: DriverContext) -> Worker:
        """Make a machine with this id. It need not be up yet. `labels` are those of the issue that waits for it."""
        raise NotImplementedError

    def probe(self, worker: Worker, context: DriverContext) -> None:
        """Raise WorkerError unless it can take a run. A new worker is asked again until `acquire_timeout_ms`."""
        if worker.is_ssh_host:
            context.log_in(worker)

    def destroy(self, worker_id: str, context: DriverContext) -> None:
        """It is also called for a machine that is gone already, or that `provision` left half made."""
        raise NotImplementedError
