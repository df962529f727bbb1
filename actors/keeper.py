"""The parent of a job. It does nothing but wait, so that it is still there to end what the job leaves."""

import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from actors import locks, reaping
from actors.channel import from_lines
from actors.jobs import Job
from actors.starting import describe_exit, start
from actors.wire import Message

JobMain = Callable[[str, Job, list[Message]], None]  # Given the job's name, the job, and its assignment.

LEFTOVER_GRACE_SECONDS = 2


def keep(title: str, name: str, job: Job, lock: int, assignment: int, load: Callable[[], JobMain]) -> None:
    """The keeper's main function: start the job's process, wait for it, and end whatever it leaves running."""
    os.setsid()
    locks.sign(lock)
    _leave_terminal(job)
    reaping.adopt_orphans()
    reaping.note_sessions_in(job.sessions)
    reaping.note_session(os.getpid())
    os.environ[job.marker] = "1"
    lifeline, _held_until_death = os.pipe()
    child = start(title, (lock, assignment, lifeline), partial(_work, name, job, lock, assignment, lifeline, load))
    os.close(assignment)

    def pass_on(*_: object) -> None:
        with suppress(ProcessLookupError):  # It has just been collected.
            os.kill(child, signal.SIGTERM)

    signal.signal(signal.SIGTERM, pass_on)
    while (ended := os.wait())[0] != child:
        pass
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    _end_leftovers(job)
    job.record_exit(describe_exit(ended[1]))


def _work(name: str, job: Job, lock: int, assignment: int, lifeline: int, load: Callable[[], JobMain]) -> None:
    """The job's own process. `lifeline` is a pipe that closes when the keeper dies."""
    locks.sign(lock)
    reaping.note_sessions_in(job.sessions)
    main = load()  # First, since this imports the message types of the assignment.
    with open(assignment, "rb") as stream:
        messages = from_lines(stream.read())
    if messages is None:
        print("It got no whole assignment. The process that asked for it may have died.", file=sys.stderr, flush=True)
        return
    keeper_died = threading.Event()

    def stop_with_keeper() -> None:
        os.read(lifeline, 1)
        keeper_died.set()
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=stop_with_keeper, daemon=True).start()
    try:
        main(name, job, messages)
    finally:
        # A process that adopts orphans ends them itself, since the keeper may be dying just now.
        if keeper_died.is_set() or reaping.is_adopter():
            _end_leftovers(job)


def _end_leftovers(job: Job) -> None:
    reaping.end_descendants(job.marker or reaping.new_marker(), LEFTOVER_GRACE_SECONDS)


def _leave_terminal(job: Job) -> None:
    """Holding the daemon's streams would keep whoever reads them waiting after the daemon has gone."""
    null = os.open(os.devnull, os.O_RDWR)
    for standard in (0, 1, 2):
        os.dup2(null, standard)
    with suppress(OSError):  # A full disk must not stop the job.
        os.dup2(os.open(job.folder / "stderr", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), 2)
