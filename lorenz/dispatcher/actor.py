"""It keeps nothing that the jobs' folders don't say, so a new Dispatcher adopts whatever it finds there."""

import shutil
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from actors.actor import Actor, Tick
from actors.jobs import Job, jobs_in
from actors.link import Link
from actors.wire import Letter, Message
from lorenz.hosts import remains
from lorenz.hosts.open import open_host
from lorenz.hosts.workspace import WorkspaceError, expand_paths, list_workspaces
from lorenz.ledger.reports import load_report
from lorenz.model.messages import (
    COORDINATOR,
    Census,
    ChoreSpec,
    EndedJob,
    Forget,
    ListWorkspaces,
    RunSpec,
    TakeCensus,
    Workspaces,
    session_name,
)
from lorenz.model.time import now_ms

TICK_SECONDS = 2.5
SILENT_AFTER_TICKS = 6  # Counted, not timed: after a sleep or a clock jump every job would look silent.


class JobGone(Message, frozen=True):
    job: EndedJob


@dataclass
class Watch:
    job: Job
    last_beat: int = -1
    silent_ticks: int = 0
    killed: bool = False


class Dispatcher(Actor):
    tick_seconds = TICK_SECONDS

    def __init__(self, link: Link, folder: Path) -> None:
        super().__init__(link)
        self._folder = folder
        self._live: dict[str, Watch] = {}
        self._ended: dict[str, EndedJob] = {}

    def on_start(self) -> None:
        for job in jobs_in(self._folder):
            self._follow(job)

    def receive(self, letter: Letter) -> None:
        match message := letter.message:
            case RunSpec() | ChoreSpec() if message.id not in self._live and message.id not in self._ended:
                self._follow(Job(self._folder / message.id), message)
            case JobGone(job=job):
                if self._live.pop(job.id).killed:
                    silence = f"{SILENT_AFTER_TICKS * TICK_SECONDS:g}"
                    job = replace(job, cause=f"was killed because it gave no sign of life for {silence} s")
                self._ended[job.id] = job
                self._send_census()
            case TakeCensus():
                self._send_census(message.expected)
            case Forget():
                for key in message.ids:
                    if self._ended.pop(key, None):
                        shutil.rmtree(self._folder / key, ignore_errors=True)
            case ListWorkspaces():
                self.in_background(lambda: self.link.reply(letter, _workspaces(message)))
            case Tick():
                self._kill_the_silent()

    def _follow(self, job: Job, spec: RunSpec | ChoreSpec | None = None) -> None:
        self._live[job.folder.name] = Watch(job)
        self.in_background(lambda: JobGone(self._see_through(job, spec)))

    def _see_through(self, job: Job, spec: RunSpec | ChoreSpec | None) -> EndedJob:
        if spec:
            try:
                job.start(self.link, session_name(spec.id) if isinstance(spec, RunSpec) else f"chore:{spec.id}", spec)
            except OSError as error:
                return EndedJob(spec.id, now_ms(), None, f"could not be started: {error}")
        job.wait()
        remains.outwait(job.folder)
        return EndedJob(job.folder.name, job.last_beat(), load_report(job), job.cause_of_death())

    def _send_census(self, expected: tuple[str, ...] = ()) -> None:
        traceless = [key for key in expected if key not in self._live and key not in self._ended]
        ended = (
            *self._ended.values(),
            *(EndedJob(key, 0, None, "left no trace in the state folder") for key in traceless),
        )
        self.link.send(COORDINATOR, Census(tuple(self._live), ended))

    def _kill_the_silent(self) -> None:
        for watch in self._live.values():
            beat = watch.job.last_beat()
            watch.silent_ticks = watch.silent_ticks + 1 if beat == watch.last_beat else 0
            watch.killed &= beat == watch.last_beat
            watch.last_beat = beat
            if watch.silent_ticks >= SILENT_AFTER_TICKS and watch.job.is_live():  # Or its remains are waited for.
                watch.silent_ticks, watch.killed = 0, True
                self.in_background(watch.job.kill)


def _workspaces(request: ListWorkspaces) -> Workspaces:
    try:
        with closing(open_host(request.worker, request.workers)) as host:
            return Workspaces(request.id, tuple(list_workspaces(host, *expand_paths(host, request.root))))
    except WorkspaceError as error:
        return Workspaces(request.id, error=str(error))
