"""Running totals of the ledger's runs and tasks, so that a question about all of them need not read each one.

Triggers keep them right, whoever adds, changes or deletes a row. A run must be deleted before it is inserted again,
since REPLACE fires no trigger for the row that it removes. These statements are a migration, and so never change.
"""

QUARTER_HOUR_MS = 900_000  # A day starts on one in every time zone.
NO_TASK, OPEN = "", "open"  # In `phase`, which is otherwise that of a finished task.
# An issue from before there were tasks finished when its last run ended.
FINISHED_AT = "coalesce(task_finished_at, last_ended_at)"

_RUN = "issue_id, agent_kind, outcome, ended_at, input_tokens, output_tokens, total_tokens, cost_usd"
_SUM_COLUMNS = """runs INTEGER DEFAULT 0, input_tokens INTEGER DEFAULT 0, output_tokens INTEGER DEFAULT 0,
    total_tokens INTEGER DEFAULT 0, priced_runs INTEGER DEFAULT 0, unpriced_runs INTEGER DEFAULT 0, cost_usd REAL"""


def _sums(table: str, **key: str) -> str:
    """Adds a run to one row, or takes it away. The cost is null while none of the row's runs has one."""
    return f"""INSERT INTO {table} ({", ".join(key)}, runs, input_tokens, output_tokens, total_tokens,
            priced_runs, unpriced_runs, cost_usd)
        VALUES ({", ".join(key.values())}, new.sign, new.sign * new.input_tokens, new.sign * new.output_tokens,
            new.sign * new.total_tokens, new.sign * (new.cost_usd IS NOT NULL),
            new.sign * (new.total_tokens > 0 AND new.cost_usd IS NULL), new.sign * new.cost_usd)
        ON CONFLICT ({", ".join(key)}) DO UPDATE SET runs = runs + excluded.runs,
            input_tokens = input_tokens + excluded.input_tokens, output_tokens = output_tokens + excluded.output_tokens,
            total_tokens = total_tokens + excluded.total_tokens, priced_runs = priced_runs + excluded.priced_runs,
            unpriced_runs = unpriced_runs + excluded.unpriced_runs,
            cost_usd = CASE WHEN priced_runs + excluded.priced_runs
                THEN max(coalesce(cost_usd, 0) + coalesce(excluded.cost_usd, 0), 0) END;
        DELETE FROM {table} WHERE {" AND ".join(f"{name} = {value}" for name, value in key.items())} AND runs = 0"""


def _count_run(sign: int, row: str) -> str:
    return f"INSERT INTO run_changes VALUES ({sign}, {', '.join(f'{row}.{name}' for name in _RUN.split(', '))})"


def _count_issue(sign: int, row: str) -> str:
    return f"""INSERT INTO issue_counts VALUES ({row}.phase, {row}.runs > 0, {sign})
        ON CONFLICT (phase, has_runs) DO UPDATE SET issues = issues + excluded.issues"""


def _note_task(tasks: str) -> str:
    return f"""INSERT INTO issue_totals (issue_id, task_finished_at, phase)
        SELECT issue_id, finished_at, CASE WHEN finished_at IS NULL THEN '{OPEN}'
            WHEN json_valid(body) THEN coalesce(json_extract(body, '$.phase'), 'closed') ELSE 'closed' END
        FROM tasks WHERE {tasks}
        ON CONFLICT (issue_id) DO UPDATE SET task_finished_at = excluded.task_finished_at, phase = excluded.phase
        WHERE (task_finished_at, phase) IS NOT (excluded.task_finished_at, excluded.phase)"""


_KIND = {"agent_kind": "new.agent_kind", "outcome": "new.outcome"}

MIGRATION = (
    # Of all runs, and of those that ended in the quarter of an hour from `ended_at`.
    f"""CREATE TABLE run_totals (
        agent_kind TEXT, outcome TEXT, {_SUM_COLUMNS}, PRIMARY KEY (agent_kind, outcome)) WITHOUT ROWID""",
    f"""CREATE TABLE period_totals (
        agent_kind TEXT, outcome TEXT, ended_at INTEGER, {_SUM_COLUMNS},
        PRIMARY KEY (agent_kind, outcome, ended_at)) WITHOUT ROWID""",
    # One row for each issue that has a run or a task.
    f"""CREATE TABLE issue_totals (
        issue_id TEXT PRIMARY KEY, {_SUM_COLUMNS}, last_ended_at INTEGER,
        phase TEXT DEFAULT '{NO_TASK}', task_finished_at INTEGER) WITHOUT ROWID""",
    "CREATE INDEX issues_by_cost ON issue_totals (cost_usd, total_tokens, runs, last_ended_at) WHERE runs > 0",
    "CREATE INDEX issues_by_tokens ON issue_totals (total_tokens, last_ended_at) WHERE runs > 0",
    "CREATE INDEX issues_by_runs ON issue_totals (runs, last_ended_at) WHERE runs > 0",
    f"CREATE INDEX issues_by_finish ON issue_totals ({FINISHED_AT}) WHERE phase != '{OPEN}'",
    # How many rows of `issue_totals` there are of each sort.
    """CREATE TABLE issue_counts (
        phase TEXT, has_runs INTEGER, issues INTEGER, PRIMARY KEY (phase, has_runs)) WITHOUT ROWID""",
    f"CREATE TRIGGER count_new_issue AFTER INSERT ON issue_totals BEGIN {_count_issue(1, 'new')}; END",
    f"CREATE TRIGGER count_deleted_issue AFTER DELETE ON issue_totals BEGIN {_count_issue(-1, 'old')}; END",
    f"""CREATE TRIGGER count_changed_issue AFTER UPDATE ON issue_totals
        WHEN (old.phase, old.runs > 0) != (new.phase, new.runs > 0)
        BEGIN {_count_issue(-1, "old")}; {_count_issue(1, "new")}; END""",
    # SQLite has no procedures. To insert into this view adds a run to the totals, or with a `sign` of -1 takes it away.
    f"CREATE VIEW run_changes AS SELECT 0 AS sign, {_RUN} FROM runs LIMIT 0",
    f"""CREATE TRIGGER add_up_run INSTEAD OF INSERT ON run_changes BEGIN
        {_sums("run_totals", **_KIND)};
        {_sums("period_totals", **_KIND, ended_at=f"new.ended_at - new.ended_at % {QUARTER_HOUR_MS}")};
        {_sums("issue_totals", issue_id="new.issue_id")} AND phase = '{NO_TASK}';
        UPDATE issue_totals SET last_ended_at = (SELECT max(ended_at) FROM runs WHERE issue_id = new.issue_id)
        WHERE issue_id = new.issue_id; END""",
    f"CREATE TRIGGER count_new_run AFTER INSERT ON runs BEGIN {_count_run(1, 'new')}; END",
    f"CREATE TRIGGER count_deleted_run AFTER DELETE ON runs BEGIN {_count_run(-1, 'old')}; END",
    f"""CREATE TRIGGER count_changed_run AFTER UPDATE ON runs
        BEGIN {_count_run(1, "new")}; {_count_run(-1, "old")}; END""",
    f"CREATE TRIGGER count_new_task AFTER INSERT ON tasks BEGIN {_note_task('issue_id = new.issue_id')}; END",
    f"CREATE TRIGGER count_changed_task AFTER UPDATE ON tasks BEGIN {_note_task('issue_id = new.issue_id')}; END",
    f"""CREATE TRIGGER count_deleted_task AFTER DELETE ON tasks BEGIN
        DELETE FROM issue_totals WHERE issue_id = old.issue_id AND runs = 0;
        UPDATE issue_totals SET phase = '{NO_TASK}', task_finished_at = NULL WHERE issue_id = old.issue_id; END""",
    f"INSERT INTO run_changes SELECT 1, {_RUN} FROM runs",
    _note_task("true"),
)
