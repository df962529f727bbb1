"""Starting a job on the Dispatcher's own machine."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from queue import Empty, SimpleQueue

from actors.jobs import Job
from actors.link import Link
from actors.watch import TICK_SECONDS
from actors.wire import Message
from lorenz.dispatcher.former_use import with_former_use
from lorenz.dispatcher.session_spec import session_spec
from lorenz.ledger.traces.folders import ProjectTraces
from lorenz.model.jobs import JobSpec, NotifySpec, RunSpec
from lorenz.model.messages import session_name
from lorenz.model.session import JobEnvironment
from lorenz.model.traces import usual_trace_folder
from lorenz.workflow.user_files import in_files, in_home

JobInput = tuple[JobEnvironment, Message]

PREPARATION_TICKS = 15


class LaunchError(Exception):
    """The job was not started. The message is for the user."""


@dataclass(frozen=True)
class Launcher:
    """Starts jobs, with the paths and the address that the supervisor gave it. It is safe from any thread."""

    bus: Path
    mcp_url: str
    traces: ProjectTraces | Path  # On a worker agent, the folder of the spools, where a trace waits for the Uplink.

    def launch(self, link: Link, job: Job, spec: JobSpec) -> None:
        """Blocks until the job has read its spec, or has died. Raises LaunchError."""
        name = session_name(spec.id) if isinstance(spec, RunSpec) else f"job:{spec.id}"
        try:
            job.start(link, name, *_in_time(lambda: self._input(spec)))
        except OSError as error:
            raise LaunchError(str(error)) from error

    def _input(self, spec: JobSpec) -> JobInput:
        traces = self.traces
        if isinstance(traces, Path):
            trace_folder = usual_trace_folder(traces / spec.id / "traces", spec.owner.issue_id)
        else:
            trace_folder = traces.claim(spec.owner)
            spec = spec if isinstance(spec, NotifySpec) else with_former_use(spec, traces.ledger)
        environment = JobEnvironment(
            bus=str(self.bus),
            mcp_url=self.mcp_url,
            trace_folder=str(trace_folder.path),
            secrets=_secrets(spec),
        )
        return environment, session_spec(spec) if isinstance(spec, RunSpec) else spec


def _in_time(prepare: Callable[[], JobInput]) -> JobInput:
    """It reads the user's files and templates. Whatever is wrong with those must fail one job, and hold up no other."""
    outcomes: SimpleQueue[JobInput | Exception] = SimpleQueue()

    def run() -> None:
        try:
            outcomes.put(prepare())
        except Exception as error:
            outcomes.put(error)

    threading.Thread(target=run, daemon=True).start()
    for _ in range(PREPARATION_TICKS):  # Counted, not timed, so that a suspended daemon fails no job.
        with suppress(Empty):
            outcome = outcomes.get(timeout=TICK_SECONDS)
            if isinstance(outcome, Exception):
                raise LaunchError(f"{type(outcome).__name__}: {outcome}") from outcome
            return outcome
    raise LaunchError(
        f"its preparation took over {PREPARATION_TICKS * TICK_SECONDS} s. Check that the home folder, "
        "server.trace_dir, agent.skills and workspace.copy can be read, and that none is on a mount that hangs"
    )


def _secrets(spec: JobSpec) -> tuple[str, ...]:
    if isinstance(spec, RunSpec):
        return (*spec.workflow.secrets, *in_files(spec.workflow.workspace))
    return (*spec.secrets, *in_home(os.environ))
