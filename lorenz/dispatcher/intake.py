"""Storing what a worker agent delivers. The worker was not told the tracker's secrets, so they are masked here.

How much of a spool has arrived is written nowhere but in the trace itself: after a crash, the job's lines there are
counted. So no line is lost or doubled, whenever the crash came.
"""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from lorenz.dispatcher.remote_job import Record, RemoteJob
from lorenz.ledger.files import write_private
from lorenz.model.private_folders import make_private_folder
from lorenz.model.traces import TraceFolder, usual_trace_folder
from lorenz.model.uplink import JobDelivery, TraceLines
from lorenz.workflow.redaction import REDACTED, Redactor

MIN_SECRET_BYTES = 8  # A shorter one could be a piece of the JSON around it.

T = TypeVar("T")


class _Origin(msgspec.Struct, rename="camel"):
    run_id: str
    issue_id: str


class Intake:
    def __init__(self, trace_dir: str, secrets: Collection[str]) -> None:
        self._trace_dir = trace_dir
        self._known: set[str] = set()
        self.learn(secrets)

    def learn(self, secrets: Collection[str]) -> None:
        self._known.update(secrets)
        self._redactor = Redactor(self._known)
        in_json = {msgspec.json.encode(secret)[1:-1] for secret in self._known}
        self._secrets = sorted((each for each in in_json if len(each) >= MIN_SECRET_BYTES), key=len, reverse=True)

    def redacted(self, text: str) -> str:
        return self._redactor.text(text)

    def masked_patch(self, patch: str) -> str:
        """If it held a secret, it no longer applies."""
        return self._redactor.code(patch)

    def masked(self, value: T) -> T:
        if self._secrets and (masked := self._mask(data := msgspec.json.encode(value))) != data:
            with suppress(ValueError):
                return msgspec.json.decode(masked, type=type(value))
        return value

    def trace_size(self, record: Record) -> int:
        try:
            return self._traces(record).trace.stat().st_size
        except OSError:
            return 0

    def stored(self, job: RemoteJob) -> int:
        """The offset in the job's spool up to which all is dealt with."""
        if job.spooled is None:
            job.spooled = job.record.spool_offset
            with suppress(OSError), self._traces(job.record).trace.open("rb") as trace:
                trace.seek(job.record.trace_position)
                job.spooled += sum(len(line.removesuffix(b"\n")) + 1 for line in trace if _is_own(job.record, line))
        return job.spooled

    def store_lines(self, job: RemoteJob, chunk: TraceLines) -> None:
        """Raises OSError, and then these lines are lost: a full disk must not keep a run from ending."""
        if chunk.offset != (offset := self.stored(job)):
            return
        *lines, _ = self._mask(chunk.lines).split(b"\n")
        taken = next((index for index, line in enumerate(lines) if not _is_own(job.record, line)), len(lines))
        skipped = next((index for index in range(taken, len(lines)) if _is_own(job.record, lines[index])), len(lines))
        job.spooled = offset + sum(len(line) + 1 for line in lines[:skipped])
        is_exact = False
        try:
            if taken:
                _append(self._traces(job.record).trace, b"\n".join(lines[:taken]) + b"\n")
            is_exact = taken == skipped
        finally:
            if not is_exact:
                job.note(trace_position=self.trace_size(job.record), spool_offset=job.spooled)

    def store_changes(self, record: Record, result: JobDelivery) -> None:
        """Raises OSError."""
        files = {
            self._traces(record).note(slot): self.masked(note)
            for slot, note in result.notes.items()
            if record.slot in (None, slot)
        }
        if record.slot is not None and result.patch is not None:
            files[self._traces(record).patch(record.slot)] = self.masked_patch(result.patch)
        for path, text in files.items():
            make_private_folder(path.parent)
            write_private(path, text.encode())

    def _traces(self, record: Record) -> TraceFolder:
        if record.trace_folder:
            return TraceFolder(Path(record.trace_folder))
        return usual_trace_folder(self._trace_dir, record.issue_id)

    def _mask(self, data: bytes) -> bytes:
        """It keeps the length, which the count depends on."""
        for secret in self._secrets:
            data = data.replace(secret, REDACTED.encode().ljust(len(secret), b"*")[: len(secret)])
        return data


def _is_own(record: Record, line: bytes) -> bool:
    try:
        return msgspec.json.decode(line, type=_Origin) == _Origin(record.id, record.issue_id)
    except (ValueError, RecursionError):
        return False


def _append(path: Path, lines: bytes) -> None:
    """One write, so that they never mix with the lines of a local slot."""
    make_private_folder(path.parent)
    with open(os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600), "ab", buffering=0) as trace:
        size = os.fstat(trace.fileno()).st_size
        if size and os.pread(trace.fileno(), 1, size - 1) != b"\n":
            lines = b"\n" + lines
        if trace.write(lines) != len(lines):
            raise OSError("a write was cut short; is the disk full?")
