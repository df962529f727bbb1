"""All that a Session's protocol remembers."""

from typing import Literal, NamedTuple

from msgspec import Struct

from lorenz.model.issue import Issue
from lorenz.model.jobs import WrapUpResult
from lorenz.model.messages import Checked, Orders, Stop, TurnSettings
from lorenz.model.runs import Ending, Event, Progress
from lorenz.model.session import SessionSpec
from lorenz.session.protocol.effects import Effect
from lorenz.session.protocol.events import AgentOpened, Observation, TurnEnded

# In order. From `between_turns` a run goes back to `fetching` or `turn`, and from any stage on to its end.
Stage = Literal[
    "unclaimed",  # It waits for its first Orders, so a run that has no claim never acts.
    "preparing",
    "setting_up",
    "opening",
    "fetching",
    "turn",
    "turn_ended",  # It waits to learn whether the messages that it last offered have joined that turn.
    "awaiting_check",
    "between_turns",  # It waits for the Coordinator to read the issue again, and to clear the next turn.
    "closing",
    "wrapping_up",
    "ended",
]
WITH_AGENT: tuple[Stage, ...] = ("opening", "fetching", "turn", "turn_ended", "awaiting_check", "between_turns")


class Turns(NamedTuple):
    """The kind of the latest turn, and how many there have been."""

    last: Literal["first", "continuation", "messages", "reminder"] = "first"
    prompted: int = 1
    for_messages: int = 0  # Counted apart, so that talking to an agent does not use up its turns.


class State(Struct, kw_only=True):
    """`step` changes only its own copy, and only by assigning to its fields, since that copy is shallow."""

    spec: SessionSpec
    pid: int
    token_hash: str
    stage: Stage = "unclaimed"
    orders: Orders  # The latest.
    issue: Issue  # As read before the latest turn. `settings` are those for its state.
    settings: TurnSettings

    agent: AgentOpened = AgentOpened()
    task: str = ""
    full_prompt: str = ""
    turns: Turns = Turns()
    turn_number: int = 0  # What `Progress.turns_started` is once the latest prompt has been sent.
    last_turn: TurnEnded = TurnEnded(called_tools=False)
    lacks_files: bool = False
    clearance_ticks: int | None = None  # Left to wait between turns. None: there is no limit.

    # Messages, by number.
    messages_text: str = ""  # Those that are taken for the next prompt.
    taken: int = 0  # The last that was given to the agent, or is in the next prompt.
    taken_before_prompt: int = 0
    delivered: int = 0  # The last in a turn that ended well.
    last_offer: tuple[int, int] | None = None  # The last that was offered to a turn, and that turn.
    is_fetching_for_offer: bool = False
    offered: int = 0  # The last of those on which the agent's answer is awaited. 0: none.

    # Checks of hand-offs, by number.
    check_ordered: int = 0
    check_started: int = 0
    checked: Checked | None = None

    stop: Stop | None = None
    is_interrupted: bool = False
    last_turn_ticks: int | None = None  # Left for a turn that may finish in spite of a stop.
    ending: Ending | None = None  # None at the end: `stop` says why it ended.
    result: WrapUpResult | None = None

    seq: int = 0
    reported: Progress = Progress()
    event_count: int = 0
    unseen_events: dict[int, Event] = {}
    quiet_ticks: int = 0  # Until a report is due, though there is no news.
    unanswered_ticks: int = 0  # A count, so that the daemon does not look gone after a laptop has slept.

    @property
    def is_checking(self) -> bool:
        return self.check_ordered != (self.checked.number if self.checked else 0)


def initial_state(spec: SessionSpec, pid: int, token_hash: str) -> State:
    settings = TurnSettings(spec.max_turns)
    return State(
        spec=spec, pid=pid, token_hash=token_hash, orders=Orders(run=spec.id), issue=spec.issue, settings=settings
    )


class Draft:
    """One step in the making: the next state, and the effects so far."""

    def __init__(self, state: State, seen: Observation) -> None:
        self.state, self.seen = state, seen
        self.effects: list[Effect] = []
        self.must_report = self.must_save = False

    def do(self, effect: Effect) -> None:
        self.effects.append(effect)

    def enter(self, stage: Stage, effect: Effect) -> None:
        self.state.stage = stage
        self.do(effect)

    def report(self, *, save: bool = True) -> None:
        """At the end of this step."""
        self.must_report = True
        self.must_save |= save

    @property
    def is_prompt_sent(self) -> bool:
        return self.seen.progress.turns_started >= self.state.turn_number
