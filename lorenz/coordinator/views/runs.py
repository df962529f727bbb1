"""A run as people see it."""

from msgspec.structs import replace

from lorenz.coordinator.records.runs import Run
from lorenz.model.messages import Report
from lorenz.model.runs import Ending, RunRecord


def run_record(run: Run, report: Report | None, ending: Ending | None = None) -> RunRecord:
    progress = replace(report.progress, usage=run.progress.usage) if report else run.progress
    return RunRecord(
        id=run.id,
        issue_id=run.issue.id,
        issue_identifier=run.issue.identifier,
        issue_title=run.issue.title,
        issue_url=run.issue.url,
        state=run.issue.state,
        slot_index=max(run.slot, 0),
        ensemble_size=run.size,
        agent_kind=run.agent_kind,
        retry_attempt=run.attempt,
        worker_host=run.location.worker.host,
        started_at=run.started_at,
        progress=progress,
        ending=ending,
        usage_partial=ending is not None and progress.turns_started > progress.turn_count,
        session_pid=report.pid if report else None,
        role=run.role,
    )
