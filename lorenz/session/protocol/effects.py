"""What the protocol asks of the Session's actor."""

from typing import Literal

from msgspec import Struct

from lorenz.model.messages import Report
from lorenz.session.agents import NewFiles

# Why the files are fetched: for a prompt, for messages that join a turn, or for a hand-off's answer.
Purpose = Literal["prompt", "steering", "handoff"]


# These block. Each is answered by the event that is named with it. One that a stage waits for may be answered by
# an `events.Failure` instead.


class PrepareWorkspace(Struct, frozen=True):
    """-> WorkspacePrepared"""


class SetUpWorkspace(Struct, frozen=True):
    """-> WorkspaceSetUp. Install the skills, and run `hooks.before_run`."""


class OpenAgent(Struct, frozen=True):
    """-> AgentOpened"""


class FetchFiles(Struct, frozen=True):
    """-> FilesFetched"""

    purpose: Purpose
    number: int = 0  # Of the turn or the hand-off, so that a late answer can be recognised.
    agent_knows_those_here: bool = False


class StartTurn(Struct, frozen=True):
    """-> TurnEnded"""

    text: str
    full_prompt: str  # What a new conversation must be told, if this one is lost during the turn.
    files: NewFiles


class Steer(Struct, frozen=True):
    """-> Steered. Offer text to the turn in flight."""

    text: str
    files: NewFiles


class RunCheck(Struct, frozen=True):
    """-> Checked, unless it is cancelled. Commit what the agent left, run `hooks.verify`, and submit."""

    number: int


class CloseAgent(Struct, frozen=True):
    """-> AgentClosed"""


class WrapUp(Struct, frozen=True):
    """-> WrappedUp"""

    commits_leftovers: bool  # The agent has moved its issue on, so what it left is its work.


# These are done at once.


class Interrupt(Struct, frozen=True):
    """Cut short the blocking action that is under way."""


class CancelCheck(Struct, frozen=True):
    pass


class AnswerApprovals(Struct, frozen=True):
    answers: dict[str, bool]


class Warn(Struct, frozen=True):
    text: str


class SendReport(Struct, frozen=True):
    """One with an ending is the last, and the process then exits."""

    report: Report
    is_saved: bool  # Also write it to the job's folder, where it outlasts a kill.


Action = PrepareWorkspace | SetUpWorkspace | OpenAgent | FetchFiles | StartTurn | Steer | CloseAgent | WrapUp
Effect = Action | RunCheck | Interrupt | CancelCheck | AnswerApprovals | Warn | SendReport
