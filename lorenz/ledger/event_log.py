"""The event log: JSON Lines behind a symlink to the newest `<name>.<N>`.

Daemons that share a home share the file, and a supervisor writes to it when its Coordinator cannot.
So each batch is one append, and rolling over is done under a lock.
"""

import fcntl
import os
from collections.abc import Callable, Iterable
from pathlib import Path

import orjson

from actors.tree import ServiceStatus
from lorenz.ledger.appending import append_lines
from lorenz.model.private_folders import make_private_folder
from lorenz.model.runs import Event
from lorenz.model.time import iso

ROLL_BYTES = 10 << 20
OLD_FILES_KEPT = 5


def append_events(path: Path, events: Iterable[Event]) -> str | None:
    """Returns what went wrong, if anything."""
    lines = b"".join(orjson.dumps(_entry(event), option=orjson.OPT_APPEND_NEWLINE) for event in events)
    try:
        if _needs_rolling(path):
            _roll(path)
        append_lines(path, lines)
    except OSError as error:
        return f"log_file_unavailable {path}: {error}"
    return None


def crash_event(service: ServiceStatus, redact: Callable[[str], str]) -> Event:
    assert service.last_crash
    message = f"{service.name} {service.last_crash.cause}\n{service.last_crash.traceback}".strip()
    kind = "service_crash_loop" if service.crash_looping else "service_crashed"
    return Event(service.last_crash.at, kind, redact(message))


def _entry(event: Event) -> dict[str, str]:
    entry = {"at": iso(event.at), "event": event.type, "message": event.message}
    return entry | {"issueId": event.issue_id} if event.issue_id else entry


def _needs_rolling(path: Path) -> bool:
    if path.exists() and not path.is_file():
        return False  # /dev/stdout, say.
    return not (path.is_symlink() and path.exists()) or path.stat().st_size >= ROLL_BYTES


def _roll(path: Path) -> None:
    make_private_folder(path.parent)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        if not _needs_rolling(path):
            return
        suffixes = [
            name.removeprefix(f"{path.name}.") for name in os.listdir(folder) if name.startswith(f"{path.name}.")
        ]
        numbers = sorted(int(suffix) for suffix in suffixes if suffix.isdecimal())
        number = max(numbers, default=0) + 1
        newest, link = path.with_name(f"{path.name}.{number}"), path.with_name(f".{path.name}.new")
        if path.is_file() and not path.is_symlink():
            path.rename(newest)
        else:
            newest.touch(0o600)
        link.unlink(missing_ok=True)
        link.symlink_to(newest.name)
        link.replace(path)
        for old in numbers[:-OLD_FILES_KEPT]:
            path.with_name(f"{path.name}.{old}").unlink(missing_ok=True)
    finally:
        os.close(folder)
