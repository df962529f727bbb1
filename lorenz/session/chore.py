"""A hook for a workspace that has no run, and the workspace's removal. It is a job, so it leaves nothing behind."""

from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial

from actors.jobs import Job
from lorenz.hosts.hooks import HookError, HookRunner
from lorenz.hosts.host import Host
from lorenz.hosts.local import LocalHost
from lorenz.hosts.occupancy import occupy
from lorenz.hosts.open import open_host
from lorenz.hosts.repo import Checkouts, write_note
from lorenz.hosts.workspace import WorkspaceError, expand_paths, remove_workspace
from lorenz.ledger.reports import save_report
from lorenz.model.jobs import NotifySpec, RemovalSpec, WrapUpSpec
from lorenz.model.messages import Report
from lorenz.model.runs import Ending
from lorenz.model.time import now_ms
from lorenz.model.traces import changes_path
from lorenz.session.transcript import Transcript
from lorenz.workflow.redaction import Redactor


def do_chore(job: Job, spec: WrapUpSpec | RemovalSpec | NotifySpec, trace_dir: str) -> None:
    transcript = Transcript(trace_dir, spec.issue, spec.id, 0, Redactor(spec.secrets), lambda _: None)
    with ThreadPoolExecutor(1) as thread:
        host = LocalHost() if isinstance(spec, NotifySpec) else open_host(spec.worker, spec.workers, job=job.folder)
        work = thread.submit(_work, host, spec, transcript, trace_dir)
        while not wait([work], timeout=1).done:
            job.beat()
    events = dict(enumerate(transcript.take_events(), 1))
    save_report(job, Report(run=spec.id, seq=1, events=events, ending=work.result()))


def _work(host: Host, spec: WrapUpSpec | RemovalSpec | NotifySpec, transcript: Transcript, trace_dir: str) -> Ending:
    redact = Redactor(spec.secrets).text
    hooks = HookRunner(host, spec.hooks, spec.issue, partial(transcript.record, "hook_execution"), redact)

    def before_remove(cwd: str) -> None:
        with suppress(HookError):  # It has been reported.
            hooks.run("before_remove", cwd)
        try:
            for slot, whereabouts in Checkouts(host, root, redact).keep(workspace):
                write_note(changes_path(trace_dir, spec.issue.id, slot), whereabouts)
                transcript.record("work_kept", whereabouts)
        except WorkspaceError as error:
            transcript.record("work_not_kept", str(error))
            raise WorkspaceError(f"the workspace stays: {error}") from None

    try:
        if isinstance(spec, NotifySpec):
            hooks.run("notify", spec.folder, stdin=f"{spec.event}\n")
        elif isinstance(spec, RemovalSpec):
            root, workspace = expand_paths(host, spec.location.root, spec.location.folder or "")
            if not host.name:
                occupy(root, workspace)
            remove_workspace(host, root, workspace, before_remove)
        else:
            with suppress(HookError):  # It has been reported.
                hooks.run("after_run", expand_paths(host, spec.location.workspace)[0])
    except (HookError, WorkspaceError) as error:
        return Ending("failed", now_ms(), str(error))
    finally:
        host.close()
    return Ending("success", now_ms())
