"""A hook for a workspace that has no run, and the workspace's removal. It is a job, so it leaves nothing behind."""

from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial

from actors.jobs import Job
from lorenz.hosts.hooks import HookError, HookRunner
from lorenz.hosts.local import LocalHost
from lorenz.hosts.workspace import WorkspaceError, remove_workspace
from lorenz.ledger.reports import save_report
from lorenz.model.messages import ChoreSpec, Report
from lorenz.model.runs import Ending
from lorenz.model.time import now_ms
from lorenz.session.transcript import Transcript
from lorenz.workflow.redaction import Redactor


def do_chore(job: Job, spec: ChoreSpec, trace_dir: str) -> None:
    transcript = Transcript(trace_dir, spec.issue, spec.id, 0, Redactor(spec.secrets), lambda _: None)
    with ThreadPoolExecutor(1) as thread:
        work = thread.submit(_work, spec, transcript)
        while not wait([work], timeout=1).done:
            job.beat()
    events = dict(enumerate(transcript.take_events(), 1))
    save_report(job, Report(run=spec.id, seq=1, events=events, ending=work.result()))


def _work(spec: ChoreSpec, transcript: Transcript) -> Ending:
    host = LocalHost()
    hooks = HookRunner(
        host, spec.hooks, spec.issue, partial(transcript.record, "hook_execution"), Redactor(spec.secrets).text
    )
    try:
        if spec.hook == "before_remove":
            remove_workspace(host, spec.root, spec.workspace, lambda cwd: hooks.run(spec.hook, cwd))
        else:
            with suppress(HookError):  # It has been reported.
                hooks.run(spec.hook, spec.workspace)
    except WorkspaceError as error:
        return Ending("failed", now_ms(), str(error))
    return Ending("success", now_ms())
