"""What every job in a workspace has, whether it is a run or not."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from actors.jobs import Job
from lorenz.git.home import DirectLink
from lorenz.git.link import HomeLink
from lorenz.hosts.changes import save_text
from lorenz.hosts.hooks import HookRunner
from lorenz.hosts.host import Host
from lorenz.hosts.open import open_host
from lorenz.model.issue import Issue
from lorenz.model.jobs import NotifySpec, WorkspaceJobSpec
from lorenz.model.runs import THIS_MACHINE
from lorenz.model.session import JobEnvironment, SessionSpec
from lorenz.model.settings import Hooks, Protection, SandboxSettings, WorkerSettings
from lorenz.model.traces import TraceFolder
from lorenz.model.workspaces import CheckoutSpec, KeptWork
from lorenz.sandbox.protection import protection_on
from lorenz.session.transcript import Transcript
from lorenz.workflow.redaction import Redactor


@dataclass(frozen=True)
class JobContext:
    """A job's machine and settings, and where it writes what it has done."""

    host: Host
    hooks: Hooks
    sandbox: SandboxSettings
    protection: Protection
    transcript: Transcript
    redactor: Redactor
    traces: TraceFolder
    home: Callable[[CheckoutSpec], HomeLink]

    def hook_runner(self, issue: Issue, host: Host, advice: Callable[[str], str] = lambda _: "") -> HookRunner:
        report = partial(self.transcript.record, "hook_execution")
        return HookRunner(host, self.hooks, issue, report, self.redactor.text, advice)

    def save_summary(self, work: KeptWork) -> None:
        """Save the sentence that `lorenz diff` prints with the patch."""
        self.save(self.traces.note(work.slot), f"{self.redactor.text(work.note)}\n")

    def start_afresh(self, slot: int) -> None:
        """Keep the slot's last patch as an earlier one, since its next patch will not contain that work."""
        try:
            self.traces.keep_as_earlier(slot)
        except OSError as error:
            self.transcript.warn(f"{self.traces.patch(slot)} could not be kept: {error}")
        self.save(self.traces.fresh_start(slot), "")

    def save(self, path: Path, text: str) -> None:
        try:
            save_text(path, text)
        except OSError as error:
            self.transcript.warn(f"{path} could not be written: {error}")


def open_context(
    job: Job,
    environment: JobEnvironment,
    spec: SessionSpec | WorkspaceJobSpec | NotifySpec,
    on_change: Callable[[bool], None] = lambda _is_important: None,
    interrupted: threading.Event | None = None,
) -> JobContext:
    """The caller closes its host. `on_change` is the transcript's."""
    if isinstance(spec, NotifySpec):
        worker, workers, sandbox = THIS_MACHINE, WorkerSettings(), SandboxSettings(enabled=False)
    else:
        worker, workers, sandbox = spec.worker, spec.workers, spec.sandbox

    def home(checkout: CheckoutSpec) -> HomeLink:
        if not worker.is_worker_agent:
            return DirectLink(checkout)
        from lorenz.session.remote_home import RemoteHome  # Other jobs do without its HTTP client.

        return RemoteHome(environment.mcp_url, job)

    redactor, traces = Redactor(environment.secrets), TraceFolder(Path(environment.trace_folder))
    slot = max(spec.slot, 0) if isinstance(spec, SessionSpec) else 0  # A reviewer has none.
    transcript = Transcript(traces.trace, spec.issue, spec.id, slot, redactor, on_change)
    host = open_host(worker, workers, job=job.folder, stop_waiting=interrupted)
    return JobContext(host, spec.hooks, sandbox, protection_on(worker, sandbox), transcript, redactor, traces, home)
