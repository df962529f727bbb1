"""`lorenz restore`, with a daemon or without: where to look, and what to say."""

import secrets

from lorenz.model.json_values import Json
from lorenz.model.messages import RestoreWorkspace, WorkspaceRestored
from lorenz.model.settings import WorkerSettings
from lorenz.model.task import Task
from lorenz.model.task_status import kept_branches
from lorenz.model.workspaces import Owner


class NotRestored(Exception):
    pass


def never_ran(name: str) -> str:
    return f"{name} has no task on record, so there is no workspace to restore. `lorenz list` shows the tasks."


def restore_requests(task: Task, project: str, workers: WorkerSettings) -> list[RestoreWorkspace]:
    owner = Owner(project, task.issue.id, task.generation)
    return [RestoreWorkspace(secrets.token_hex(8), owner, task.issue.identifier, at, workers) for at in task.folders()]


def restored_view(task: Task, answers: list[tuple[RestoreWorkspace, WorkspaceRestored]]) -> Json:
    """An issue that ran on several hosts has a workspace on each. Raises NotRestored."""
    found = [{"path": it.path, "host": request.location.worker.host} for request, it in answers if it.path]
    errors = [answer.error for _, answer in answers if answer.error]
    if found:
        return {**found[0], "workspaces": found, "errors": errors}
    name = task.issue.identifier
    if task.is_open:
        cause = f"{name} is not finished, so its workspace has not been removed."
    else:
        cause = f"{name} has no removed workspace: it is still being removed, or it or its worker has been deleted."
    branches = kept_branches(task)
    raise NotRestored(" ".join([*(errors or [cause]), *([f"Its work is on {branches}."] if branches else [])]))
