"""Questions that the daemon's services put to a worker agent, and the way back for the answers."""

from collections.abc import Callable

from msgspec.structs import replace

from actors.link import Link
from actors.wire import Letter, Message
from lorenz.dispatcher.intake import Intake
from lorenz.model.messages import ListWorkspaces, RestoreWorkspace, WorkspaceRestored, Workspaces
from lorenz.model.settings import WorkerSettings
from lorenz.model.worker_agents import ChangesRead, ReadChanges

MAX_QUESTIONS = 100

Question = ListWorkspaces | RestoreWorkspace | ReadChanges
Answer = Workspaces | WorkspaceRestored | ChangesRead


class Questions:
    def __init__(self, link: Link, intake: Intake, send: Callable[[str, Message, str], None]) -> None:
        self._link, self._intake, self._send = link, intake, send
        self._open: dict[tuple[str, str], Letter] = {}  # By worker and ref.

    def ask(self, letter: Letter, question: Question, is_online: Callable[[str], object]) -> None:
        if isinstance(question, ReadChanges):
            worker, ref = question.host, letter.ref
        else:
            worker = (question.worker if isinstance(question, ListWorkspaces) else question.location.worker).host
            ref, question = question.id, replace(question, workers=WorkerSettings())  # They may hold credentials.
        if not is_online(worker):
            self._link.reply(letter, _failed(question, f"worker {worker} is offline"))
            return
        self._open[worker, ref] = letter
        if len(self._open) > MAX_QUESTIONS:
            del self._open[next(iter(self._open))]
        self._send(worker, question, ref)

    def answer(self, worker: str, ref: str, answer: Answer) -> None:
        asked = self._open.get((worker, ref))
        match asked and asked.message, answer:
            case ReadChanges(), ChangesRead(patch=patch, error=error):
                answer = ChangesRead(patch and self._intake.masked_patch(patch), error and self._intake.masked(error))
            case (ListWorkspaces(), Workspaces()) | (RestoreWorkspace(), WorkspaceRestored()):
                answer = replace(answer, id=ref)
            case _:
                return
        self._link.reply(self._open.pop((worker, ref)), answer)


def _failed(question: Question, error: str) -> Answer:
    match question:
        case ListWorkspaces():
            return Workspaces(question.id, error=error)
        case RestoreWorkspace():
            return WorkspaceRestored(question.id, error=error)
        case ReadChanges():
            return ChangesRead(error=error)
