"""What a workflow's daemon left on this machine. It answers as a `Client` does, for when none is running."""

from pathlib import Path

from lorenz.cli.client import ApiError
from lorenz.cli.text import Json
from lorenz.cli.workflows import peek
from lorenz.ledger.events import find_issue_id, read_events, recent_identifiers
from lorenz.model.state_paths import StatePaths
from lorenz.model.traces import trace_path
from lorenz.web.views.changes import changes_view
from lorenz.web.views.runs import RunNotFound, runs_view
from lorenz.web.views.timeline import timeline_view
from lorenz.web.views.why import suggestion
from lorenz.workflow.redaction import Redactor


class Records:
    """Each method raises LedgerError."""

    def __init__(self, path: Path) -> None:
        workflow = peek(path)
        self._ledger = StatePaths(path.resolve()).ledger(workflow.ledger_path)
        self._trace_dir, self._log_file = workflow.server.trace_dir, workflow.log_file

    def runs(self, query: dict[str, str]) -> Json:
        try:
            return runs_view(self._ledger, (), query, self._log_file)
        except RunNotFound as error:
            raise ApiError("run_not_found", str(error)) from None

    def events(self, issue: str | None, limit: int, after: int | None) -> list[Json]:
        return read_events(self._ledger, limit, issue and self._issue_id(issue), after)

    def timeline(self, issue: str, limit: int, before: int | None = None, after: int | None = None) -> Json:
        return timeline_view(trace_path(self._trace_dir, self._issue_id(issue)), limit, before, after)

    def changes(self, issue: str) -> Json:
        return changes_view(self._ledger, self._trace_dir, self._issue_id(issue), (), Redactor(()).text)

    def identifiers(self) -> list[str]:
        return recent_identifiers(self._ledger)

    def _issue_id(self, name: str) -> str:
        if issue_id := find_issue_id(self._ledger, name):
            return issue_id
        if trace_path(self._trace_dir, name).exists():
            return name
        hint = suggestion(name, self.identifiers())
        raise ApiError("issue_not_found", f"No daemon is running, and no run of {name} is on record. {hint}".strip())
