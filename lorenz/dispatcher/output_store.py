"""Storing what a worker agent delivers. The worker was not told the tracker's secrets, so they are masked here.

How much of a spool has arrived is written nowhere but in the trace itself: after a crash, the job's lines there are
counted. So no line is lost or doubled, whenever the crash came.
"""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import fields, replace

from lorenz.dispatcher.remote_job import RemoteJob, RemoteJobRecord
from lorenz.ledger.appending import append_lines
from lorenz.ledger.files import write_private
from lorenz.model.console import say
from lorenz.model.private_folders import make_private_folder
from lorenz.model.time import iso, now_ms
from lorenz.model.traces import (
    DETAIL,
    FULL_TRACE_BYTES,
    ISSUE_LIMIT_NOTICE,
    ISSUE_TRACE_BYTES,
    TraceFolder,
    read_saved_patch,
    usual_trace_folder,
)
from lorenz.model.uplink import JobDelivery, TraceLines
from lorenz.workflow.redaction import Redactor

T = TypeVar("T")


class _Origin(msgspec.Struct, rename="camel"):
    """The fields of a trace's line that say whose it is."""

    run_id: str
    issue_id: str
    type: str = ""


class OutputStore:
    """Writes the trace lines and patches that worker agents send, and masks what they report."""

    def __init__(self, trace_dir: str, secrets: Collection[str]) -> None:
        self._trace_dir = trace_dir
        self._redactor = Redactor(secrets)
        self._told_of_limit: set[str] = set()  # Jobs.

    def learn(self, secrets: Collection[str]) -> None:
        self._redactor.learn(*secrets)

    def redacted(self, text: str) -> str:
        return self._redactor.text(text)

    def masked_patch(self, patch: str) -> str:
        """A patch in which a secret was masked can no longer be applied."""
        return self._redactor.code(patch)

    def masked(self, value: T) -> T:
        """A copy without the known secrets."""
        copy: T = self._masked(value, type(value))
        return copy

    def _masked(self, value: Any, kind: Any) -> Any:
        data = msgspec.json.encode(value)
        if (masked := self._redactor.encoded(data)) == data:
            return value
        with suppress(ValueError):
            return msgspec.json.decode(masked, type=kind)
        # A secret is also part of a number or a keyword, and its mask has spoilt that. The other parts are masked.
        match value:
            case msgspec.Struct():
                parts = {each.name: self._masked(getattr(value, each.name), each.type) for each in fields(value)}
                return replace(value, **parts)
            case dict():
                return {key: self.masked(part) for key, part in value.items()}
            case tuple() | list():
                return type(value)(map(self.masked, value))
        return value

    def trace_size(self, record: RemoteJobRecord) -> int:
        try:
            return self._traces(record).trace.stat().st_size
        except OSError:
            return 0

    def stored(self, job: RemoteJob) -> int:
        """The offset in the job's spool up to which every line has been stored or skipped."""
        if job.spooled is None:
            job.spooled = job.record.spool_offset
            try:
                with self._traces(job.record).trace.open("rb") as trace:
                    trace.seek(job.record.trace_position)
                    own = (line for line in trace if _is_own(job.record, line))
                    job.spooled += sum(len(line.removesuffix(b"\n")) + 1 for line in own)
            except FileNotFoundError:
                pass  # No line has been stored yet.
            except OSError as error:
                say(f"warning: the trace of {job.record.id} cannot be read, so it may get some lines twice: {error}")
        return job.spooled

    def store_lines(self, job: RemoteJob, chunk: TraceLines) -> None:
        """Raises OSError, and then these lines are lost: a full disk must not keep a run from ending."""
        if chunk.offset != (offset := self.stored(job)):
            return
        *lines, _ = self._redactor.encoded(chunk.lines).split(b"\n")  # Of the same length, which the count needs.
        size = self.trace_size(job.record)
        left_out = DETAIL if size >= ISSUE_TRACE_BYTES else ()
        wanted = [size < FULL_TRACE_BYTES and _is_own(job.record, line, left_out) for line in lines]
        taken = next((index for index in range(len(lines)) if not wanted[index]), len(lines))
        skipped = next((index for index in range(taken, len(lines)) if wanted[index]), len(lines))
        job.spooled = offset + sum(len(line) + 1 for line in lines[:skipped])
        is_exact = False
        try:
            if chunk.is_fresh_start:
                self._keep_earlier_patch(job.record)
            if ISSUE_TRACE_BYTES <= size < FULL_TRACE_BYTES:
                self._tell_of_limit(job.record)
            if taken:
                _append(self._traces(job.record).trace, b"\n".join(lines[:taken]) + b"\n")
            is_exact = taken == skipped
        finally:
            if not is_exact:
                job.update(trace_position=self.trace_size(job.record), spool_offset=job.spooled)

    def store_changes(self, record: RemoteJobRecord, result: JobDelivery) -> None:
        """Raises OSError."""
        traces, slot = self._traces(record), record.slot
        files = {traces.note(each): self.masked(note) for each, note in result.notes.items() if slot in (None, each)}
        if slot is not None:
            if result.patch is not None:
                files[traces.patch(slot)] = self.masked_patch(result.patch)
            # A delivery comes again if the Dispatcher died after it stored it.
            if (
                result.is_fresh_start
                and files.get(traces.patch(slot)) != read_saved_patch(traces.patch(slot)).as_file()
            ):
                traces.keep_as_earlier(slot)
        for path, text in files.items():
            make_private_folder(path.parent)
            write_private(path, text.encode())

    def _keep_earlier_patch(self, record: RemoteJobRecord) -> None:
        """A lost job's lines may come late, when the patch is already that of a later run."""
        traces, slot = self._traces(record), record.slot or 0
        with suppress(FileNotFoundError):
            if traces.patch(slot).stat().st_mtime * 1000 < record.made_at:
                traces.keep_as_earlier(slot)

    def _traces(self, record: RemoteJobRecord) -> TraceFolder:
        if record.trace_folder:
            return TraceFolder(Path(record.trace_folder))
        return usual_trace_folder(self._trace_dir, record.issue_id)

    def _tell_of_limit(self, record: RemoteJobRecord) -> None:
        """The line has no `runId`, or it would be counted as part of the spool."""
        if record.id not in self._told_of_limit:
            self._told_of_limit.add(record.id)
            line = {"type": "agent_warning", "timestamp": iso(now_ms()), "message": ISSUE_LIMIT_NOTICE}
            line_end = {"issueId": record.issue_id, "slot": record.slot or 0}
            _append(self._traces(record).trace, msgspec.json.encode(line | line_end) + b"\n")


def _is_own(record: RemoteJobRecord, line: bytes, but: Collection[str] = ()) -> bool:
    """`but` names types of line that do not count."""
    try:
        origin = msgspec.json.decode(line, type=_Origin)
    except (ValueError, RecursionError):
        return False
    return (origin.run_id, origin.issue_id) == (record.id, record.issue_id) and origin.type not in but


def _append(path: Path, lines: bytes) -> None:
    make_private_folder(path.parent)
    append_lines(path, lines)
