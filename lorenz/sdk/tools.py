"""A tool pack: tools that agents call, and that the daemon runs for them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lorenz.model.settings import TrackerSettings
from lorenz.sdk.errors import ToolError
from lorenz.sdk.tracker import TrackerClient


@dataclass(frozen=True, kw_only=True)
class ToolCall:
    """One call of a tool by an agent.

    Attributes:
        arguments: What the agent sent. Lorenz does not check it against the tool's input schema.
        issue_id: The `Issue.id` of the calling run's issue.
        issue_identifier: That issue's identifier, or None if Lorenz would have to ask the tracker for it.
        made: A tool that has `new_issue` calls it with the new issue's id and identifier, as soon as that exists.
    """

    arguments: dict[str, Any]
    issue_id: str
    issue_identifier: str | None = None
    made: Callable[[str, str], None] = lambda issue_id, identifier: None

    def text(self, name: str, default: str | None = None) -> str:
        """Return a string argument, which is required unless it has a default. Null and blank count as absent."""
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
    """The change of state that a tool call would make.

    Attributes:
        issue_id: The issue's `Issue.id`, however the call spells it.
        state: The name that the issue's state would have afterwards.
    """

    issue_id: str
    state: str


@dataclass(frozen=True)
class Tool:
    """A tool that agents get through Lorenz's MCP server.

    `move`, `edits` and `new_issue` say what a call would do, and Lorenz calls them before it runs the tool. They must
    change nothing, and raise ToolError if they can't tell.

    Attributes:
        name: The name that the agent sees. No other mounted tool may have it.
        description: What the agent is told of the tool.
        input_schema: The JSON Schema of its arguments.
        call: Runs the tool, and returns a JSON value. It may block, and raise ToolError.
        read_only: Whether it changes nothing. Only such a call is repeated after a crash.
        move: Returns the change of state that the call would make, or None. With it, `hooks.verify` runs before a
            hand-off. A tool named `*_update_status` has a default, which reads the arguments `issueId` and `status`.
        edits: Returns the `Issue.id` of each issue that the call would change in any way but by a comment. It may leave
            out the one that `move` names. Without `scope: all`, each must be the run's issue or one of its follow-ups.
        new_issue: Returns the title of the one issue that the call would make, or None. With it, Lorenz limits
            follow-ups, and keeps a retry from filing one twice. A tool named `*_create_issue` has a default.
    """

    name: str
    description: str
    input_schema: dict[str, Any]
    call: Callable[[ToolCall], Any]
    read_only: bool = False
    move: Callable[[ToolCall], Move | None] | None = None
    edits: Callable[[ToolCall], Sequence[str]] | None = None
    new_issue: Callable[[ToolCall], str | None] | None = None


class ToolPack(ABC):
    """A set of tools that a workflow mounts under `tools`. A subclass must define `tools`.

    Attributes:
        option_keys: The keys of `tools.<pack>`, in snake_case. Every pack takes `scope: all`, so list `scope` only to
            give it more values.
        skills: Folders of skills to put into each workspace.
    """

    option_keys: Sequence[str] = ()
    skills: Sequence[Path] = ()

    def configure(
        self, options: dict[str, Any], tracker: TrackerSettings, environ: Mapping[str, str]
    ) -> dict[str, Any]:
        """Check the options without using the network, and return them as a dict of JSON values for `tools`.

        If one is wrong, raise OptionError, or an ExceptionGroup of them.
        """
        return options

    @abstractmethod
    def tools(self, options: dict[str, Any], tracker: TrackerSettings, client: TrackerClient) -> Sequence[Tool]:
        """Return the tools, without blocking. `client` is the workflow's tracker, which may be of any kind."""
