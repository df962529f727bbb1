"""What the Dispatcher hands to a job's process on its own machine. These hold secrets, and go through a pipe."""

from typing import Literal

from msgspec import Struct

from actors.wire import Message
from lorenz.model.bridges import Family
from lorenz.model.issue import Issue
from lorenz.model.jobs import Candidate
from lorenz.model.runs import REVIEWER, Role, Worker
from lorenz.model.settings import AgentRecord, Approvals, Budget, Hooks, SandboxSettings, WorkerSettings
from lorenz.model.workspaces import CheckoutSpec, FormerUse, Owner, WorkspaceLocation


class JobEnvironment(Message, frozen=True, kw_only=True):
    """What only that machine knows. It comes before the job's spec."""

    bus: str  # The folder with the services' sockets.
    mcp_url: str
    trace_folder: str
    secrets: tuple[str, ...]  # To redact: the workflow's, and those in the user's own files.


class ReviewSpec(Struct, frozen=True):
    """A reviewer's prompt shows diffs, so it is rendered only once its checkout has them."""

    engine: str
    template: str
    candidates: tuple[Candidate, ...]


class SessionSpec(Message, frozen=True, kw_only=True):
    """A RunSpec, with only what its Session needs of the workflow."""

    id: str
    issue: Issue
    owner: Owner
    slot: int
    location: WorkspaceLocation
    earlier: WorkspaceLocation | None = None
    former_use: FormerUse = FormerUse()
    checkout: CheckoutSpec | None = None
    conversation: str | None = None
    heard: int = 0
    sent_back: bool = False
    waited_for: Literal["answer", "parts"] | None = None

    agent: AgentRecord
    family: Family | None  # Of its bridge, as far as that is known before it has started.
    max_turns: int
    prompt: str | None  # Rendered. None: it is Jinja, or a reviewer's, and the Session renders it.
    attempt: int
    ensemble_size: int
    review: ReviewSpec | None = None
    failure: str | None = None  # Why the prompt could not be rendered. The run then fails.
    template: str  # The workflow's own prompt, which may attach files where an issue may not.
    skills: tuple[str, ...]
    skill_catalog: str  # For the prompt: the skills that this agent does not find by itself.
    mcp_name: str
    withheld: tuple[str, ...]  # Variables that hold credentials.
    hooks: Hooks
    sandbox: SandboxSettings
    approvals: Approvals
    budget: Budget
    workers: WorkerSettings
    orphan_grace_ms: int

    @property
    def role(self) -> Role:
        return "reviewer" if self.slot == REVIEWER else "author"

    @property
    def worker(self) -> Worker:
        return self.location.worker
