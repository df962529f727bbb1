"""Checking the work that an agent hands off."""

import threading
from collections.abc import Collection

from lorenz.hosts.hooks import HookError
from lorenz.hosts.host import UnreachableError
from lorenz.hosts.workspace import WorkspaceError
from lorenz.model.messages import Checked
from lorenz.session.context import JobContext
from lorenz.session.workspace import Workspace

EDITED_DURING_CHECK = "The files changed while they were being checked. Leave them alone until the tool has answered."


def check_handoff(
    context: JobContext, workspace: Workspace, withheld: Collection[str], number: int, cancel: threading.Event
) -> Checked:
    """Commit what the agent left, run `hooks.verify`, and update the kept branch. It blocks, and raises nothing."""
    try:
        commit, tool_calls = workspace.commit_all(), context.transcript.progress.tool_call_count
        with workspace.sending(commit):
            workspace.verify(cancel, withheld)  # It runs the agent's code, and the agent reads what it prints.
        # Changed files count only if the agent called a tool meanwhile, since the check may write files too.
        agent_was_active = context.transcript.progress.tool_call_count != tool_calls
        if agent_was_active and workspace.differs_from(commit):
            return Checked(number, EDITED_DURING_CHECK, "commit")
        is_exact = bool(workspace.checkout and not workspace.checkout.has_other_files and not agent_was_active)
        work = None if cancel.is_set() else workspace.submit(commit)
        return Checked(number, None, commit=commit, work=work, is_exact=is_exact)
    except HookError as error:
        return Checked(number, str(error))
    except (WorkspaceError, UnreachableError) as error:
        refusal = f"{error}{workspace.sandbox.advice(str(error))}"
        return Checked(number, context.redactor.text(refusal), "commit")
    except Exception as error:  # The agent waits for an answer, so there must be one.
        return Checked(number, f"The check could not run: {type(error).__name__}", "commit")
