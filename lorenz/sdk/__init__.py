"""Lorenz's public Python API: the classes that a plug-in is made of. docs/plugins.md has an example of each kind.

Start with `help()` on the class for your kind of plug-in:

    TrackerProvider: reads and changes issues, through a TrackerClient.
    ForgeProvider: opens, reads and merges pull requests, through a Forge.
    ToolPack: gives Tools to the agents.
    WorkerDriver: provides machines for runs.
    AgentExecutor: drives an agent that does not speak ACP, through a Conversation.

Import every name from `lorenz.sdk` itself. The modules that define them may move.
"""

from lorenz.model.forge import ForgeCheck, PullRequest, Review, ReviewComment
from lorenz.model.issue import Blocker, Comment, Issue, Listing, NewComments, NewIssue
from lorenz.model.process import Process
from lorenz.model.runs import Worker
from lorenz.model.settings import ForgeSettings, MergeMethod, TrackerSettings
from lorenz.sdk.driver import DriverContext, WorkerDriver
from lorenz.sdk.errors import ForgeError, OptionError, ToolError, TrackerError, WorkerError
from lorenz.sdk.executor import AgentContext, AgentExecutor, Conversation
from lorenz.sdk.finding import Finding
from lorenz.sdk.forge import Forge, ForgeProvider, GitAccess
from lorenz.sdk.tools import Move, Tool, ToolCall, ToolPack
from lorenz.sdk.tracker import Attachment, Starter, TrackerClient, TrackerProvider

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
