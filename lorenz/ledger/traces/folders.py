"""Which trace folder is an issue's. Projects share `server.trace_dir`, and two may have an issue of the same id."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec

from lorenz.ledger.files import write_private
from lorenz.ledger.former_use import has_run, other_ledgers
from lorenz.model.daemon import Boot
from lorenz.model.private_folders import make_private_folder
from lorenz.model.traces import TraceFolder, usual_trace_folder
from lorenz.model.workspaces import Owner

OWNER_NOTE = "owner.json"


@dataclass(frozen=True)
class ProjectTraces:
    trace_dir: str
    project: str
    ledger: Path

    @classmethod
    def of(cls, boot: Boot) -> "ProjectTraces":
        return cls(boot.workflow.server.trace_dir, boot.paths.key, boot.ledger)

    def find(self, issue_id: str) -> TraceFolder:
        """Where the issue's trace is, or would be. It changes nothing."""
        usual, suffixed = self._names(issue_id)
        if os.path.exists(suffixed):
            return TraceFolder(suffixed)
        if owner := _owner_of(usual):
            return TraceFolder(usual if owner.project == self.project else suffixed)
        # One from before the notes belongs to whoever ran the issue.
        is_anothers = os.path.exists(usual) and not has_run(self.ledger, issue_id) and self._others_ran(issue_id)
        return TraceFolder(suffixed if is_anothers else usual)

    def owned(self, issue_id: str) -> TraceFolder | None:
        """The folder, if it is this project's alone, and so may be deleted."""
        folder = self.find(issue_id)
        return folder if _owner_of(folder.path) or not self._others_ran(issue_id) else None

    def claim(self, owner: Owner) -> TraceFolder:
        """For a job that is about to write there. After a disk error, that job meets the same one and reports it."""
        folder = self.find(owner.issue_id)
        if _owner_of(folder.path) == owner:
            return folder
        try:
            with _locked(Path(self.trace_dir)):
                return self._claim(owner)
        except OSError:
            return self.find(owner.issue_id)

    def _claim(self, owner: Owner) -> TraceFolder:
        folder, (usual, suffixed) = self.find(owner.issue_id).path, self._names(owner.issue_id)
        noted = _owner_of(folder)
        is_from_before_notes = noted is None and folder == usual and usual.exists()
        if is_from_before_notes and self._others_ran(owner.issue_id):
            # Both projects have written in it, so the other must go on finding it too.
            draft = shutil.copytree(usual, suffixed.with_name(f"{suffixed.name}+new"), dirs_exist_ok=True)
            folder = Path(draft).rename(suffixed)
        generation = noted.generation if noted else 0
        if owner.generation < generation:
            return TraceFolder(folder / _earlier(owner.generation))
        make_private_folder(folder)
        if owner.generation > generation:  # A new card has the number of a deleted one.
            files = [path for path in folder.iterdir() if path.is_file() and path.name != OWNER_NOTE]
            for path in files:
                make_private_folder(folder / _earlier(generation))
                path.rename(folder / _earlier(generation) / path.name)
        write_private(folder / OWNER_NOTE, msgspec.json.encode(owner))
        return TraceFolder(folder)

    def _names(self, issue_id: str) -> tuple[Path, Path]:
        usual = usual_trace_folder(self.trace_dir, issue_id).path  # A `+` in an id is escaped there.
        return usual, usual.with_name(f"{usual.name[:230]}+{self.project[:8]}")

    def _others_ran(self, issue_id: str) -> bool:
        return any(has_run(ledger, issue_id) for ledger in other_ledgers(self.ledger))


def _earlier(generation: int) -> str:
    return f"earlier-{generation}"


def _owner_of(folder: Path) -> Owner | None:
    try:
        return msgspec.json.decode((folder / OWNER_NOTE).read_bytes(), type=Owner)
    except (OSError, ValueError):
        return None  # Then the ledgers decide.


@contextmanager
def _locked(trace_dir: Path) -> Iterator[None]:
    make_private_folder(trace_dir)
    descriptor = os.open(trace_dir, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
