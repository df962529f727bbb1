"""The list of tasks, and bringing back a finished one's workspace."""

from pathlib import Path

from lorenz.ledger.schema import reading
from lorenz.ledger.tasks import task_by_name
from lorenz.model.messages import DISPATCHER, WorkspaceRestored
from lorenz.model.snapshot import Snapshot
from lorenz.model.task import Task
from lorenz.model.time import now_ms
from lorenz.web.api.route import Action, Body, OpenRoute
from lorenz.web.handler import Refusal
from lorenz.web.peers import Unanswered
from lorenz.web.views.restoring import NotRestored, never_ran, restore_requests, restored_view
from lorenz.web.views.tasks import tasks_json

RESTORE_SECONDS = 20


class Tasks(OpenRoute):
    async def get(self) -> None:
        self.reply_encoded(await self.from_ledger(self._read, await self.context.snapshot(), self.has_token()))

    def _read(self, ledger: Path, snapshot: Snapshot, has_token: bool) -> bytes:
        with reading(ledger) as db:
            return tasks_json(db, snapshot, snapshot.has_delivery, now_ms(), is_public=not has_token)


class Restore(Action):
    async def act(self, name: str) -> None:
        self.body_as(Body)
        if (task := await self.from_ledger(read_task, name.strip())) is None:
            raise Refusal(404, "issue_not_found", never_ran(name))
        answers = []
        for request in restore_requests(task, self.boot.paths.key, self.boot.workflow.worker):
            try:
                answer = await self.peers.ask(DISPATCHER, request, WorkspaceRestored, RESTORE_SECONDS)
            except Unanswered:
                where = request.location.worker.host or "Lorenz's dispatcher"
                answer = WorkspaceRestored(request.id, error=f"{where} did not answer in time. Try again.")
            answers.append((request, answer))
        try:
            self.reply(restored_view(task, answers))
        except NotRestored as refusal:
            raise Refusal(409, "not_restored", self.redact(str(refusal))) from None


def read_task(ledger: Path, name: str) -> Task | None:
    with reading(ledger) as db:
        return task_by_name(db, name)
