"""Where an issue's trace is. Sessions write it and Web reads it."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

MAX_FOLDER_NAME = 255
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
        """Where that work is kept."""
        return self.path / f"changes-{slot}.note"


def usual_trace_folder(trace_dir: str | Path, issue_id: str) -> TraceFolder:
    """Always one folder below `trace_dir`, whatever the id holds."""
    name = quote(issue_id, safe="!*'()", errors="replace")  # As JavaScript's encodeURIComponent.
    if name in (".", ".."):
        name = name.replace(".", "%2E")
    elif not 0 < len(name) <= MAX_FOLDER_NAME:
        name = f"{name[:200]}+{hashlib.sha256(name.encode()).hexdigest()[:16]}"
    return TraceFolder(Path(trace_dir, name))
