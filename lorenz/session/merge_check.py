"""The merge queue's check. Its checkout starts empty each time, so only the commit's own files can make it pass."""

import threading
from contextlib import closing, suppress

from lorenz.hosts.hooks import HookError
from lorenz.hosts.workspace import WorkspaceError
from lorenz.model.jobs import CheckResult, CheckSpec
from lorenz.session.context import JobContext
from lorenz.session.workspace import Workspace, claim_throw_away


def check_merge(context: JobContext, spec: CheckSpec, cancel: threading.Event) -> CheckResult:
    """A hook's failure is the result. Raises WorkspaceError, or HookError if a hook was cut off or cancelled."""
    paths = claim_throw_away(context.host, spec.owner, spec.location)
    with closing(Workspace(context, spec.issue, paths, spec.slot, spec.checkout)) as workspace:
        hook = "after_create"
        try:
            workspace.prepare(cancel)
            workspace.run_hook(hook := "before_run", cancel)
            hook = "verify"
            workspace.verify(cancel, spec.withheld)
        except HookError as error:
            if error.cut_off or cancel.is_set():
                raise
            return CheckResult(f"hooks.{hook}: {error}")
        finally:
            if hook != "after_create":
                with suppress(HookError, WorkspaceError):  # It ends what `before_run` began, and has been reported.
                    workspace.run_hook("after_run")
    return CheckResult()
