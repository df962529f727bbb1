"""The ledger's tables, and opening it. A released migration never changes; add one."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import msgspec

from lorenz.ledger import search, totals

APPLICATION_ID = 0x4C524E5A  # "LRNZ"

MIGRATIONS: Sequence[Sequence[str]] = (
    (
        # The Coordinator's durable state. `body` is JSON here and below.
        "CREATE TABLE state (section TEXT, key TEXT, body TEXT NOT NULL, PRIMARY KEY (section, key)) WITHOUT ROWID",
        # Finished runs. `body` is a RunRecord; the other columns repeat it for queries.
        """CREATE TABLE runs (
            number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE,
            issue_id TEXT NOT NULL, issue_identifier TEXT NOT NULL, agent_kind TEXT NOT NULL,
            outcome TEXT NOT NULL, retry_attempt INTEGER NOT NULL,
            started_at INTEGER NOT NULL, ended_at INTEGER NOT NULL,
            input_tokens INTEGER NOT NULL, output_tokens INTEGER NOT NULL, total_tokens INTEGER NOT NULL,
            cost_usd REAL, body TEXT NOT NULL)""",
        "CREATE INDEX runs_by_issue ON runs (issue_id)",
        "CREATE INDEX runs_by_identifier ON runs (issue_identifier)",
        "CREATE INDEX runs_by_end ON runs (ended_at)",
        "CREATE INDEX runs_by_outcome ON runs (outcome)",
        """CREATE TABLE events (
            number INTEGER PRIMARY KEY AUTOINCREMENT, at INTEGER NOT NULL,
            type TEXT NOT NULL, message TEXT NOT NULL, issue_id TEXT)""",
        "CREATE INDEX events_by_issue ON events (issue_id)",
        "CREATE INDEX events_by_time ON events (at)",
    ),
    (
        # One row for each issue. `body` is a Task; the other columns repeat it for queries.
        """CREATE TABLE tasks (
            issue_id TEXT PRIMARY KEY, identifier TEXT NOT NULL COLLATE NOCASE, finished_at INTEGER, body TEXT NOT NULL
        )""",
        "CREATE INDEX tasks_by_identifier ON tasks (identifier)",
        "CREATE INDEX tasks_by_finish ON tasks (finished_at)",
        # The rest needs the workflow, so the Coordinator's `make_tasks` does it and removes this mark.
        "INSERT INTO state VALUES ('upgrade', '1', '{}')",
    ),
    (
        # The issues' conversations. `body` is an Entry.
        "CREATE TABLE entries (number INTEGER PRIMARY KEY, issue_id TEXT NOT NULL, body TEXT NOT NULL)",
        "CREATE INDEX entries_by_issue ON entries (issue_id)",
    ),
    (
        # One row for each landing: see landings.py. `rounds_so_far` includes those of the task's earlier landings.
        """CREATE TABLE landings (
            number INTEGER PRIMARY KEY, issue_id TEXT NOT NULL, issue_identifier TEXT NOT NULL,
            issue_title TEXT NOT NULL, generation INTEGER NOT NULL, agent_kind TEXT NOT NULL,
            branch TEXT NOT NULL, commit_id TEXT, counted_from INTEGER NOT NULL, landed_at INTEGER NOT NULL,
            rounds INTEGER NOT NULL, rounds_so_far INTEGER NOT NULL,
            started_at INTEGER, runs INTEGER NOT NULL DEFAULT 0, total_tokens INTEGER NOT NULL DEFAULT 0,
            cost_usd REAL, unpriced_runs INTEGER NOT NULL DEFAULT 0)""",
        "CREATE INDEX landings_by_issue ON landings (issue_id)",
        "CREATE INDEX landings_by_time ON landings (landed_at)",
        # With the end in it, the index alone says when each issue last ran.
        "DROP INDEX runs_by_issue",
        "CREATE INDEX runs_by_issue ON runs (issue_id, ended_at)",
        "CREATE INDEX runs_by_identifier_in_any_case ON runs (issue_identifier COLLATE NOCASE)",
        """WITH landed AS (
            SELECT *, coalesce(
                (SELECT max(at) FROM events WHERE issue_id = tasks.issue_id AND type = 'issue_landed'),
                json_extract(body, '$.since')
            ) AS landed_at FROM tasks WHERE json_type(body, '$.landed') = 'object'
        ) INSERT INTO landings (
            issue_id, issue_identifier, issue_title, generation, agent_kind, branch, commit_id,
            counted_from, landed_at, rounds, rounds_so_far
        ) SELECT issue_id, identifier, json_extract(body, '$.issue.title'), json_extract(body, '$.generation'),
            coalesce(
                nullif(json_extract(body, '$.slots."' || json_extract(body, '$.landed.slot') || '".agent_kind'), ''),
                (SELECT agent_kind FROM runs AS run WHERE run.issue_id = landed.issue_id
                    AND json_extract(run.body, '$.slot_index') = json_extract(landed.body, '$.landed.slot')
                    AND json_extract(run.body, '$.role') IS NOT 'reviewer' ORDER BY number DESC LIMIT 1),
                ''),
            json_extract(body, '$.landed.branch'),
            CASE WHEN json_extract(body, '$.landed.is_empty') THEN NULL ELSE json_extract(body, '$.landed.commit') END,
            (SELECT coalesce(max(at + (type = 'issue_landed')), 0) FROM events
                WHERE issue_id = landed.issue_id AND type IN ('issue_landed', 'issue_replaced') AND at < landed_at),
            landed_at, json_extract(body, '$.rounds'), json_extract(body, '$.rounds')
        FROM landed ORDER BY landed_at""",
        """UPDATE landings SET (started_at, runs, total_tokens, cost_usd, unpriced_runs) = (
            SELECT min(run.started_at), count(*), total(run.total_tokens), sum(run.cost_usd),
                total(run.total_tokens > 0 AND run.cost_usd IS NULL)
            FROM runs AS run
            WHERE run.issue_id = landings.issue_id AND run.started_at BETWEEN counted_from AND landed_at)""",
    ),
    (
        # With these, a question reads only the rows that it is about: see selection.py.
        "DROP INDEX runs_by_outcome",
        "CREATE INDEX runs_by_kind ON runs (agent_kind, outcome, ended_at)",
        "CREATE INDEX retries_by_kind ON runs (agent_kind, outcome, ended_at) WHERE retry_attempt > 0",
        "CREATE INDEX runs_by_tokens ON runs (agent_kind, outcome, total_tokens, ended_at)",
        "CREATE INDEX landings_by_agent ON landings (agent_kind, landed_at)",
        "CREATE INDEX landings_by_identifier ON landings (issue_identifier COLLATE NOCASE)",
        "CREATE INDEX starts_by_message ON events (message COLLATE NOCASE) WHERE type = 'run_started'",
        *totals.MIGRATION,
        *search.MIGRATION,
    ),
)


class LedgerError(Exception):
    pass


def open_for_reading(path: Path) -> sqlite3.Connection:
    try:
        db = sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)
        _version(db, path)
    except sqlite3.Error as error:
        raise explain(path, error) from None
    return db


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    """Where no daemon has run yet, the tables are there and empty. Raises LedgerError."""
    try:
        with closing(open_for_reading(path) if path.exists() and path.stat().st_size else _empty()) as db:
            yield db
    except (sqlite3.Error, msgspec.DecodeError) as error:
        raise LedgerError(f"ledger_unavailable: {path}: {error}") from None


@contextmanager
def reading_current(path: Path) -> Iterator[sqlite3.Connection]:
    """As `reading`, with the tables of this release even if no daemon of it has opened the ledger yet."""
    with reading(path) as db:
        if is_current(db):
            yield db
            return
        with closing(migrated_copy(path)) as copy:
            yield copy


def migrated_copy(path: Path) -> sqlite3.Connection:
    """In memory, for a reader that must not change a ledger of an earlier release. Raises sqlite3.Error."""
    copy = sqlite3.connect(":memory:", isolation_level=None)
    with closing(open_for_reading(path)) as db:
        db.backup(copy)
    _apply_migrations(copy, _version(copy, path))
    return copy


def without_migrating(path: Path, spare: Path) -> Path:
    """A ledger that may be prepared: `path`, or a copy at `spare` if `path` is of an earlier release."""
    delete(spare)
    with reading(path) as db:
        if is_current(db):
            return path
        spare.touch(0o600)
        with closing(sqlite3.connect(spare)) as copy:
            db.backup(copy)
    return spare


def delete(path: Path) -> None:
    for suffix in ("", "-wal", "-shm"):
        path.with_name(path.name + suffix).unlink(missing_ok=True)


def is_current(db: sqlite3.Connection) -> bool:
    return bool(db.execute("PRAGMA user_version").fetchone()[0] == len(MIGRATIONS))


def open_for_writing(path: Path) -> sqlite3.Connection:
    db = sqlite3.connect(
        f"{path.absolute().as_uri()}?mode=rw", uri=True, timeout=1, isolation_level=None, check_same_thread=False
    )
    db.execute("PRAGMA synchronous = FULL")
    return db


def prepare(path: Path) -> None:
    """Create or migrate the ledger. One that is damaged, foreign or newer is refused and left as it is."""
    try:
        if not path.exists():
            # It appears whole, so an empty file is always a sign of damage.
            draft = path.with_name(f"{path.name}.new")
            draft.unlink(missing_ok=True)
            draft.touch(0o600)
            _migrate(draft)
            for leftover in ("wal", "shm"):  # Of a ledger that was moved aside without them.
                with suppress(FileNotFoundError):
                    path.with_name(f"{path.name}-{leftover}").rename(path.with_name(f"{path.name}-{leftover}.old"))
            draft.rename(path)
        if path.stat().st_size == 0:
            raise sqlite3.DatabaseError("the file is empty")
        _migrate(path)
    except (OSError, sqlite3.Error) as error:
        raise explain(path, error) from None


def check_pages(db: sqlite3.Connection, path: Path) -> None:
    try:
        if (verdict := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(" ".join(verdict.split()))
    except sqlite3.Error as error:
        raise explain(path, error) from None


def _empty() -> sqlite3.Connection:
    db = sqlite3.connect(":memory:")
    db.executescript(";".join(statement for migration in MIGRATIONS for statement in migration))
    db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
    return db


def _migrate(path: Path) -> None:
    with closing(open_for_writing(path)) as db:
        version = _version(db, path)
        check_pages(db, path)
        db.execute("PRAGMA journal_mode = WAL")
        _apply_migrations(db, version)


def _apply_migrations(db: sqlite3.Connection, version: int) -> None:
    for number, statements in enumerate(MIGRATIONS[version:], version + 1):
        with db:
            db.execute("BEGIN IMMEDIATE")
            for statement in statements:
                db.execute(statement)
            db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            db.execute(f"PRAGMA user_version = {number}")


def _version(db: sqlite3.Connection, path: Path) -> int:
    owner, version, tables = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if tables and owner != APPLICATION_ID:
        raise LedgerError(
            f"unsupported_claim_store_schema_version: {path} is not a ledger of this Lorenz; another program, or "
            "Lorenz 0.1, wrote it. Point claim_store.path at a new file, or move this one aside."
        )
    if version > len(MIGRATIONS):
        raise LedgerError(
            f"unsupported_claim_store_schema_version: {path} has schema version {version}, and this Lorenz knows "
            f"up to {len(MIGRATIONS)}. Upgrade Lorenz, or point claim_store.path at another file."
        )
    return int(version)


def explain(path: Path, error: Exception) -> LedgerError:
    if "locking protocol" in str(error):
        fix = "That happens on a network file system: set LORENZ_STATE_DIR, or claim_store.path, to a local disk."
        return LedgerError(f"ledger_unavailable: {path}: {error}. {fix}")
    if sqlite3.sqlite_version_info < (3, 26) or "no such function: json" in str(error):
        fix = f"Use a Python whose SQLite is 3.26 or later and has JSON1. This one has {sqlite3.sqlite_version}."
        return LedgerError(f"ledger_unavailable: {path}: {error}. {fix}")
    if isinstance(error, OSError | sqlite3.OperationalError):
        return LedgerError(f"ledger_unavailable: {path}: {error}. Check the folder's permissions and free space.")
    return LedgerError(
        f"ledger_damaged: {path}: {error}. It was left as it is. Restore a backup, salvage it with "
        "`sqlite3 FILE .recover`, or move it aside to start with an empty history."
    )
