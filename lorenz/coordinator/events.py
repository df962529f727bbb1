"""What happens inside the Coordinator's own process. All its other events are messages from other actors."""

from actors.wire import Message
from lorenz.model.settings import Workflow
from lorenz.model.task import Task


class WorkflowSaved(Message, frozen=True):
    """The workflow file has changed. Nothing starts until it has been loaded or rejected."""


class WorkflowLoaded(Message, frozen=True):
    """The changed workflow file is valid."""

    workflow: Workflow
    notices: tuple[str, ...] = ()


class WorkflowRejected(Message, frozen=True):
    """The changed workflow file is not valid, so the one before stays in force."""

    error: str


class ProjectReplaced(Message, frozen=True):
    """The project's folder was moved, and another project's workflow is now at its path."""


class WorkflowsRestored(Message, frozen=True):
    """The ledger's workflows, loaded again: the last good one, and those that live runs keep."""

    workflows: tuple[Workflow, ...]
    errors: tuple[str, ...] = ()


class TasksRecalled(Message, frozen=True):
    """Finished tasks, from the ledger, that the next event may concern."""

    tasks: tuple[Task, ...]


class StorageChanged(Message, frozen=True):
    """The ledger can no longer be written, or can be again."""

    error: str | None
