"""The slot's workspace, entered as a run enters it."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from lorenz.git.home import DirectLink
from lorenz.hosts.changes import read_changes
from lorenz.hosts.host import Host
from lorenz.hosts.occupancy import occupy
from lorenz.hosts.open import open_host
from lorenz.hosts.ownership import WorkspacePaths, find_workspace
from lorenz.hosts.workspace import WorkspaceError, is_prepared
from lorenz.model.issue import Issue
from lorenz.model.patch import CUT
from lorenz.model.settings import Workflow
from lorenz.model.state_paths import StatePaths
from lorenz.model.traces import usual_trace_folder
from lorenz.model.workspaces import CheckoutSpec, FormerUse
from lorenz.sandbox.protection import protection_on
from lorenz.session.context import JobContext
from lorenz.session.transcript import Transcript
from lorenz.session.workspace import Workspace
from lorenz.web.views.attaching import Attachment
from lorenz.workflow.redaction import Redactor


class AttachedWorkspace:
    """The workspace that a person works in. It remembers the files as they were at the start."""

    def __init__(self, host: Host, paths: WorkspacePaths, workspace: Workspace) -> None:
        self.sandbox, self.path = workspace.sandbox, paths.workspace
        self._host, self._root, self._workspace = host, paths.root, workspace
        self._before = self._patch()

    def differs_from(self, submitted: tuple[str, ...]) -> bool:
        """Whether the work is no longer what was submitted. True after any error, so that no edit is overlooked."""
        # What a check or a hook left lying there is no change of the person's.
        if self._before is not None and self._before == self._patch():
            return False
        with suppress(WorkspaceError, OSError):
            self._workspace.open()
            return not self._workspace.checkout or all(map(self._workspace.differs_from, submitted))
        return True

    def _patch(self) -> str | None:
        with suppress(OSError, ValueError):
            return None if (patch := read_changes(self._host, self._root, self.path)).endswith(CUT) else patch
        return None


@contextmanager
def open_workspace(attachment: Attachment, workflow: Workflow, redactor: Redactor) -> Iterator[AttachedWorkspace]:
    """Raises WorkspaceError and OSError."""
    worker, state = attachment.locations[-1].worker, StatePaths(Path(workflow.path).resolve())
    with ExitStack() as stack:
        host = stack.enter_context(closing(open_host(worker, workflow.worker)))
        paths = _find(host, attachment)
        if not host.name and (lock := occupy(paths.root, paths.workspace)) is not None:
            stack.callback(os.close, lock)  # The next run may start before this process has ended.
        issue = Issue(
            id=attachment.owner.issue_id,
            identifier=attachment.identifier,
            title="",
            state=attachment.state,
            state_type="started",
        )
        transcript = Transcript(None, issue, "attach", attachment.slot, redactor, lambda _important: None)
        protection, traces = protection_on(worker, workflow.sandbox), usual_trace_folder(state.state, issue.id)
        context = JobContext(
            host, workflow.hooks, workflow.sandbox, protection, transcript, redactor, traces, DirectLink
        )
        workspace = Workspace(context, issue, paths, attachment.slot, _checkout(attachment, workflow, state))
        stack.enter_context(closing(workspace))
        yield AttachedWorkspace(host, paths, workspace)


def _find(host: Host, attachment: Attachment) -> WorkspacePaths:
    for location in attachment.locations:
        paths = find_workspace(host, attachment.owner, location, FormerUse(ours=(attachment.workspace,)))
        if not paths or host.kind(paths.workspace) != "folder":
            continue
        if paths.folder is None or is_prepared(host, paths.root, paths.workspace):
            return paths
    raise WorkspaceError(
        f"{attachment.workspace} is gone, or was never set up. The next run of {attachment.identifier} makes it"
    )


def _checkout(attachment: Attachment, workflow: Workflow, state: StatePaths) -> CheckoutSpec | None:
    if not (repo := workflow.workspace.repo):
        return None
    return CheckoutSpec(
        owner=attachment.owner,
        identifier=attachment.identifier,
        slot=attachment.slot,
        ensemble_size=attachment.ensemble_size,
        source=repo,
        base=workflow.workspace.base,
        copy=workflow.workspace.copy,
        # Not `workflow.forge`, which is missing where the person's shell lacks the daemon's token.
        follows_forge=bool(workflow.delivery and workflow.delivery.via == "pull_request"),
        state_folder=str(state.state),
        ledger=str(state.ledger(workflow.ledger_path)),
    )
