"""What a keeper runs. With the `exec` start method each job imports this module, so keep its imports few."""

import signal
from pathlib import Path

from actors.jobs import Job
from actors.link import Link, crash_with_any_thread
from actors.reaping import adopt_and_collect_orphans
from actors.signals import SignalFlag
from actors.wire import Message
from lorenz.model.messages import SERVICES
from lorenz.model.session import JobEnvironment, SessionSpec
from lorenz.session import extras
from lorenz.session.actor import Session
from lorenz.session.jobs import Spec, do_job


def run_job(name: str, job: Job, assignment: list[Message]) -> None:
    environment, spec = assignment
    assert isinstance(environment, JobEnvironment)
    if isinstance(spec, Spec):
        adopt_and_collect_orphans()
        do_job(job, environment, spec)
        return
    assert isinstance(spec, SessionSpec)
    extras.for_session(spec).load()
    terminated = SignalFlag(signal.SIGTERM)
    if spec.agent.executor == "acp":  # A plug-in may start children from any thread.
        adopt_and_collect_orphans()  # Then it takes no search to know that the agent left nothing behind.
    link = Link(name, Path(environment.bus), SERVICES)
    crash_with_any_thread(link)
    Session(link, job, environment, spec, terminated).serve()
