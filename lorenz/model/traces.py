"""Where an issue's trace is. Sessions write it and Web reads it."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

MAX_FOLDER_NAME = 255
MAX_EARLIER_PATCHES = 5  # Of each slot.
ISSUE_TRACE_BYTES = 256 << 20  # Past this, an issue's trace takes no more detail...
FULL_TRACE_BYTES = ISSUE_TRACE_BYTES + (64 << 20)  # ...and past this, nothing.
DETAIL = ("session_notification", "stderr", "malformed", "fs_write")  # The types of line that come in floods.
ISSUE_LIMIT_NOTICE = (
    f"trace_limit: this issue's trace has passed {ISSUE_TRACE_BYTES >> 20} MiB, so it keeps only the outline of a run, "
    f"and past {FULL_TRACE_BYTES >> 20} MiB nothing. Move trace.jsonl away between runs to start a new one."
)


@dataclass(frozen=True)
class TraceFolder:
    """One issue's. It need not exist."""

    path: Path

    @property
    def trace(self) -> Path:
        return self.path / "trace.jsonl"

    def patch(self, slot: int) -> Path:
        """What a slot's agent changed."""
        return self.path / f"changes-{slot}.patch"

    def note(self, slot: int) -> Path:
        """The file with a sentence that says where the slot's work is kept."""
        return self.path / f"changes-{slot}.note"

    def fresh_start(self, slot: int) -> Path:
        """It exists once a job has begun the slot's work anew. By it, a worker agent knows to tell the daemon."""
        return self.path / f"changes-{slot}.fresh"

    def earlier_patches(self, slot: int) -> list[Path]:
        """What the slot changed before each fresh start, oldest first. Read them with `read_saved_patch`."""
        return [path for _, path in self._numbered_patches(slot)]

    def keep_as_earlier(self, slot: int) -> None:
        """Set the slot's patch aside, since the next will not hold that change. Raises OSError."""
        if not read_saved_patch(self.patch(slot)).text:
            return
        number = max((number for number, _ in self._numbered_patches(slot)), default=0) + 1
        self.patch(slot).rename(self.path / f"changes-{slot}.earlier-{number}.patch")
        for path in self.earlier_patches(slot)[:-MAX_EARLIER_PATCHES]:
            path.unlink(missing_ok=True)

    def _numbered_patches(self, slot: int) -> list[tuple[int, Path]]:
        numbers = {path: path.stem.rpartition("-")[2] for path in self.path.glob(f"changes-{slot}.earlier-*.patch")}
        return sorted((int(number), path) for path, number in numbers.items() if number.isdecimal())


class SavedPatch(NamedTuple):
    """A slot's changes, as they are saved beside the trace."""

    text: str
    commit: str | None = None  # The submitted commit that it is of.

    def as_file(self) -> str:
        """The commit is in the same file, so that no crash can pair it with another patch. Git skips that line."""
        return f"# Submitted as commit {self.commit}\n{self.text}" if self.commit else self.text


def read_saved_patch(path: Path) -> SavedPatch:
    """One that does not exist is empty."""
    try:
        text = path.read_bytes().decode(errors="replace")
    except (FileNotFoundError, NotADirectoryError):
        return SavedPatch("")
    first_line = re.match(r"# Submitted as commit ([0-9a-f]{40,64})\n", text)
    return SavedPatch(text[first_line.end() :], first_line[1]) if first_line else SavedPatch(text)


def usual_trace_folder(trace_dir: str | Path, issue_id: str) -> TraceFolder:
    """Always one folder below `trace_dir`, whatever the id holds."""
    name = quote(issue_id, safe="!*'()", errors="replace")  # As JavaScript's encodeURIComponent.
    if name in (".", ".."):
        name = name.replace(".", "%2E")
    elif not 0 < len(name) <= MAX_FOLDER_NAME:
        name = f"{name[:200]}+{hashlib.sha256(name.encode()).hexdigest()[:16]}"
    return TraceFolder(Path(trace_dir, name))
