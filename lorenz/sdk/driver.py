"""A worker driver: where the machines that take runs come from."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lorenz.model.runs import Worker
from lorenz.sdk.errors import WorkerError


class DriverContext(ABC):
    """What Lorenz gives to each call of a driver.

    Attributes:
        options: What the driver's `configure` returned. After a reload, an older worker keeps the options that it had.
        owner: A name for this workflow on this machine. Label each machine with it, and list only those that have it.
        timeout_seconds: How long the whole call may take.
    """

    options: Mapping[str, Any]
    owner: str
    timeout_seconds: float

    def name(self, worker_id: str) -> str:
        """Return a name for the worker that no other daemon uses, and that is a valid DNS label."""
        return f"lorenz-{self.owner}-{worker_id}"

    @abstractmethod
    def log_in(self, worker: Worker) -> None:
        """Try an SSH login, as a run would. Raises WorkerError if it fails."""

    @abstractmethod
    def join_token(self, worker_id: str) -> str:
        """Return a secret with which `lorenz worker` joins as `Worker(worker_id, self.name(worker_id), "agent")`.

        The options must have `listen`, and may have `advertise`. The token ends when the worker is destroyed.
        """


class WorkerDriver(ABC):
    """Provides machines. A subclass must define `workers`, and if it is `disposable` also `provision` and `destroy`.

    The methods may block, and are called from several threads at once. When one fails, raise WorkerError.

    Attributes:
        option_keys: The driver's keys of `workers.<name>`, in snake_case. Lorenz ignores any other, with a warning.
        disposable: Whether the driver makes and destroys machines. Set it to False if they exist already.
    """

    option_keys: Sequence[str] = ()
    disposable: bool = True

    def configure(self, options: dict[str, Any], folder: Path) -> dict[str, Any]:
        """Check the options without using the network, and return them as a dict of JSON values.

        If one is wrong, raise OptionError. `folder` is the workflow's folder. Lorenz stores the result, so keep
        credentials out of it, and read them when a call needs them.
        """
        return options

    @abstractmethod
    def workers(self, context: DriverContext) -> Sequence[Worker]:
        """Return every machine of `context.owner` that exists, even a broken one.

        Lorenz takes one that is left out as gone, so raise WorkerError if the list may be incomplete.
        """

    def provision(self, worker_id: str, labels: Sequence[str], context: DriverContext) -> Worker:
        """Make a machine with this id. It need not be up yet. `labels` are those of the issue that waits for it."""
        raise NotImplementedError

    def probe(self, worker: Worker, context: DriverContext) -> None:
        """Raise WorkerError unless the worker can take a run. A new one is asked again until `acquire_timeout_ms`."""
        if worker.is_ssh_host:
            context.log_in(worker)

    def destroy(self, worker_id: str, context: DriverContext) -> None:
        """Remove a machine. It must also succeed for one that is gone already, or that `provision` left half made."""
        raise WorkerError(f"{worker_id} can't be destroyed, since the driver has no `destroy`. Add one to the plug-in.")
