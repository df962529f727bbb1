"""A tracker plug-in: where issues come from, and how they are changed."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lorenz.model.issue import Comment, Issue, Listing, NewComments, NewIssue
from lorenz.model.settings import TrackerSettings
from lorenz.sdk.errors import TrackerError
from lorenz.sdk.finding import Finding


@dataclass(frozen=True, kw_only=True)
class Starter:
    """What `lorenz init --tracker NAME` writes and says.

    Attributes:
        settings: Commented YAML for the entry of `trackers`, unindented, without `provider`.
        instructions: Liquid text for the prompt. It should have the agent commit its work and call `lorenz_submit`.
        next_steps: Text for the user: the credential to get, and what to fill in.
        review_state: The state in which submitted work waits. It must be neither active nor terminal in `settings`.
        done_state: The state to which landed work goes. It must be terminal in `settings`.
    """

    settings: str
    instructions: str
    next_steps: str
    review_state: str = "Review"
    done_state: str = "Done"


@dataclass(frozen=True, kw_only=True)
class Attachment:
    """A screenshot or other file that the tracker stores for an issue.

    Attributes:
        id: It must be the same in every listing, and change if the content does. A signed address won't do.
        name: The name that people see. Lorenz makes a safe file name of it.
        read: Gives the file's bytes, in pieces. It may block, and raise TrackerError.
        size: The size in bytes, if the tracker says.
        link: What stands for the file in the issue's text, such as the address of a Markdown image.
    """

    id: str
    name: str
    read: Callable[[], Iterable[bytes]]
    size: int | None = None
    link: str | None = None


class TrackerClient(ABC):
    """Reads and changes the issues of one tracker. A subclass must define `by_states` and `by_ids`.

    The methods may block, and are called from several threads at once. When one fails, raise TrackerError.
    `self.settings` is the TrackerSettings, whose `options` are what the provider's `configure` returned.
    """

    def __init__(self, settings: TrackerSettings) -> None:
        self.settings = settings

    @abstractmethod
    def by_states(self, states: Sequence[str]) -> Listing:
        """Return every issue that is in one of these states. The names may be in any letter case."""

    @abstractmethod
    def by_ids(self, ids: Sequence[str]) -> Listing:
        """Return these issues, whatever their state. Each name may be an `Issue.id` or an `Issue.identifier`.

        Leave out a name that the tracker does not know. Lorenz then takes that issue as gone, and stops its run.
        """

    def candidates(self) -> Listing:
        """Return the issues that a poll may start. By default, those in the workflow's active states."""
        return self.by_states(self.settings.active_states)

    def watch(self, changed: Callable[..., None], stop: threading.Event) -> None:
        """Override it to offer a push feed, which runs until `stop` is set. If it fails, it is opened again.

        Each call of `changed` starts a poll. Call it as soon as the feed is open, since the feed missed what came
        before, and then whenever something changes. If you know which issues changed, pass each one's `Issue.id`, as
        in `changed(*ids)`. A poll lists only active issues, but those named are read at once whatever their state.
        """
        raise NotImplementedError

    def acknowledge(self, issue: Issue) -> bool:
        """Mark in the tracker that Lorenz has picked the issue up. Return False if this tracker has no such mark."""
        return False

    def new_comments(self, issue_id: str, cursor: str) -> NewComments:
        """Return what was written after `cursor` by people who may steer an agent, and not by Lorenz or an agent.

        `cursor` is the `issue_event_cursor` that the issue had when it started, or else the last one returned here.
        Lorenz asks only when an issue's `issue_event_cursor` has changed, so every read of an issue must set that.
        """
        return NewComments((), cursor)

    def all_comments(self, issue_id: str) -> Sequence[Comment] | None:
        """Return everyone's comments, oldest first, for the dashboard. Return None if this tracker can't list them.

        Each text is Markdown, without Lorenz's signature. The author of what Lorenz or an agent wrote is `lorenz` or
        `agent`. No agent is given these, so they include the comments of people who may not steer.
        """
        return None

    def attachments(self, issue_id: str) -> Sequence[Attachment]:
        """Return the files of the issue itself, then those of the comments that may steer its agent, oldest first.

        List only files that the tracker stores. Never fetch an address that the issue's text merely links to.
        """
        return ()

    def comment(self, issue_id: str, markdown: str) -> bool:
        """Post a comment of Lorenz's own, and return True. Return False if this tracker has no comments."""
        return False

    def move(self, issue_id: str, state: str) -> None:
        """Put an issue in a state. Lorenz may repeat the call, so it must succeed if the issue is there already.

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
        """For `lorenz doctor --live`: try the credential, the scope and the configured states. Change nothing."""
        return ()


class TrackerProvider(ABC):
    """Checks a workflow's settings for one kind of tracker, and makes its client. A subclass must define `connect`.

    Attributes:
        option_keys: The tracker's own keys, in snake_case. Lorenz refuses a key that is not listed.
        secret_keys: Those of them in which `$VAR` and `op://` resolve to a secret.
        fallback_env: For `api_key`, `assignee` or an option, the environment variable to use when it is not set.
        default_endpoint: The API's address, for a workflow that has no `endpoint`.
        starter: What `lorenz init --tracker` writes.
        packs: The tool packs that agents get. With None, they get the pack of the provider's own name, if there is one.
    """

    option_keys: Sequence[str] = ()
    secret_keys: Sequence[str] = ()
    fallback_env: Mapping[str, str] = {}
    default_endpoint: str | None = None
    starter: Starter | None = None
    packs: Sequence[str] | None = None

    def configure(self, settings: TrackerSettings, environ: Mapping[str, str]) -> dict[str, Any]:
        """Check `settings.options` without using the network, and return them as a dict of JSON values.

        If one is wrong, raise OptionError, or an ExceptionGroup of them. `connect` gets the result as its
        `settings.options`, in another process. `environ["LORENZ_WORKFLOW_DIR"]` is the workflow's folder.
        """
        return settings.options

    def board_url(self, settings: TrackerSettings) -> str | None:
        """Return the address of the page on which people see these issues, if there is one."""
        return None

    @abstractmethod
    def connect(self, settings: TrackerSettings) -> TrackerClient:
        """Return the client. This must not block, so leave any connecting to the client's first read."""
