"""What a worker keeps of a job until the daemon has it all. The job's Session takes this folder for its trace_dir."""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import Self

import msgspec
from msgspec.structs import replace

from lorenz.ledger.files import write_private
from lorenz.model.console import say
from lorenz.model.jobs import CheckSpec, HostJobSpec, RemovalSpec
from lorenz.model.messages import EndedJob, Stop
from lorenz.model.patch_limit import limited
from lorenz.model.traces import usual_trace_folder
from lorenz.model.uplink import MAX_UPWARD_PATCH_BYTES, Assignment, JobDelivery, LeaseTerms, TraceLines

CHUNK_BYTES = 128 << 10  # Beats wait behind it.


class SpoolInfo(msgspec.Struct, frozen=True):
    """What a new Uplink needs to adopt a job. It is stored in the spool's file `ticket`."""

    terms: LeaseTerms
    issue_id: str
    slot: int
    is_check: bool = False


class Spool:
    """One job's folder of output, and how much of that the daemon has."""

    def __init__(self, folder: Path, info: SpoolInfo) -> None:
        self.id, self.terms, self.is_check = folder.name, info.terms, info.is_check
        self.unstarted: HostJobSpec | None = None  # Until the Dispatcher has it.
        self.stop: Stop | None = None
        self.killed_because: str | None = None
        self.ended: EndedJob | None = None
        self.offset = 0  # The daemon has the trace up to here.
        self.result_sent_at: int | None = None
        self._has_warned = False
        self._folder, self._info = folder, info
        traces = usual_trace_folder(folder / "traces", info.issue_id)
        self._trace, self._patch = traces.trace, traces.patch(info.slot)
        self._fresh_start = traces.fresh_start(info.slot)

    @classmethod
    def all_in(cls, folder: Path) -> list[Self]:
        found = []
        for each in sorted(folder.glob("*/")):
            try:
                found.append(cls(each, msgspec.json.decode((each / "ticket").read_bytes(), type=SpoolInfo)))
            except (FileNotFoundError, ValueError):  # Half made, or half removed.
                shutil.rmtree(each, ignore_errors=True)
        return found

    @classmethod
    def of(cls, folder: Path, assignment: Assignment) -> Self:
        spec = assignment.spec
        slot = 0 if isinstance(spec, RemovalSpec) else max(spec.slot, 0)
        return cls(folder / spec.id, SpoolInfo(assignment.terms, spec.issue.id, slot, isinstance(spec, CheckSpec)))

    def unpack(self, assignment: Assignment) -> HostJobSpec:
        """The job, with this machine's copies of its skills. Raises OSError."""
        self._folder.mkdir(exist_ok=True)
        for file in assignment.skills:
            path = self._folder.joinpath("skills", *file.path)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(file.content)
            path.chmod(file.mode)
        write_private(self._folder / "ticket", msgspec.json.encode(self._info))
        if (run := assignment.run) is None:
            return assignment.spec
        skills = tuple(map(str, self._folder.glob("skills/*/")))
        return replace(run, workflow=replace(run.workflow, skills=skills))

    def next_lines(self) -> TraceLines | None:
        try:
            with self._trace.open("rb") as trace:
                trace.seek(self.offset)
                data = trace.read(CHUNK_BYTES) + trace.readline()
        except OSError as error:
            self._warn_unless_missing(error)
            return None
        lines = data[: data.rfind(b"\n") + 1]
        return TraceLines(self.id, self.offset, lines, self._fresh_start.exists()) if lines else None

    def result(self) -> JobDelivery:
        assert self.ended
        cause = f"was killed because {self.killed_because}" if self.killed_because else self.ended.cause
        notes = {
            int(path.stem.rpartition("-")[2]): self._text(path) or "" for path in self._patch.parent.glob("*.note")
        }
        patch = (saved := self._text(self._patch)) and limited(saved, MAX_UPWARD_PATCH_BYTES)
        return JobDelivery(replace(self.ended, cause=cause), self.offset, patch, notes, self._fresh_start.exists())

    def delete(self) -> None:
        with suppress(OSError):  # This goes first, so that `all_in` removes whatever else is left.
            (self._folder / "ticket").unlink()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _text(self, path: Path) -> str | None:
        try:
            return path.read_bytes().decode(errors="replace")
        except OSError as error:
            self._warn_unless_missing(error)
            return None

    def _warn_unless_missing(self, error: OSError) -> None:
        if not isinstance(error, FileNotFoundError) and not self._has_warned:
            self._has_warned = True
            say(f"warning: the daemon will lack part of the trace or the changes of {self.id}: {error}")
