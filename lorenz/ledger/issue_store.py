"""`server.issue_store_path`: the issues that have had a run. Daemons share the file, those of Lorenz 0.1 too."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from lorenz.ledger.schema import LedgerError
from lorenz.model.runs import RunRecord

TABLE = """CREATE TABLE IF NOT EXISTS issues (
    id INTEGER PRIMARY KEY AUTOINCREMENT, issueId TEXT NOT NULL UNIQUE, issueIdentifier TEXT NOT NULL,
    title TEXT, url TEXT, updatedAt INTEGER NOT NULL)"""
COLUMNS = "issueId, issueIdentifier, title, url, updatedAt"


def remember(path: Path, runs: Iterable[RunRecord]) -> None:
    """Raises LedgerError, as `search` does."""
    rows = [(run.issue_id, run.issue_identifier, run.issue_title, run.issue_url, run.started_at) for run in runs]
    if rows:
        with _open(path) as db:
            db.executemany(
                f"""INSERT INTO issues ({COLUMNS}) VALUES (?, ?, ?, ?, ?) ON CONFLICT (issueId) DO UPDATE
                SET ({COLUMNS}) = (?1, ?2, ?3, ?4, ?5) WHERE updatedAt < ?5""",
                rows,
            )


def search(path: Path, text: str = "", limit: int = -1) -> list[dict[str, Any]]:
    """The last to be dispatched comes first."""
    if not path.exists():
        return []
    with _open(path) as db:
        db.row_factory = sqlite3.Row
        db.create_function("holds", 1, lambda value: text.casefold() in str(value or "").casefold())
        query = f"SELECT {COLUMNS} FROM issues WHERE holds(issueIdentifier) OR holds(title)"
        return [dict(row) for row in db.execute(f"{query} ORDER BY updatedAt DESC, id DESC LIMIT ?", (limit,))]


@contextmanager
def _open(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        if not path.exists():
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            path.touch(0o600)
        with closing(sqlite3.connect(path, timeout=1)) as db, db:
            db.execute(TABLE)
            yield db
    except (OSError, sqlite3.Error) as error:
        raise LedgerError(f"{path}: {error}. Move it aside, or change server.issue_store_path.") from None
