"""The logs of checks that failed on the forge, already redacted, for an agent that needs more than an excerpt."""

import hashlib
from pathlib import Path

KEPT_LOGS = 100  # Of a whole project.


def save_log(state_folder: str, issue_id: str, check_id: str, text: str) -> str:
    """Returns the name that `read_log` takes."""
    name = _digest(check_id)[:8]
    path = _path(state_folder, issue_id, name)
    path.parent.mkdir(0o700, exist_ok=True)
    path.write_text(text, encoding="utf-8", errors="replace")
    for old in sorted(path.parent.iterdir(), key=lambda each: each.stat().st_mtime)[:-KEPT_LOGS]:
        old.unlink()
    return name


def read_log(state_folder: str, issue_id: str, name: str) -> str | None:
    """An issue has only its own. None: there is no such log, or no longer."""
    try:
        return _path(state_folder, issue_id, name).read_text(encoding="utf-8")
    except FileNotFoundError:
        return None


def _path(state_folder: str, issue_id: str, name: str) -> Path:
    return Path(state_folder, "check-logs", f"{_digest(f'{issue_id} {name}')}.txt")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]
