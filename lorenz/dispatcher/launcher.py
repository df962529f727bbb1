"""Starting a job on the Dispatcher's own machine."""

import os
from dataclasses import dataclass
from pathlib import Path

from actors.jobs import Job
from actors.link import Link
from lorenz.dispatcher.former_use import with_former_use
from lorenz.dispatcher.session_spec import session_spec
from lorenz.ledger.traces.folders import ProjectTraces
from lorenz.model.jobs import JobSpec, NotifySpec, RunSpec
from lorenz.model.messages import session_name
from lorenz.model.session import JobEnvironment
from lorenz.model.traces import usual_trace_folder
from lorenz.workflow.user_files import in_files, in_home


@dataclass(frozen=True)
class Launcher:
    """Starts jobs, with the paths and the address that the supervisor gave it. It is safe from any thread."""

    bus: Path
    mcp_url: str
    traces: ProjectTraces | Path  # On a worker agent, the folder of the spools, where a trace waits for the Uplink.

    def launch(self, link: Link, job: Job, spec: JobSpec) -> None:
        """Blocks until the job has read its spec, or has died. Raises OSError."""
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
        if isinstance(spec, RunSpec):
            job.start(link, session_name(spec.id), environment, session_spec(spec))
        else:
            job.start(link, f"job:{spec.id}", environment, spec)


def _secrets(spec: JobSpec) -> tuple[str, ...]:
    if isinstance(spec, RunSpec):
        return (*spec.workflow.secrets, *in_files(spec.workflow.workspace))
    return (*spec.secrets, *in_home(os.environ))
