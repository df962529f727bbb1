"""What the Dispatcher is asked to start. A job is a process tree under a keeper: a run, or work around one.

Each message means "start this, unless it has been started".
"""

from typing import Literal

from msgspec import Struct

from actors.wire import Message
from lorenz.model.issue import Issue
from lorenz.model.runs import REVIEWER, Role, Worker
from lorenz.model.settings import Hooks, SandboxSettings, WorkerSettings, Workflow
from lorenz.model.workspaces import CheckoutSpec, FormerUse, KeptWork, Owner, WorkspaceLocation


class Candidate(Struct, frozen=True):
    """A submission, as its reviewer is told of it."""

    slot: int
    commit: str
    summary: str
    verified: bool


class RunSpec(Message, frozen=True, kw_only=True):
    id: str
    workflow: Workflow
    issue: Issue
    owner: Owner
    slot: int
    ensemble_size: int
    attempt: int
    location: WorkspaceLocation
    earlier: WorkspaceLocation | None = None  # On the same host, under another root. It is used while it exists.
    former_use: FormerUse = FormerUse()  # The Dispatcher fills it in.
    checkout: CheckoutSpec | None = None
    conversation: str | None = None  # An agent session to load.
    heard: int = 0  # The number of the last message that is in that conversation.
    sent_back: bool = False
    waited_for: Literal["answer", "parts"] | None = None  # Since the run before.
    to_review: tuple[Candidate, ...] = ()  # Set for a reviewer's run alone.

    @property
    def role(self) -> Role:
        return "reviewer" if self.slot == REVIEWER else "author"

    @property
    def worker(self) -> Worker:
        return self.location.worker


class WorkspaceJobSpec(Message, frozen=True, kw_only=True):
    """Work in a workspace that has no run."""

    id: str
    issue: Issue
    owner: Owner
    location: WorkspaceLocation
    former_use: FormerUse = FormerUse()  # The Dispatcher fills it in.
    checkout: CheckoutSpec | None = None
    hooks: Hooks
    sandbox: SandboxSettings = SandboxSettings()
    secrets: tuple[str, ...] = ()
    workers: WorkerSettings = WorkerSettings()

    @property
    def worker(self) -> Worker:
        return self.location.worker


class WrapUpSpec(WorkspaceJobSpec, frozen=True, kw_only=True):
    """Do what a run could not do at its end: `after_run`, and bringing its work home."""

    earlier: WorkspaceLocation | None = None  # As in the run's own spec.
    slot: int
    after_run: bool
    submitted: str | None = None  # The commit that the run handed off, for the kept branch.


class RemovalSpec(WorkspaceJobSpec, frozen=True, kw_only=True):
    """Run `before_remove`, save the work of every slot, and move the issue's folder aside."""


class CheckSpec(WorkspaceJobSpec, frozen=True, kw_only=True):
    """Check out `checkout.shown` afresh, run the set-up hooks, and then `hooks.verify`."""

    slot: int
    withheld: tuple[str, ...] = ()  # Variables that hold credentials.


class NotifySpec(Message, frozen=True, kw_only=True):
    """Run `hooks.notify` on the daemon's machine."""

    id: str
    issue: Issue
    owner: Owner
    hooks: Hooks
    folder: str
    event: str  # JSON, for the hook's stdin.
    secrets: tuple[str, ...] = ()


HostJobSpec = RunSpec | WrapUpSpec | RemovalSpec | CheckSpec  # These go to the machine that has the workspace.
JobSpec = HostJobSpec | NotifySpec


class WrapUpResult(Struct, frozen=True, tag=True):
    """A run ends with one too."""

    owes_after_run: bool = False  # The host was out of reach, so the hook did not run to its end.
    owes_work: bool = False  # The slot's work has not come home.
    work: KeptWork | None = None


class RemovalResult(Struct, frozen=True, tag=True):
    work: tuple[KeptWork, ...] = ()


class NotifyResult(Struct, frozen=True, tag=True):
    error: str | None = None


class CheckResult(Struct, frozen=True, tag=True):
    failure: str | None = None  # The hook that failed, and the end of its output.


JobResult = WrapUpResult | RemovalResult | NotifyResult | CheckResult
