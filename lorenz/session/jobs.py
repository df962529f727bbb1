"""The jobs that have no agent. Each is a process tree of its own, so it leaves nothing behind."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

from actors.jobs import Job
from actors.signals import SignalFlag
from lorenz.git.checkout import find_kept_work, save_all, save_from_home
from lorenz.hosts.hooks import HookError
from lorenz.hosts.host import UnreachableError
from lorenz.hosts.occupancy import occupy
from lorenz.hosts.ownership import find_workspace
from lorenz.hosts.removal import move_aside
from lorenz.hosts.workspace import WorkspaceError, explained
from lorenz.ledger.reports import save_report
from lorenz.model.jobs import (
    CheckSpec,
    JobResult,
    NotifyResult,
    NotifySpec,
    RemovalResult,
    RemovalSpec,
    WrapUpResult,
    WrapUpSpec,
)
from lorenz.model.messages import Report
from lorenz.model.runs import Ending
from lorenz.model.session import JobEnvironment
from lorenz.model.time import now_ms
from lorenz.model.workspaces import KeptWork
from lorenz.session.context import JobContext, open_context
from lorenz.session.merge_check import check_merge
from lorenz.session.workspace import Workspace

Spec = WrapUpSpec | RemovalSpec | NotifySpec | CheckSpec
Outcome = tuple[Ending, JobResult | None]


def do_job(job: Job, environment: JobEnvironment, spec: Spec) -> None:
    context = open_context(job, environment, spec)
    # A check handles SIGTERM: after a kill `after_run` would not run, and an SSH host would have to be waited out.
    terminated = SignalFlag(signal.SIGTERM) if isinstance(spec, CheckSpec) else SignalFlag()
    cancel = threading.Event()
    with ThreadPoolExecutor(1) as thread:
        work = thread.submit(_work, context, spec, cancel)
        while not wait([work], timeout=1).done:
            job.beat()
            if terminated.is_raised:
                cancel.set()
    ending, result = work.result()
    events = dict(enumerate(context.transcript.take_events(), 1))
    save_report(job, Report(run=spec.id, seq=1, events=events, ending=ending, result=result))


def _work(context: JobContext, spec: Spec, cancel: threading.Event) -> Outcome:
    with closing(context.host):
        try:
            if isinstance(spec, NotifySpec):
                return _succeeded(), _notify(context, spec)
            if isinstance(spec, RemovalSpec):
                return _succeeded(), _remove(context, spec)
            if isinstance(spec, CheckSpec):
                return _succeeded(), check_merge(context, spec, cancel)
            return _wrap_up(context, spec)
        except (HookError, WorkspaceError, UnreachableError) as error:
            is_cut_off = bool(context.host.outage) or _was_unreachable(error)
            return _failed(context, str(error), is_cut_off), None


def _notify(context: JobContext, spec: NotifySpec) -> NotifyResult:
    try:
        context.hook_runner(spec.issue, context.host).run("notify", spec.folder, stdin=f"{spec.event}\n")
    except HookError as error:
        return NotifyResult(str(error))
    return NotifyResult()


def _wrap_up(context: JobContext, spec: WrapUpSpec) -> Outcome:
    host = context.host
    locations = (each for each in (spec.earlier, spec.location) if each)
    paths = next(filter(None, (find_workspace(host, spec.owner, each, spec.former_use) for each in locations)), None)
    with explained(f"find {spec.location.workspace}"):
        paths = paths if paths and host.kind(paths.workspace) == "folder" else None
    if paths is None:
        checkout, redact = spec.checkout, context.redactor.text
        work = find_kept_work(host, checkout, context.home(checkout), redact) if checkout else None
        return _succeeded(), WrapUpResult(work=work)
    workspace = Workspace(context, spec.issue, paths, spec.slot, spec.checkout)
    workspace.open()
    workspace.submitted = spec.submitted
    with closing(workspace):
        result, fault = workspace.wrap_up(spec.after_run)
    if result.owes_after_run or result.owes_work:
        return _failed(context, fault or f"hook after_run was cut off: {host.outage}", may_pass=True), result
    return _succeeded(), result


def _remove(context: JobContext, spec: RemovalSpec) -> RemovalResult:
    host, transcript = context.host, context.transcript
    paths = find_workspace(host, spec.owner, spec.location, spec.former_use)
    checkout, redact = spec.checkout, context.redactor.text
    if paths is None or paths.folder is None:
        kept = save_from_home(host, checkout, context.home(checkout), redact) if checkout else []
        return RemovalResult(_recorded(context, kept))
    if not host.name:
        occupy(paths.root, paths.folder)
    whole = Workspace(context, spec.issue, paths._replace(workspace=paths.folder), 0, spec.checkout)
    with closing(whole):
        whole.open()
        try:
            whole.run_hook("before_remove")
        except HookError as error:  # It has been reported, and its own failure does not stop the removal.
            if error.cut_off:
                raise
        try:
            where, confine = (host, paths.root, paths.folder), whole.sandbox.for_git
            kept = save_all(*where, checkout, context.home(checkout), redact, confine) if checkout else []
        except WorkspaceError as error:
            transcript.record("work_not_kept", str(error))
            raise WorkspaceError(f"the workspace stays: {error}") from error
    work = _recorded(context, kept)
    move_aside(host, paths, spec.owner)
    transcript.record("workspace_removed", f"`lorenz restore {spec.issue.identifier}` brings it back")
    return RemovalResult(work)


def _recorded(context: JobContext, kept: list[KeptWork]) -> tuple[KeptWork, ...]:
    for work in kept:
        context.save_summary(work)
        context.transcript.record("work_kept", work.note)
    return tuple(kept)


def _was_unreachable(error: BaseException | None) -> bool:
    """The daemon may be what was out of reach, for a job on a worker agent."""
    return error is not None and (isinstance(error, UnreachableError) or _was_unreachable(error.__context__))


def _succeeded() -> Ending:
    return Ending("success", now_ms())


def _failed(context: JobContext, error: str, may_pass: bool) -> Ending:
    """An ending that is `interrupted` has the job tried again."""
    return Ending("failed", now_ms(), context.redactor.text(error), interrupted=may_pass)
