"""Where an issue's trace is. Sessions write it and Web reads it."""

import hashlib
from pathlib import Path
from urllib.parse import quote

MAX_FOLDER_NAME = 255


def trace_path(trace_dir: str | Path, issue_id: str) -> Path:
    """Always `<trace_dir>/<one folder>/trace.jsonl`, whatever the id holds."""
    name = quote(issue_id, safe="!*'()", errors="replace")  # As JavaScript's encodeURIComponent.
    if name in (".", ".."):
        name = name.replace(".", "%2E")
    elif not 0 < len(name) <= MAX_FOLDER_NAME:
        name = f"{name[:200]}+{hashlib.sha256(name.encode()).hexdigest()[:16]}"
    return Path(trace_dir, name, "trace.jsonl")


def changes_path(trace_dir: str | Path, issue_id: str, slot: int) -> Path:
    """The patch of what a slot's agent changed. It lies beside the trace, and is kept for as long."""
    return trace_path(trace_dir, issue_id).with_name(f"changes-{slot}.patch")
