"""What a keeper runs."""

import signal
from pathlib import Path

from actors.jobs import Job
from actors.link import Link
from actors.reaping import adopt_and_collect_orphans
from actors.service import crash_with_any_thread
from actors.signals import SignalFlag
from actors.wire import Message
from lorenz.model.jobs import NotifySpec, RemovalSpec, RunSpec, WrapUpSpec
from lorenz.model.messages import SERVICES
from lorenz.model.routing import agent_for
from lorenz.session.actor import Session
from lorenz.session.chore import do_chore


def run_job(bus: Path, mcp_url: str, trace_dir: str, name: str, job: Job, spec: Message) -> None:
    if isinstance(spec, WrapUpSpec | RemovalSpec | NotifySpec):
        adopt_and_collect_orphans()
        do_chore(job, spec, trace_dir)
    elif isinstance(spec, RunSpec):
        terminated = SignalFlag(signal.SIGTERM)
        if agent_for(spec.issue, spec.workflow).executor == "acp":  # A plug-in may start children from any thread.
            adopt_and_collect_orphans()  # Then it takes no search to know that the agent left nothing behind.
        link = Link(name, bus, SERVICES)
        crash_with_any_thread(link)
        Session.serve(link, job, spec, mcp_url, trace_dir, terminated)
