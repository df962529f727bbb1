"""What the Coordinator asks of the Delivery service about the forge: one request at a time, each safe to repeat."""

from msgspec import Struct, field

from actors.wire import Message
from lorenz.model.delivery import Proposal
from lorenz.model.forge import PullRequest
from lorenz.model.pull import Pull, PullReply
from lorenz.model.settings import ForgeSettings, MergeMethod, WorkspaceSettings
from lorenz.model.workspaces import KeptWork


class ForgeProject(Struct, frozen=True, kw_only=True):
    """What every request needs."""

    settings: ForgeSettings
    workspace: WorkspaceSettings
    state_folder: str
    secrets: tuple[str, ...]  # None of these may go to the forge, or come from it.


class TrackedPull(Struct, frozen=True, kw_only=True):
    """A pull request, and its slot's latest submission."""

    pull: Pull
    proposal: Proposal
    is_waiting: bool = False  # No agent or person is working on it.


class WatchPulls(Message, frozen=True):
    """Read these, and bring the mirror up to date."""

    id: str
    project: ForgeProject
    subjects: tuple[TrackedPull, ...]


class ProposePull(Message, frozen=True):
    """Push the commit, and open or retarget the pull request."""

    id: str
    project: ForgeProject
    subject: TrackedPull
    stacked_on: str | None  # The blocker's branch to aim it at. None: the base.
    title: str
    body: str


class CatchUp(Message, frozen=True):
    """Merge the base into the kept branch. It changes nothing on the forge."""

    id: str
    project: ForgeProject
    subject: TrackedPull


class PostReply(Message, frozen=True):
    """Post a comment on the pull request, unless an earlier try has."""

    id: str
    project: ForgeProject
    subject: TrackedPull
    reply: PullReply


class MergePull(Message, frozen=True):
    """Merge the commit, unless a fresh read differs from `Pull.digest`. The answer has a read from afterwards."""

    id: str
    project: ForgeProject
    subject: TrackedPull
    method: MergeMethod
    title: str
    body: str
    checked_base: str | None = None  # The base must still be at this commit, unless the forge has a queue.


class FinishPull(Message, frozen=True):
    """For one that is merged: put its branches away, here and on the forge."""

    id: str
    project: ForgeProject
    subject: TrackedPull
    dependents: tuple[int, ...]  # Lorenz's pull requests that target its branch.
    is_patient: bool = True  # False: go on even if git does not show the merge.


ForgeRequest = WatchPulls | ProposePull | CatchUp | PostReply | MergePull | FinishPull


class Excerpt(Struct, frozen=True):
    """The telling part of a failed check's log."""

    text: str
    log: str | None = None  # The name under which the whole is kept. None: the text says why it could not be read.


class PullReading(Struct, frozen=True, kw_only=True):
    """A pull request as it was just read. Its texts are redacted and bounded."""

    issue_id: str
    pull: PullRequest | None  # With only the comments that are new, and may steer. None: the forge no longer has it.
    digest: str = ""
    excerpts: dict[str, Excerpt] = {}  # By check name.
    conflicts: tuple[str, ...] = ()  # Files, as git here confirms them.
    pushed: str | None = None  # The branch, if that has moved to a commit which the work has.
    edited: KeptWork | None = None  # A person has pushed, and the kept branch now has that.
    incoming: str | None = None  # A person has pushed, and only the agent can take that in.


class Proposed(Struct, frozen=True, kw_only=True):
    """The outcome of a ProposePull: the pull request, or why nothing was pushed."""

    branch: str
    pushed: str | None = None
    number: int | None = None
    url: str = ""
    base: str = ""
    incoming: str | None = None  # Nothing was pushed, since that would drop a person's commits.
    leak: str | None = None  # Nothing was pushed: where the commits hold a secret.
    closes: str | None = None  # Nothing was pushed: where a commit's message would close another issue.
    rejection: str | None = None  # The forge would not take the commits.


class ForgeAnswer(Message, frozen=True):
    """The answer to any ForgeRequest. Each kind of request sets its own fields."""

    id: str
    error: str | None = None  # The cause and the fix. A write may have taken effect all the same.
    has_mirror: bool = False  # Runs can start.
    readings: tuple[PullReading, ...] = field(default=(), name="sightings")
    proposed: Proposed | None = None
    caught_up: KeptWork | None = None
    conflicts: tuple[str, ...] = ()  # Files that kept it from catching up.
    refusal: str | None = None  # Of a merge.
    is_by_rule: bool = False  # That refusal will not pass by itself.
    may_be_behind: bool = False  # The head lacks the base, and the forge does not say what its rules are.
    has_base_moved: bool = False  # So no merge was tried.
    landed_as: str | None = None
