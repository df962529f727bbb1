"""Reading the ledger's events, and the names of the issues that it knows. Each function raises LedgerError."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lorenz.ledger.schema import reading
from lorenz.model.time import iso

MAX_EVENTS = 1000  # In one reply.


def read_events(
    ledger: Path, limit: int, issue_id: str | None = None, after: int | None = None, without: Sequence[str] = ()
) -> list[dict[str, Any]]:
    """Oldest first: the first `limit` after that number, or else the last `limit`."""
    rows = _rows(
        ledger,
        f"""SELECT number, at, type, message, issue_id FROM events
        WHERE number > :after {"" if issue_id is None else "AND issue_id = :issue"}
        AND type NOT IN (SELECT value FROM json_each(:without))
        ORDER BY number {"DESC" if after is None else "ASC"} LIMIT :limit""",
        after=after or 0,
        issue=issue_id,
        limit=limit,
        without=json.dumps(without),
    )
    return [
        {"number": number, "at": iso(at), "event": event, "message": message, "issue_id": issue}
        for number, at, event, message, issue in sorted(rows)
    ]


def find_issue_id(ledger: Path, name: str) -> str | None:
    """Of an issue that is on record under this id or identifier, in any letter case."""
    queries = (
        "SELECT issue_id FROM runs WHERE issue_id = :name OR issue_identifier = :name ORDER BY number DESC LIMIT 1",
        "SELECT issue_id FROM runs WHERE issue_identifier = :name COLLATE NOCASE ORDER BY number DESC LIMIT 1",
        # Until its first run has ended, only its events name it.
        "SELECT issue_id FROM events WHERE issue_id = :name LIMIT 1",
        # These are the messages that start with the name and a space, since `!` is the character after a space.
        """SELECT issue_id FROM events WHERE type = 'run_started'
        AND message COLLATE NOCASE >= :name || ' ' AND message COLLATE NOCASE < :name || '!' LIMIT 1""",
    )
    return next((str(row[0]) for query in queries for row in _rows(ledger, query, name=name)), None)


def recent_identifiers(ledger: Path) -> list[str]:
    rows = _rows(ledger, "SELECT issue_identifier FROM runs ORDER BY number DESC LIMIT 1000")
    return list(dict.fromkeys(row[0] for row in rows))


def _rows(ledger: Path, query: str, **values: object) -> list[Any]:
    with reading(ledger) as db:
        return db.execute(query, values).fetchall()
