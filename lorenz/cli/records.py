"""What a workflow's daemon left on this machine. It answers as a `Client` does, for when none is running."""

from pathlib import Path

from lorenz.cli.client import ApiError
from lorenz.cli.recorded_tasks import reading_tasks
from lorenz.cli.workflows import peek
from lorenz.hosts.requests import restore_workspace
from lorenz.ledger.events import find_issue_id, read_events, recent_identifiers
from lorenz.ledger.tasks import task_by_name
from lorenz.ledger.traces.folders import ProjectTraces
from lorenz.model.json_values import Json
from lorenz.model.messages import RestoreWorkspace, WorkspaceRestored
from lorenz.model.state_paths import StatePaths
from lorenz.web.views.changes import changes_view
from lorenz.web.views.restoring import NotRestored, never_ran, restore_requests, restored_view
from lorenz.web.views.runs import RunNotFound, runs_view
from lorenz.web.views.timeline import timeline_view
from lorenz.web.views.why import suggestion
from lorenz.workflow.redaction import Redactor


class Records:
    """Answers a `Client`'s questions from the files on this machine. Each method raises LedgerError."""

    def __init__(self, path: Path) -> None:
        self._workflow = workflow = peek(path)
        paths = StatePaths(path.resolve())
        self._project, self._ledger, self._log_file = paths.key, paths.ledger(workflow.ledger_path), workflow.log_file
        self._path, self._state = path, paths.state
        self._traces = ProjectTraces(workflow.server.trace_dir, self._project, self._ledger)

    def runs(self, query: dict[str, str]) -> Json:
        try:
            return runs_view(self._ledger, (), query, self._log_file)
        except RunNotFound as error:
            raise ApiError("run_not_found", str(error)) from None

    def events(self, issue: str | None, limit: int, after: int | None) -> list[Json]:
        return read_events(self._ledger, limit, issue and self._issue_id(issue), after)

    def timeline(
        self, issue: str, limit: int, before: int | None = None, after: int | None = None, mark: int | None = None
    ) -> Json:
        return timeline_view(self._traces.find(self._issue_id(issue)).trace, limit, before, after, mark=mark)

    def changes(self, issue: str) -> Json:
        issue_id = self._issue_id(issue)
        return changes_view(
            self._ledger, self._state, self._traces.find(issue_id), issue_id, (), Redactor(self._workflow.secrets).code
        )

    def identifiers(self) -> list[str]:
        return recent_identifiers(self._ledger)

    def restore(self, issue: str) -> Json:
        with reading_tasks(self._ledger, self._path) as db:
            if (task := task_by_name(db, issue)) is None:
                raise ApiError("issue_not_found", never_ran(issue))
        requests = restore_requests(task, self._project, self._workflow.worker)
        try:
            return restored_view(task, [(request, _restore(request)) for request in requests])
        except NotRestored as refusal:
            raise ApiError("not_restored", str(refusal)) from None

    def _issue_id(self, name: str) -> str:
        if issue_id := find_issue_id(self._ledger, name):
            return issue_id
        if self._traces.find(name).trace.exists():
            return name
        hint = suggestion(name, self.identifiers())
        raise ApiError("issue_not_found", f"No daemon is running, and no run of {name} is on record. {hint}".strip())


def _restore(request: RestoreWorkspace) -> WorkspaceRestored:
    if (worker := request.location.worker).is_worker_agent:
        return WorkspaceRestored(request.id, error=f"Only the daemon can reach {worker.host}. Start it with `lorenz`.")
    return restore_workspace(request)
