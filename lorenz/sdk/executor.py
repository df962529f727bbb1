"""An agent executor: how a run drives an agent that does not speak ACP."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from lorenz.model.process import Process


@dataclass(frozen=True, kw_only=True)
class AgentContext:
    """What Lorenz gives to an executor for one run.

    Attributes:
        options: What the executor's `configure` returned.
        workspace: The workspace's path on the run's worker, which may be another machine.
        mcp_url: The address at which the worker reaches Lorenz's MCP server, which has the agent's tools.
        mcp_token: The run's token for that server, to be sent as `Authorization: Bearer TOKEN`.
        spawn: Starts a shell line in the workspace, and returns its Process. Lorenz ends it when the run ends.
        report: Takes an ACP session update, such as `{"sessionUpdate": "agent_message_chunk", "content": ...}`.
            It goes into the trace, and new text or a tool call holds off the stall timeout.
        spend: Takes input tokens, output tokens and dollars, and adds them to the run's. If the dollars are None,
            Lorenz works them out from `agents.<kind>.prices`.
    """

    options: dict[str, Any]
    workspace: str
    mcp_url: str
    mcp_token: str = field(repr=False)
    spawn: Callable[[str], Process]
    report: Callable[[dict[str, Any]], None]
    spend: Callable[[int, int, float | None], None]


class Conversation(ABC):
    """An agent's turns in one run. A subclass must define `turn`."""

    @abstractmethod
    def turn(self, prompt: str) -> None:
        """Give the prompt to the agent, and return when it has finished its turn. An exception fails the run."""

    def close(self) -> None:
        """Called when the run is over. After a stop or a timeout, `turn` may still be running on another thread."""
        return


class AgentExecutor(ABC):
    """Drives an agent that does not speak ACP, from the run's own process. A subclass must define `open`.

    Attributes:
        option_keys: The executor's own keys of `agents.<kind>`, in snake_case. Lorenz refuses a key that is not listed.
    """

    option_keys: Sequence[str] = ()

    def configure(self, options: dict[str, Any]) -> dict[str, Any]:
        """Check the options without using the network, and return them as a dict of JSON values.

        If one is wrong, raise OptionError, or an ExceptionGroup of them. `open` gets the result as `context.options`.
        """
        return options

    @abstractmethod
    def open(self, context: AgentContext) -> Conversation:
        """Start a conversation. Lorenz calls it once in each run, and it may block."""
