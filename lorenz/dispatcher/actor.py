"""The Dispatcher's actor. All that it knows is in the jobs' folders, so a new one adopts the jobs that it finds."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from actors.actor import Actor
from actors.jobs import Job, jobs_in
from actors.link import Link
from actors.slow_answers import SlowAnswers
from actors.tree import Tree
from actors.watch import KILLED_FOR_SILENCE, TICK_SECONDS, Watch
from actors.wire import Letter, Message, Tick
from lorenz.dispatcher.launcher import Launcher, LaunchError
from lorenz.dispatcher.remote import RemoteJobs
from lorenz.hosts import remote_processes
from lorenz.hosts.requests import list_workspaces, restore_workspace
from lorenz.ledger.reports import load_report
from lorenz.model.console import say
from lorenz.model.daemon import Boot
from lorenz.model.jobs import CheckSpec, JobSpec, NotifySpec, RemovalSpec, RunSpec, WrapUpSpec
from lorenz.model.messages import (
    COORDINATOR,
    EndedJob,
    EndJob,
    Forget,
    ListJobs,
    ListWorkspaces,
    LiveJobs,
    RestoreWorkspace,
)
from lorenz.model.time import now_ms

LAST_TICKS = 3  # For the Coordinator to start what is left to do, before a stop gives up on silent workers.
SETTLE_TICKS = 3  # The longest that reports wait for a dead job whose remote processes may still be running.


class JobGone(Message, frozen=True):
    """From a job's thread to the inbox: every process of the job has ended."""

    job: EndedJob


class Dispatcher(Actor):
    """Starts and watches the jobs on this machine, and hands those for worker agents to `RemoteJobs`."""

    tick_seconds = TICK_SECONDS

    def __init__(self, link: Link, folder: Path, launcher: Launcher, boot: Boot | None = None) -> None:
        """Without `boot` it is on a worker agent, and every job is its own to run."""
        super().__init__(link)
        self._folder = folder
        self._launcher = launcher
        self._live: dict[str, Watch] = {}
        self._ended: dict[str, EndedJob] = {}
        self._remote = RemoteJobs(self, boot, self._report_jobs) if boot and not boot.options.dry_run else None
        self._settling: set[str] = set()  # Found dead, and being swept. A report now would call them live.
        self._answers = SlowAnswers(self)
        self._stopping = False
        self._ticks_held_up = 0

    def on_start(self) -> None:
        for job in jobs_in(self._folder):
            if not job.is_live():
                self._settling.add(job.folder.name)
            self._follow(job)

    def receive(self, letter: Letter) -> None:
        match message := letter.message:
            case RunSpec() | WrapUpSpec() | RemovalSpec() | CheckSpec() if (
                self._remote and message.worker.has_remote_sessions
            ):
                self._remote.start(message)
            case RunSpec() | WrapUpSpec() | RemovalSpec() | CheckSpec() | NotifySpec():
                if message.id not in self._live | self._ended:
                    self._follow(Job(self._folder / message.id), message)
            case EndJob() if watch := self._live.get(message.id):
                self.in_background(watch.job.terminate)
            case JobGone(job=job):
                if self._live.pop(job.id).killed:
                    job = replace(job, cause=KILLED_FOR_SILENCE)
                # When many end at once, the next report waits for the answer to the last, and covers them all.
                is_awaited = not self._ended or job.id in self._settling
                self._ended[job.id] = job
                self._settling.discard(job.id)
                if is_awaited:
                    self._report_jobs()
            case ListJobs():
                self._report_jobs(message.expected)
            case Forget():
                self._forget(message.ids)
            case ListWorkspaces() if not message.worker.is_worker_agent:
                self._answer(letter, message.id, partial(list_workspaces, message))
            case RestoreWorkspace() if not message.location.worker.is_worker_agent:
                self._answer(letter, message.id, partial(restore_workspace, message))
            case Tree():
                self._stopping = message.intent == "stop"
            case Tick():
                self._kill_silent_jobs()
                self._settling = {key for key in self._settling if self._live[key].silent_ticks < SETTLE_TICKS}
                if self._remote:
                    self._remote.tick()
                    self._give_up_on_unreachable_jobs(self._remote)
            case _ if self._remote:
                self._remote.receive(letter)

    def _follow(self, job: Job, spec: JobSpec | None = None) -> None:
        self._live[job.folder.name] = Watch(job)
        self.in_background(lambda: JobGone(self._run_to_end(job, spec)))

    def _run_to_end(self, job: Job, spec: JobSpec | None) -> EndedJob:
        if spec:
            try:
                self._launcher.launch(self.link, job, spec)
            except LaunchError as error:
                return EndedJob(spec.id, now_ms(), None, f"could not be started: {error}")
        job.wait()
        remote_processes.wait_until_ended(job.folder)
        return EndedJob(job.folder.name, job.last_beat(), load_report(job), job.cause_of_death())

    def _forget(self, keys: tuple[str, ...]) -> None:
        before = len(self._ended)
        for key in keys:
            if self._ended.pop(key, None):
                shutil.rmtree(self._folder / key, ignore_errors=True)
            elif self._remote:
                self._remote.forget(key)
        if 0 < len(self._ended) < before:
            self._report_jobs()

    def _answer(self, letter: Letter, request_id: str, find_answer: Callable[[], Message]) -> None:
        self._answers.answer(request_id, find_answer, partial(self.link.reply, letter))

    def _report_jobs(self, expected: tuple[str, ...] = ()) -> None:
        if self._settling:
            return
        live = (*self._live, *(self._remote.live() if self._remote else ()))
        ended = [*self._ended.values(), *(self._remote.ended() if self._remote else ())]
        known = {*live, *(job.id for job in ended)}
        ended += [EndedJob(key, 0, None, "left no trace in the state folder") for key in expected if key not in known]
        self.link.send(COORDINATOR, LiveJobs(live, tuple(ended), given_up=self._ticks_held_up >= LAST_TICKS))

    def _give_up_on_unreachable_jobs(self, remote: RemoteJobs) -> None:
        """A stop does not wait for jobs on unreachable workers. They stay on record, since they may still run."""
        if not self._stopping:
            return
        lost = remote.out_of_reach()
        has_other_jobs = lost != remote.live() or self._live or self._ended or remote.ended()
        is_held_up = lost and not has_other_jobs
        self._ticks_held_up = self._ticks_held_up + 1 if is_held_up else 0
        if self._ticks_held_up == LAST_TICKS:
            say(
                f"Not waiting for {', '.join(lost)}: a worker that is out of reach stops its runs itself, "
                "after agent.orphan_grace_ms. The next start records them."
            )
            self._report_jobs()  # The Coordinator ends the stop, once the pool has destroyed the other workers.

    def _kill_silent_jobs(self) -> None:
        for watch in self._live.values():
            if watch.tick():
                self.in_background(watch.job.kill)
