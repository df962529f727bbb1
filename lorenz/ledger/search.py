"""Which issues may have a text in their names, or in the id or failure of a run. The caller checks each one.

Triggers copy the texts into the table `texts`. `index_new_texts` then puts them into SQLite's full-text index, which a
trigger could not do, since SQL cannot fold letter case as Python does. Until then a text matches every search.

The index needs SQLite 3.34 with FTS5, so it is no part of the migration. Without it every text matches every search,
which gives the same answers more slowly.
"""

import sqlite3
import sys
from contextlib import closing
from functools import cache

TRIGRAM = 3  # The index is of every three characters in a row.
MAX_SEARCHED = 64  # Characters. The start of a longer text narrows the issues enough.

_INDEX = "text_index USING fts5(text, tokenize = 'trigram case_sensitive 1', columnsize = 0)"
_NOT_INDEXED = "number > coalesce((SELECT rowid FROM text_index ORDER BY rowid DESC LIMIT 1), 0)"


def _field(row: str, path: str) -> str:
    return f"coalesce(CASE WHEN json_valid({row}.body) THEN json_extract({row}.body, '$.{path}') END, '')"


def _run_text(row: str) -> str:
    return f"{row}.id || ' ' || {_field(row, 'ending.error')}"


def _copy_texts(table: str, *texts: str) -> tuple[str, ...]:
    """From the rows that `table` has, and from each one that it gets. A text calls the row `new`."""
    copy = "INSERT INTO texts (issue_id, text) SELECT new.issue_id, {} {} WHERE true ON CONFLICT DO NOTHING"
    on_insert = "; ".join(copy.format(text, "") for text in texts)
    return (
        *(copy.format(text, f"FROM {table} AS new") for text in texts),
        f"CREATE TRIGGER copy_texts_of_{table} AFTER INSERT ON {table} BEGIN {on_insert}; END",
    )


def _forget_texts(table: str) -> str:
    """An issue's names go with the last row that it has."""
    gone = (f"NOT EXISTS (SELECT 1 FROM {each} WHERE issue_id = old.issue_id)" for each in ("issue_totals", "landings"))
    return f"""CREATE TRIGGER forget_texts_of_{table} AFTER DELETE ON {table} WHEN {" AND ".join(gone)}
        BEGIN DELETE FROM texts WHERE issue_id = old.issue_id; END"""


# As a migration, it never changes.
MIGRATION = (
    "CREATE TABLE texts (number INTEGER PRIMARY KEY, issue_id TEXT, text TEXT, UNIQUE (issue_id, text))",
    *_copy_texts("runs", f"new.issue_identifier || ' ' || {_field('new', 'issue_title')}", _run_text("new")),
    *_copy_texts("tasks", f"new.identifier || ' ' || {_field('new', 'issue.title')}"),
    *_copy_texts("landings", "new.issue_identifier || ' ' || new.issue_title"),
    _forget_texts("issue_totals"),
    _forget_texts("landings"),
    f"""CREATE TRIGGER forget_text_of_run AFTER DELETE ON runs
        BEGIN DELETE FROM texts WHERE issue_id = old.issue_id AND text = {_run_text("old")}; END""",
)


@cache
def can_index() -> bool:
    with closing(sqlite3.connect(":memory:")) as db:
        try:
            db.execute(f"CREATE VIRTUAL TABLE {_INDEX}")
        except sqlite3.OperationalError:
            return False
    return True


def prepare_index(db: sqlite3.Connection) -> None:
    """Call it before any run is written. Another SQLite may have written the ledger last."""
    with db:
        db.execute("BEGIN IMMEDIATE")
        if not can_index():  # The trigger would fail. This SQLite cannot drop the index itself.
            db.execute("DROP TRIGGER IF EXISTS unindex_text")
        elif not _has_index(db):
            db.execute("DROP TABLE IF EXISTS text_index")
            db.execute(f"CREATE VIRTUAL TABLE {_INDEX}")
            db.execute(
                """CREATE TRIGGER unindex_text AFTER DELETE ON texts
                BEGIN DELETE FROM text_index WHERE rowid = old.number; END"""
            )
        index_new_texts(db)


def _has_index(db: sqlite3.Connection) -> bool:
    """One without its trigger is out of date."""
    return can_index() and bool(db.execute("SELECT 1 FROM sqlite_master WHERE name = 'unindex_text'").fetchall())


def index_new_texts(db: sqlite3.Connection) -> None:
    """Call it in a transaction."""
    if not _has_index(db):
        return
    padding = " " * (TRIGRAM - 1)  # So that each character starts a trigram.
    new = db.execute(f"SELECT number, text FROM texts WHERE {_NOT_INDEXED} ORDER BY number")
    rows = ((number, _folded(text) + padding) for number, text in new)
    db.executemany("INSERT INTO text_index (rowid, text) VALUES (?, ?)", rows)


def find_issues(db: sqlite3.Connection, text: str, max_matches: int = sys.maxsize) -> set[str] | None:
    """Their ids. None: the text occurs `max_matches` times or more."""
    if _has_index(db):
        rows = _matches(db, _folded(text)[:MAX_SEARCHED], max_matches)
    else:
        rows = db.execute("SELECT issue_id FROM texts LIMIT ?", [max_matches]).fetchall()
    return {issue_id for (issue_id,) in rows} if len(rows) < max_matches else None


def _matches(db: sqlite3.Connection, text: str, limit: int) -> list[tuple[str]]:
    if len(text) >= TRIGRAM:
        matches = "SELECT rowid AS number FROM text_index WHERE text_index MATCH :phrase"
    else:
        db.execute("CREATE VIRTUAL TABLE IF NOT EXISTS temp.trigrams USING fts5vocab(main, text_index, instance)")
        matches = "SELECT doc AS number FROM trigrams WHERE term BETWEEN :first AND :last"
    phrase = '"{}"'.format(text.replace('"', '""'))
    return db.execute(
        f"""SELECT issue_id FROM ({matches}) CROSS JOIN texts USING (number)
        UNION ALL SELECT issue_id FROM texts WHERE {_NOT_INDEXED} LIMIT :limit""",
        {"phrase": phrase, "first": text, "last": text.ljust(TRIGRAM, chr(sys.maxunicode)), "limit": limit},
    ).fetchall()


def _folded(text: str) -> str:
    return text.casefold().replace("\0", " ")  # The index takes a NUL for the end.
