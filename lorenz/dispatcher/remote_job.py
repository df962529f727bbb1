"""A job on a worker agent, as the daemon keeps it: one file beside the folders of the local jobs."""

from pathlib import Path
from typing import Self

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from lorenz.ledger.files import write_private
from lorenz.model.console import say
from lorenz.model.jobs import CheckResult, JobResult, RemovalResult, WrapUpResult
from lorenz.model.messages import EndedJob, Report
from lorenz.model.runs import Ending
from lorenz.model.uplink import Assignment, LeaseTerms
from lorenz.model.workspaces import CheckoutSpec

SUFFIX = ".remote"
MARGIN_SECONDS = 5
DRIFT = 1.02  # Allows for clocks that run at different speeds, and for a busy Session's late ticks.
UNSENT_SECONDS = 15  # For a job that no worker has been told of, so none can be running it.
FINAL_SEQ = 1 << 53  # Later than any report of the Session's.


class RemoteJobRecord(Struct, frozen=True, kw_only=True):
    """What is stored of a remote job, so that a new Dispatcher can adopt it."""

    id: str
    worker: str
    issue_id: str
    slot: int | None  # None: a removal, which deals with all of the issue's slots.
    terms: LeaseTerms
    made_at: int = 0
    checkout: CheckoutSpec | None = None  # Without the credentials of its source.
    trace_folder: str = ""  # Empty: the usual one.
    machine_id: str = field(default="", name="home")  # Of the worker that has it. Set before it is first sent.
    report: Report | None = None  # The last that was worth storing.
    calls: tuple[str, ...] = ()  # The latest requests to `/mcp` that were begun.
    trace_position: int = 0  # This job's lines after here in the issue's trace...
    spool_offset: int = 0  # ...are those after here in the worker's spool.
    ended: EndedJob | None = None
    awaited_since: int | None = None  # It was given away, and the worker may yet bring the rest of its trace.
    forgotten: bool = False  # The Coordinator has its ending.


def silence_limit_seconds(record: RemoteJobRecord) -> float:
    """How long its worker must have been silent for the job to be gone."""
    if not record.machine_id:
        return UNSENT_SECONDS
    return (record.terms.lease_ms + record.terms.stop_ms) / 1000 * DRIFT + MARGIN_SECONDS


def sanitized_report(record: RemoteJobRecord, report: Report, now: int) -> Report:
    """The report, limited to this job and put on the daemon's clock, since the worker's may be wrong."""

    def not_ahead(at: int) -> int:
        return at if 0 <= at <= now else now

    # An `!approve` counts only for a request that is older, so this must be when a person could first have seen it.
    first_heard = {each.id: each.asked_at for each in record.report.approvals} if record.report else {}
    last_event_at = report.progress.last_event_at
    return replace(
        report,
        run=record.id,
        pid=None,  # On this machine that pid is another process's.
        progress=replace(report.progress, last_event_at=last_event_at and not_ahead(last_event_at)),
        events={key: replace(it, issue_id=record.issue_id, at=not_ahead(it.at)) for key, it in report.events.items()},
        approvals=tuple(replace(each, asked_at=first_heard.get(each.id, now)) for each in report.approvals),
        ending=report.ending and replace(report.ending, at=now),  # The run's duration and its retry go by this.
        result=_own_result(record, report.result),
    )


def _own_result(record: RemoteJobRecord, result: JobResult | None) -> JobResult | None:
    """Only the kind of result that this job has, about its own slots."""
    match result:
        case CheckResult():
            return result if record.checkout and record.checkout.shown else None
        case WrapUpResult(work=work) if record.slot is not None:
            return replace(result, work=None, owes_work=True) if work and work.slot != record.slot else result
        case RemovalResult() if record.slot is None:
            return replace(result, work=tuple(work for work in result.work if work.slot >= 0))
    return None


def is_worth_storing(old: Report | None, new: Report) -> bool:
    """Whether the new report has changed anything that the run's record needs, should it be the last."""

    def essentials(report: Report) -> tuple[object, ...]:
        progress = report.progress
        conversation = progress.session_id, progress.turns_started, progress.turn_count
        return report.heard, report.approvals, report.result, progress.usage, progress.workspace_path, conversation

    return old is None or essentials(old) != essentials(new)


class RemoteJob:
    """A remote job's record, with what is known of it only in memory."""

    def __init__(self, folder: Path, record: RemoteJobRecord) -> None:
        self.record = record
        self.assignment: Assignment | None = None  # In memory alone, until the worker has it.
        self.source: str | None = None  # The checkout's, with its credentials. None once the job has been adopted.
        self.is_packing = False
        self.sent_after: int | None = None  # The serial of the last BeatAnswer before it was sent.
        self.silent_ticks = 0  # Ticks, so that a sleep, a clock jump or a restart can't shorten the wait.
        self.spooled: int | None = None  # How much of the spool is stored. None: the trace must be asked.
        self.was_unstorable = False
        self._is_saved = True
        self._path = folder / f"{record.id}{SUFFIX}"

    @classmethod
    def all_in(cls, folder: Path) -> list[Self]:
        jobs = []
        for path in sorted(folder.glob(f"*{SUFFIX}")):
            try:
                jobs.append(cls(folder, msgspec.json.decode(path.read_bytes(), type=RemoteJobRecord)))
            except ValueError as error:
                say(f"warning: {path} is damaged, so its worker will be told to kill that job: {error}")
        return jobs

    @property
    def is_live(self) -> bool:
        return self.record.ended is None

    def commit(self, **changes: object) -> None:
        """Raises OSError, and then nothing has changed."""
        record = replace(self.record, **changes)
        write_private(self._path, msgspec.json.encode(record))
        self.record = record

    def update(self, **changes: object) -> None:
        """For a fact that holds even if it cannot be written. Only a later Dispatcher would then lack it."""
        self.record = replace(self.record, **changes)
        try:
            self.commit()
        except OSError as error:
            if self._is_saved:
                say(f"warning: {self._path} cannot be written, so a restart would go by an older record: {error}")
            self._is_saved = False
        else:
            self._is_saved = True

    def end(self, ending: Ending) -> None:
        """End the job without a result from its worker. An unreachable one may still send the rest of the trace."""
        key, last = self.record.id, self.record.report or Report(run=self.record.id, seq=0)
        final = replace(last, seq=FINAL_SEQ, between_turns=False, events={}, approvals=(), checked=None, ending=ending)
        is_awaited = self.record.machine_id and ending.worker_fault == "unreachable"
        self.assignment = None
        self.update(
            ended=EndedJob(key, ending.at, final, ending.error or ""),
            awaited_since=ending.at if is_awaited else None,
        )

    def delete(self) -> None:
        try:
            self._path.unlink(missing_ok=True)
        except OSError as error:
            say(f"warning: the record of a job that has ended could not be removed: {error}")
