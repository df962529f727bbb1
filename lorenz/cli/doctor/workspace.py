"""`doctor --live` on this machine: a fresh workspace, as a run would get it, with its sandbox and its check."""

import os
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from lorenz.cli.doctor.check import Check
from lorenz.git import mirror
from lorenz.git.checkout_record import read_record
from lorenz.git.home import DirectLink
from lorenz.git.names import Reservations
from lorenz.git.source import Source
from lorenz.hosts.hooks import HookError
from lorenz.hosts.local import LocalHost
from lorenz.hosts.ownership import WorkspacePaths
from lorenz.hosts.workspace import WorkspaceError
from lorenz.model.issue import Issue
from lorenz.model.repos import is_url
from lorenz.model.runs import THIS_MACHINE
from lorenz.model.settings import Workflow
from lorenz.model.traces import usual_trace_folder
from lorenz.model.workspaces import CheckoutSpec, Owner
from lorenz.sandbox.protection import protection_on
from lorenz.session.context import JobContext
from lorenz.session.transcript import Transcript
from lorenz.session.workspace import Workspace

SHOWN_OUTPUT = 1500
NOT_FOUND = 127


@contextmanager
def scratch_workspace(
    workflow: Workflow, issue: Issue, transcript: Transcript, follows_forge: bool
) -> Iterator[tuple[Workspace, CheckoutSpec | None]]:
    """Not yet prepared. It has a home repository of its own, so the project's state stays as it is."""
    with tempfile.TemporaryDirectory(prefix="lorenz-doctor-") as folder:
        scratch, settings = Path(os.path.realpath(folder)), workflow.workspace
        checkout = settings.repo and CheckoutSpec(
            owner=Owner("doctor", issue.id),
            identifier=issue.identifier,
            slot=0,
            ensemble_size=1,
            source=settings.repo,
            base=settings.base,
            copy=settings.copy,
            follows_forge=follows_forge,
            state_folder=str(scratch / "state"),
            ledger=str(scratch / "ledger"),
        )
        protection, traces = protection_on(THIS_MACHINE, workflow.sandbox), usual_trace_folder(scratch, issue.id)
        context = JobContext(
            LocalHost(),
            workflow.hooks,
            workflow.sandbox,
            protection,
            transcript,
            transcript.redactor,
            traces,
            DirectLink,
        )
        root, path = str(scratch / "root"), str(scratch / "root" / issue.identifier)
        with closing(Workspace(context, issue, WorkspacePaths(root, path, path), 0, checkout or None)) as workspace:
            os.makedirs(root)
            workspace.confines_set_up = workflow.delivery is not None  # As the merge queue's check does.
            yield workspace, checkout or None
        if not checkout or is_url(checkout.source):
            return
        if record := read_record(LocalHost(), root, path):  # No branch was made under the name that it reserved.
            Reservations(Source(checkout.source).common_folder).release(record.branch)


def prepare(workspace: Workspace, spec: CheckoutSpec | None, remote: Source | None) -> Check:
    try:
        if spec and remote:
            mirror.refresh(spec.state_folder, Source(spec.source), remote, [spec.base])
        workspace.prepare(threading.Event())
        workspace.run_hook("before_run")
    except (HookError, WorkspaceError) as error:
        return Check("error", "live_workspace", f"A fresh workspace could not be set up: {_end_of(error)}")
    return Check("ok", "live_workspace", "A fresh workspace was set up.")


def verify(workspace: Workspace, workflow: Workflow) -> Check:
    began = time.monotonic()
    try:
        workspace.verify(threading.Event(), workflow.credential_env)
    except WorkspaceError as error:
        return Check("error", "live_verify", str(error))
    except HookError as error:
        # Tests may fail before an agent has done its work. But no agent can mend these two.
        cannot_pass = error.status == NOT_FOUND or workspace.sandbox.advice(str(error))
        message = f"hooks.verify fails in a fresh workspace: {_end_of(error)}"
        return Check("error" if cannot_pass else "warning", "live_verify", message)
    return Check("ok", "live_verify", f"hooks.verify passed in a fresh workspace, in {time.monotonic() - began:.1f} s.")


def clean_up(workspace: Workspace) -> Iterator[Check]:
    """Run `before_remove`, since the set-up hooks may have made something outside the folder."""
    try:
        workspace.run_hook("before_remove")
    except (HookError, WorkspaceError) as error:
        message = f"hooks.before_remove failed, so what the other hooks made elsewhere may be left: {_end_of(error)}"
        yield Check("warning", "live_before_remove", message)


def _end_of(error: Exception) -> str:
    return " ".join(str(error)[-SHOWN_OUTPUT:].split())
