"""What the protocol is told."""

from msgspec import Struct

from actors.wire import Tick
from lorenz.model import runs
from lorenz.model.jobs import WrapUpResult
from lorenz.model.messages import Checked, Orders
from lorenz.model.runs import Approval, Ending, Progress
from lorenz.session.agents import NewFiles
from lorenz.session.protocol.effects import FetchFiles


class Observation(Struct, frozen=True):
    """What the actor reads just before each step."""

    now: int
    progress: Progress
    approvals: tuple[Approval, ...] = ()  # Those that wait for a person.
    log_events: tuple[runs.Event, ...] = ()  # New since the last step.


class Progressed(Struct, frozen=True):
    """The transcript or the approvals have changed."""

    is_important: bool  # The change must outlast a kill, as usage must.


class Terminated(Struct, frozen=True):
    """The process got SIGTERM."""


class WorkspacePrepared(Struct, frozen=True):
    task: str  # The rendered prompt, with what the agent should be told about its workspace.


class WorkspaceSetUp(Struct, frozen=True):
    pass


class AgentOpened(Struct, frozen=True):
    is_resumed: bool = False  # It has reopened the conversation of the run before.
    can_be_steered: bool = False
    takes_tools: bool = True


class FilesFetched(Struct, frozen=True):
    request: FetchFiles
    files: NewFiles = NewFiles()
    is_incomplete: bool = False  # Something is worth another try before the next turn.


class TurnEnded(Struct, frozen=True):
    """It ended well."""

    called_tools: bool
    remark: str = ""  # What the next prompt must say, because of how it ended.
    is_out_of_budget: bool = False  # The agent takes no more turns.


class Steered(Struct, frozen=True):
    has_joined: bool  # Otherwise the messages wait for the next prompt.


class AgentClosed(Struct, frozen=True):
    pass


class WrappedUp(Struct, frozen=True):
    result: WrapUpResult


class WorkFailed(Struct, frozen=True):
    ending: Ending


class WorkInterrupted(Struct, frozen=True):
    """It was cut short by `Interrupt`."""


class BudgetSpent(Struct, frozen=True):
    """A turn was given up, since it had spent what the run may."""


Failure = WorkFailed | WorkInterrupted | BudgetSpent
Outcome = (
    WorkspacePrepared
    | WorkspaceSetUp
    | AgentOpened
    | FilesFetched
    | TurnEnded
    | Steered
    | Checked
    | AgentClosed
    | WrappedUp
    | Failure
)
Event = Orders | Tick | Progressed | Terminated | Outcome
