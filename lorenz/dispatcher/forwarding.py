"""Requests that the daemon's services make of a worker agent, and the way back for the answers."""

from collections.abc import Callable

from msgspec.structs import replace

from actors.link import Link
from actors.wire import Letter, Message
from lorenz.dispatcher.output_store import OutputStore
from lorenz.model.messages import ListWorkspaces, RestoreWorkspace, WorkspaceRestored, Workspaces
from lorenz.model.settings import WorkerSettings
from lorenz.model.worker_agents import ChangesRead, ReadChanges

MAX_OPEN_REQUESTS = 100

Request = ListWorkspaces | RestoreWorkspace | ReadChanges
Answer = Workspaces | WorkspaceRestored | ChangesRead


class Forwarder:
    """Passes a request to its worker, and accepts an answer only from that worker."""

    def __init__(self, link: Link, output: OutputStore, send: Callable[[str, Message, str], None]) -> None:
        self._link, self._output, self._send = link, output, send
        self._open: dict[tuple[str, str], Letter] = {}  # By worker and ref.

    def ask(self, letter: Letter, request: Request, is_online: Callable[[str], object]) -> None:
        if isinstance(request, ReadChanges):
            worker, ref = request.host, letter.ref
        else:
            worker = (request.worker if isinstance(request, ListWorkspaces) else request.location.worker).host
            ref, request = request.id, replace(request, workers=WorkerSettings())  # They may hold credentials.
        if not is_online(worker):
            self._link.reply(letter, _failed(request, f"worker {worker} is offline"))
            return
        self._open[worker, ref] = letter
        if len(self._open) > MAX_OPEN_REQUESTS:
            del self._open[next(iter(self._open))]
        self._send(worker, request, ref)

    def answer(self, worker: str, ref: str, answer: Answer) -> None:
        asked = self._open.get((worker, ref))
        match asked and asked.message, answer:
            case ReadChanges(), ChangesRead(patch=patch, error=error):
                answer = ChangesRead(patch and self._output.masked_patch(patch), error and self._output.masked(error))
            case (ListWorkspaces(), Workspaces()) | (RestoreWorkspace(), WorkspaceRestored()):
                answer = replace(answer, id=ref)
            case _:
                return
        self._link.reply(self._open.pop((worker, ref)), answer)


def _failed(request: Request, error: str) -> Answer:
    match request:
        case ListWorkspaces():
            return Workspaces(request.id, error=error)
        case RestoreWorkspace():
            return WorkspaceRestored(request.id, error=error)
        case ReadChanges():
            return ChangesRead(error=error)
