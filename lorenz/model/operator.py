"""What an operator asks of the Coordinator, through Web."""

from typing import Literal

from msgspec import Struct

from actors.wire import Message
from lorenz.model.issue import Issue
from lorenz.model.settings import TrackerSettings
from lorenz.model.snapshot import Reason
from lorenz.model.task import Phase

Verb = Literal["say", "cancel", "retry", "pause", "resume", "approve", "deny", "rework", "attach", "detach"]


class Find(Message, frozen=True):
    """-> Found. Looks up an issue among those that the Coordinator knows."""

    name: str  # An id, or an identifier in any letter case.


class Found(Message, frozen=True):
    """The issue, if it is known, and the tracker in which to look further."""

    issue: Issue | None  # As last read, if the Coordinator deals with it. The tracker may know others.
    identifiers: tuple[str, ...]  # Of all that it deals with, for suggestions.
    tracker: TrackerSettings
    secrets: tuple[str, ...]


class Command(Message, frozen=True):
    """-> Done. A repeat changes nothing."""

    id: str
    verb: Verb
    issue: Issue | None = None  # None only for pause and resume.
    text: str = ""  # What to say, or which approval is meant.
    author: str = "operator"
    slot: int | None = None  # For a message to, or a rework of, one slot of an ensemble.
    commit: str | None = None  # For a rework: refuse it unless this commit, or its start, still waits.


class Done(Message, frozen=True):
    """The answer to a Command, in words for the operator."""

    message: str
    ok: bool = True


class LandChoice(Struct, frozen=True):
    """Which of an issue's submissions a person means."""

    slot: int | None = None
    commit: str | None = None  # Or its start. If another has been submitted since, it is not approved.


class Land(Message, frozen=True, kw_only=True):
    """-> LandAnswer. It approves what these issues have submitted. A repeat changes nothing."""

    id: str
    issue_ids: tuple[str, ...] | None  # None: all that wait for review.
    choice: LandChoice = LandChoice()
    own_choices: dict[str, LandChoice] = {}  # By issue id, in place of `choice`.
    author: str = "operator"


class LandResult(Struct, frozen=True):
    """What a Land did for one issue."""

    issue_id: str
    identifier: str
    ok: bool  # It is approved and in the queue, or has landed already.
    message: str


class LandAnswer(Message, frozen=True):
    """The answer to a Land."""

    results: tuple[LandResult, ...]
    refusal: str | None = None  # Of the whole command.


class Explain(Message, frozen=True):
    """-> Explanation. Asks why an issue runs or waits."""

    issue: Issue


class GateResult(Struct, frozen=True):
    """Whether an issue passes one gate, and why."""

    gate: str
    setting: str | None
    passed: bool
    detail: str
    fix: str | None = None


class Explanation(Message, frozen=True):
    """The main reason why an issue runs or waits, and the result of every gate."""

    reason: Reason
    detail: str
    fix: str | None
    gates: tuple[GateResult, ...]
    phase: Phase | None = None  # None: it has no open task.
