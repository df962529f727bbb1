"""The Coordinator's actor. It calls `step` for each message, records the result, and then sends the effects."""

import secrets
import time

from actors.actor import Actor
from actors.link import SUPERVISOR, Link
from actors.memory import collector_paused
from actors.tree import Intend
from actors.wire import Letter, Message, Tick
from lorenz.coordinator.effects import Log, Reply, Send, SendOnceRecorded
from lorenz.coordinator.events import (
    ProjectReplaced,
    StorageChanged,
    TasksRecalled,
    WorkflowLoaded,
    WorkflowRejected,
    WorkflowSaved,
    WorkflowsRestored,
)
from lorenz.coordinator.state import Project, State
from lorenz.coordinator.step import step
from lorenz.coordinator.storage import retention
from lorenz.coordinator.storage.journal import Journal
from lorenz.coordinator.tasks.lifecycle import ids_to_recall
from lorenz.coordinator.views.explaining import explain, find
from lorenz.coordinator.views.snapshot import dry_run_plan, snapshot
from lorenz.coordinator.workflow.file import WorkflowFile
from lorenz.ledger.traces.folders import ProjectTraces
from lorenz.model.console import say
from lorenz.model.daemon import Boot
from lorenz.model.messages import WEB, Changed, Fetched, Notice, Refresh, TakeSnapshot
from lorenz.model.operator import Explain, Find
from lorenz.model.time import now_ms

IDLE_TICK_SECONDS = 1
SNAPSHOT_AGAIN_SECONDS = 1
PRUNE_SECONDS, PRUNE_MORE_SECONDS = 3600, 10
RELOAD_AGAIN_SECONDS = 30  # What failed may lie outside the file: a locked vault, a missing folder.


class Coordinator(Actor):
    """Holds the state, and does the I/O that `step` cannot: the ledger, the workflow file and the messages."""

    tick_seconds = 0.25

    def __init__(self, link: Link, boot: Boot) -> None:
        super().__init__(link)
        self._boot = boot
        self._journal = Journal(boot.ledger)
        self._file = WorkflowFile(boot)
        self._state = State(
            options=boot.options,
            project=Project(boot.paths.key, str(boot.paths.state), str(boot.ledger)),
            incarnation=secrets.token_hex(4),
            workflow=boot.workflow,
            durable=self._journal.store.restore(),
            loading=True,
            recent_events=self._journal.store.recent_events(),
        )
        self._loading = True
        self._changed = False
        self._started_at, self._started = now_ms(), time.monotonic()
        self._next_prune = self._next_load = 0.0
        self._last_snapshot = "", 0.0  # The ref of its question, and when it was sent.
        self._plan: list[str] = []

    def on_start(self) -> None:
        durable = self._state.durable
        self.in_background(lambda: self._file.restore(durable))

    def receive(self, letter: Letter) -> None:
        match message := letter.message:
            case TakeSnapshot():
                self._send_snapshot(letter)
            case Explain():
                self.link.reply(letter, explain(self._state, message.issue, now_ms()))
            case Find():
                self.link.reply(letter, find(self._state, message.name))
            case Tick():
                self._watch_workflow()
                self._step(letter)
                self._do_housekeeping()
            case Fetched() | Refresh():
                self._watch_workflow()  # What was saved before a card must apply to that card.
                self._step(letter)
            case ProjectReplaced():  # It stays loading, so it never acts on the other project's board.
                say(f"This project has moved, and {self._boot.workflow.path} is another. Start it in its new folder.")
                self.link.tell_supervisor(Intend("leave"))
            case WorkflowLoaded() | WorkflowRejected() | WorkflowsRestored():
                self._loading, self._next_load = False, time.monotonic() + RELOAD_AGAIN_SECONDS
                self._step(letter)
            case _:
                self._step(letter)
        is_idle = not self._changed and self._state.is_idle_until(now_ms() + IDLE_TICK_SECONDS * 1000)
        self.link.tick_every(IDLE_TICK_SECONDS if is_idle else self.tick_seconds)

    def _send_snapshot(self, letter: Letter) -> None:
        """A repeat that crossed the answer gets none, or a slow snapshot would be taken again and again."""
        last_ref, sent_at = self._last_snapshot
        if not letter.ref or letter.ref != last_ref or time.monotonic() - sent_at >= SNAPSHOT_AGAIN_SECONDS:
            with collector_paused():
                self.link.reply(letter, snapshot(self._state, now_ms(), self._journal.storage))
            self._last_snapshot = letter.ref, time.monotonic()

    def _step(self, letter: Letter) -> None:
        journal, log_error, options = self._journal, self._journal.log_error, self._boot.options
        if recalled := journal.store.recall(ids_to_recall(self._state, letter.message)):
            self._step_own(TasksRecalled(recalled))
        self._state, effects = step(self._state, letter.message, now_ms())
        journal.write(type(letter.message).__name__, self._state, effects)
        self._changed |= bool(effects) or not isinstance(letter.message, Tick)
        prints_errors = options.once or options.dry_run  # These have no view that would show them.
        for effect in effects:
            match effect:
                case SendOnceRecorded() if journal.ledger_error:
                    pass
                case Send() if effect.to == SUPERVISOR:
                    self.link.tell_supervisor(effect.message)
                case Send():
                    self.link.send(effect.to, effect.message)
                case Reply():
                    self.link.reply(letter, effect.message)
                case Log() if effect.event.type == "dry_run":
                    self._print_plan()
                case Log() if effect.event.type in ("poll_error", "forge_error") and prints_errors:
                    say(f"{effect.event.type}: {effect.event.message}")
        if journal.ledger_error != self._state.storage_error:
            self._step_own(StorageChanged(journal.ledger_error))
        if journal.log_error and not log_error:
            self.post(Notice("log_file_unavailable", journal.log_error.removeprefix("log_file_unavailable ")))

    def _step_own(self, event: Message) -> None:
        self._step(Letter(self.link.name, "", event))

    def _watch_workflow(self) -> None:
        if self._loading:
            return
        is_retry_due = self._state.reload_error and time.monotonic() >= self._next_load
        if self._file.has_changed():
            self._step_own(WorkflowSaved())
        elif not is_retry_due:
            return
        self._loading = True
        self.in_background(self._file.load)

    def _do_housekeeping(self) -> None:
        if self._changed:
            self._changed = False
            self.link.send(WEB, Changed())
        may_prune = not (self._state.loading or self._state.options.dry_run)
        if may_prune and time.monotonic() >= self._next_prune:
            # A clock that jumps ahead must not age the history.
            now = min(now_ms(), self._started_at + int((time.monotonic() - self._started) * 1000))
            traces = ProjectTraces.of(self._boot)
            remove_traces, has_more = retention.prune(self._journal.store, self._state, traces, now)
            self._next_prune = time.monotonic() + (PRUNE_MORE_SECONDS if has_more else PRUNE_SECONDS)
            self.in_background(remove_traces)

    def _print_plan(self) -> None:
        if (plan := dry_run_plan(self._state, now_ms())) != self._plan:
            self._plan = plan
            say("\n".join(plan))
