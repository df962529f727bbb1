"""One step in the making: a private copy of the state, and the effects so far."""

from collections.abc import Callable
from copy import copy
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from actors.wire import Message
from lorenz.coordinator.state import Chore, Question, Run, State, Timer
from lorenz.model.jobs import JobSpec
from lorenz.model.messages import Forget, PostNote
from lorenz.model.runs import Event, RunRecord
from lorenz.workflow.redaction import Redactor

REPEAT_MS = 1000
RECENT_EVENTS = 20
Tables = TypeVar("Tables", bound=Struct)


class Send(Struct, frozen=True):
    to: str
    message: Message


class Reply(Struct, frozen=True):
    """To whoever sent the event."""

    message: Message


class Log(Struct, frozen=True):
    event: Event
    to_file: bool = True


class Record(Struct, frozen=True):
    run: RunRecord


Effect = Send | Reply | Log | Record


def needs_record(effect: Send) -> bool:
    """These must wait until the step is on disk. Each is sent again by a later step."""
    return isinstance(effect.message, JobSpec | Forget | PostNote)


class Draft:
    def __init__(self, state: State, now: int) -> None:
        self.state = _copy_tables(state)
        self.books = self.state.books = _copy_tables(state.books)
        self.now = now
        self.effects: list[Effect] = []

    def send(self, to: str, message: Message) -> None:
        self.effects.append(Send(to, message))

    def reply(self, message: Message) -> None:
        self.effects.append(Reply(message))

    def ask(self, topic: str, to: str, question: Callable[[str], Message]) -> None:
        """`question` is given an id that no other question has had."""
        self.state.questions_asked += 1
        message = question(f"{self.state.incarnation}-{self.state.questions_asked}")
        self.state.questions[topic] = Question(to, message, self.now, self.timer(REPEAT_MS))
        self.send(to, message)

    def answered(self, question_id: str) -> tuple[str, Any]:
        """Close the question, and return its topic and message. A late or repeated answer has no topic."""
        for topic, question in self.state.questions.items():
            if getattr(question.message, "id", None) == question_id:
                return topic, self.state.questions.pop(topic).message
        return "", None

    def log(self, kind: str, message: str, issue_id: str | None = None) -> None:
        self.note(Event(self.now, kind, self.redact(message), issue_id))

    def note(self, event: Event, to_file: bool = True) -> None:
        self.state.recent_events = (event, *self.state.recent_events[: RECENT_EVENTS - 1])
        self.effects.append(Log(event, to_file))

    def redact(self, text: str) -> str:
        workflows = (self.state.workflow, *self.state.older_workflows.values())
        return Redactor([secret for workflow in workflows for secret in workflow.secrets]).text(text)

    def timer(self, wait: int) -> Timer:
        return Timer(self.now, wait)

    def change_run(self, run: Run, **changes: Any) -> Run:
        # An unchanged row stays the same object, which keeps the store's comparison cheap.
        if (changed := replace(self.books.runs[run.id], **changes)) != self.books.runs[run.id]:
            self.books.runs[run.id] = changed
        return self.books.runs[run.id]

    def add_chore(self, chore: Chore) -> None:
        self.change_totals(chores=self.books.totals.chores + 1)
        self.books.chores[f"chore-{self.books.totals.chores}"] = chore

    def change_totals(self, **changes: Any) -> None:
        self.books.totals = replace(self.books.totals, **changes)

    def change_polling(self, **changes: Any) -> None:
        self.state.polling = replace(self.state.polling, **changes)

    def poll_soon(self) -> None:
        self.change_polling(next=Timer())

    def confirm(self, issue_id: str) -> None:
        self.state.to_confirm |= {issue_id}


def _copy_tables(original: Tables) -> Tables:
    """Rows are frozen, so copying the tables is enough to leave the original untouched."""
    duplicate = copy(original)
    for name in original.__struct_fields__:
        if type(table := getattr(original, name)) is dict:
            setattr(duplicate, name, table.copy())
    return duplicate
