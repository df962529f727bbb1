"""Which project last ran an issue in a folder. That settles whose it is, if it is from before folders had owners."""

import math
import mmap
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from posixpath import basename, dirname
from typing import NamedTuple

import orjson

from lorenz.ledger.schema import APPLICATION_ID
from lorenz.model.private_folders import states_folder
from lorenz.model.state_paths import workspace_name
from lorenz.model.workspaces import FormerUse

_FINISHED = """
    SELECT json_extract(body, '$.progress.workspace_path'), started_at FROM runs
    WHERE issue_identifier = :identifier AND json_extract(body, '$.worker_host') = :host"""
# A daemon of the last release has its live runs here, and makes folders that name no owner.
_LIVE = """
    SELECT json_extract(body, '$.site.workspace'), json_extract(body, '$.started_at') FROM state
    WHERE section = 'runs' AND instr(body, '"site"') AND json_extract(body, '$.issue.identifier') = :identifier
    AND coalesce(json_extract(body, '$.site.worker.host'), '') = :host"""
_ANY = """
    SELECT 1 FROM runs WHERE issue_id = :issue_id UNION ALL
    SELECT 1 FROM state WHERE section = 'runs' AND json_extract(body, '$.issue.id') = :issue_id
    AND json_extract(body, '$.progress.turns_started') > 0"""
_WORKSPACE_PATH = re.compile(rb'"workspace_path":("(?:[^"\\]|\\.){1,4096}")')


class _Use(NamedTuple):
    started_at: float
    is_ours: bool
    path: str


def former_use(ledger: Path, identifier: str, host: str) -> FormerUse:
    """Reads this project's ledger and those of the user's other projects, and changes none. Raises nothing."""
    ours = os.path.realpath(ledger)
    uses = sorted(
        _Use(started_at, each == ours, path)
        for each in (ours, *map(str, other_ledgers(ledger)))
        for path, started_at in _runs(Path(each), identifier, host)
    )
    name = workspace_name(identifier)
    ours_last = {_issue_folder(use.path, name): use.is_ours for use in uses}
    paths = {use.path for use in uses}
    our_paths = {path for path in paths if ours_last[_issue_folder(path, name)]}
    return FormerUse(tuple(sorted(our_paths)), tuple(sorted(paths - our_paths)))


def other_ledgers(ledger: Path) -> list[Path]:
    """Those of the user's other projects."""
    found = {path.resolve() for path in states_folder().glob("*/ledger.db")}
    return sorted(found - {ledger.resolve()})


def has_run(ledger: Path, issue_id: str) -> bool:
    """Whether it has a run of that issue, finished or live. One that cannot be read may have."""
    if not ledger.exists():
        return False
    try:
        with closing(sqlite3.connect(f"{ledger.absolute().as_uri()}?mode=ro", uri=True)) as db:
            return db.execute(_ANY, {"issue_id": issue_id}).fetchone() is not None
    except sqlite3.Error:
        return True


def _issue_folder(workspace: str, name: str) -> str:
    is_slot = basename(workspace).isdecimal() and basename(dirname(workspace)) == name
    return dirname(workspace) if is_slot else workspace


def _runs(ledger: Path, identifier: str, host: str) -> list[tuple[str, float]]:
    """The workspace and the start of each. Any version of the ledger will do, as long as it has these tables."""
    wanted = {"identifier": identifier, "host": host}
    try:
        with closing(sqlite3.connect(f"{ledger.as_uri()}?mode=ro", uri=True)) as db:
            if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
                return []
            rows = [*db.execute(_FINISHED, wanted), *db.execute(_LIVE, wanted)]
    except sqlite3.Error:
        # When those runs were is unknown. They count as the last, so that nobody takes over their work.
        name = workspace_name(identifier)
        return [(path, math.inf) for path in _salvage(ledger) if basename(_issue_folder(path, name)) == name]
    return [
        (path if host else os.path.realpath(path), started_at)
        for path, started_at in rows
        if isinstance(path, str) and isinstance(started_at, int)
    ]


def _salvage(ledger: Path) -> Iterator[str]:
    """The workspaces that can still be made out in a damaged ledger."""
    for path in (ledger, ledger.with_name(f"{ledger.name}-wal")):
        # A file that is missing, empty or unreadable tells of no run.
        with (
            suppress(OSError, ValueError),
            path.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
        ):
            for quoted in set(_WORKSPACE_PATH.findall(content)):
                with suppress(orjson.JSONDecodeError):
                    yield orjson.loads(quoted)
