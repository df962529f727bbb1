"""The working copy on which one step makes its changes."""

from collections.abc import Callable
from copy import copy
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from actors.wire import Message
from lorenz.coordinator.effects import Effect, Log, Reply, Send
from lorenz.coordinator.records.jobs import Job, WorkspaceJob
from lorenz.coordinator.records.runs import Run
from lorenz.coordinator.state import PendingRequest, State
from lorenz.model.runs import Event
from lorenz.model.task import Task
from lorenz.model.time import Timer
from lorenz.workflow.redaction import Redactor

REPEAT_MS = 1000
RECENT_EVENTS = 20
Tables = TypeVar("Tables", bound=Struct)


class Draft:
    """A copy of the state that handlers may change, with the step's time and the effects so far."""

    def __init__(self, state: State, now: int) -> None:
        self.state = _copy_tables(state)
        self.durable = self.state.durable = _copy_tables(state.durable)
        self.now = now
        self.effects: list[Effect] = []

    def send(self, to: str, message: Message, effect: type[Send] = Send) -> None:
        self.effects.append(effect(to, message))

    def reply(self, message: Message) -> None:
        self.effects.append(Reply(message))

    def ask(self, topic: str, to: str, request: Callable[[str], Message], effect: type[Send] = Send) -> None:
        """Send a request, and repeat it until it is answered. `request` builds the message from a new id."""
        self.state.requests_made += 1
        message = request(f"{self.state.incarnation}-{self.state.requests_made}")
        self.state.requests[topic] = PendingRequest(to, message, self.now, self.timer(REPEAT_MS), effect=effect)
        self.send(to, message, effect)

    def answered(self, request_id: str) -> tuple[str, Any]:
        """Close the request, and return its topic and message. A late or repeated answer has no topic."""
        for topic, request in self.state.requests.items():
            if getattr(request.message, "id", None) == request_id:
                return topic, self.state.requests.pop(topic).message
        return "", None

    def accept_answer(self, request_id: str) -> bool:
        """Close the request. False for a late or repeated answer."""
        topic, _ = self.answered(request_id)
        return bool(topic)

    def log(self, kind: str, message: str, issue_id: str | None = None) -> None:
        self.add_event(Event(self.now, kind, self.redact(message), issue_id))

    def add_event(self, event: Event, to_file: bool = True) -> None:
        self.state.recent_events = (event, *self.state.recent_events[: RECENT_EVENTS - 1])
        self.effects.append(Log(event, to_file))

    def redact(self, text: str) -> str:
        return self.redactor().text(text)

    def redactor(self) -> Redactor:
        return Redactor(self.state.secrets)

    def timer(self, wait: int) -> Timer:
        return Timer(self.now, wait)

    def change_run(self, run: Run, **changes: Any) -> Run:
        # An unchanged row stays the same object, which keeps the store's comparison cheap.
        if (changed := replace(self.durable.runs[run.id], **changes)) != self.durable.runs[run.id]:
            self.durable.runs[run.id] = changed
        return self.durable.runs[run.id]

    def change_task(self, issue_id: str, **changes: Any) -> Task:
        if (changed := replace(self.durable.tasks[issue_id], **changes)) != self.durable.tasks[issue_id]:
            self.durable.tasks[issue_id] = changed
        return self.durable.tasks[issue_id]

    def change_slot(self, issue_id: str, index: int, **changes: Any) -> Task:
        task = self.durable.tasks[issue_id]
        return self.change_task(issue_id, slots=task.slots | {index: replace(task.slot(index), **changes)})

    def change_pull(self, issue_id: str, **changes: Any) -> Task:
        pull = self.durable.tasks[issue_id].pull
        assert pull
        return self.change_task(issue_id, pull=replace(pull, **changes))

    def add_job(self, job: Job) -> None:
        self.change_totals(jobs=self.durable.totals.jobs + 1)
        self.put_job(f"job-{self.durable.totals.jobs}", job)

    def put_job(self, key: str, job: Job) -> None:
        self.durable.jobs[key] = job
        if isinstance(job, WorkspaceJob) and job.location.worker.host:
            self.state.demand_changed = True  # The pool must keep that worker.

    def change_totals(self, **changes: Any) -> None:
        self.durable.totals = replace(self.durable.totals, **changes)

    def change_polling(self, **changes: Any) -> None:
        self.state.polling = replace(self.state.polling, **changes)

    def change_queue(self, **changes: Any) -> None:
        self.state.queue = replace(self.state.queue, **changes)

    def change_forge(self, **changes: Any) -> None:
        self.state.forge = replace(self.state.forge, **changes)

    def poll_forge_soon(self) -> None:
        """Have the forge polled as soon as possible."""
        self.change_forge(next=Timer())

    def poll_soon(self) -> None:
        """Have the tracker polled as soon as possible."""
        self.change_polling(next=Timer())

    def confirm(self, issue_id: str) -> None:
        """Have the issue read from the tracker again. Decisions about it wait for a read that starts after this."""
        self.state.to_confirm |= {issue_id}


def _copy_tables(original: Tables) -> Tables:
    """Rows are frozen, so copying the tables is enough to leave the original untouched."""
    duplicate = copy(original)
    for name in original.__struct_fields__:
        if type(table := getattr(original, name)) is dict:
            setattr(duplicate, name, table.copy())
    return duplicate
