"""The SQL that reaches the runs which a filter lets through, and no others.

Each query names its index, because the ledger has no statistics from which SQLite could choose well.
"""

import json
import sqlite3
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

from lorenz.ledger.landings import UNPRICED
from lorenz.ledger.search import find_issues
from lorenz.ledger.totals import QUARTER_HOUR_MS
from lorenz.model.runs import RunRecord

COLUMNS = (
    "number, id, issue_id, issue_identifier, agent_kind, outcome, retry_attempt, ended_at, "
    "input_tokens, output_tokens, total_tokens, cost_usd, started_at"
)
TEXTS = "json_extract(body, '$.issue_title') AS issue_title, json_extract(body, '$.ending.error') AS failure"
NOT_YET = 1 << 62  # The `ended_at` of a live run, which sorts it first.
# The columns of `Selection.totals`, from a table of totals and from one of runs.
_SHARED = "agent_kind, outcome, input_tokens, output_tokens, total_tokens, cost_usd"
OF_TOTALS = f"{_SHARED}, runs, priced_runs, unpriced_runs"
OF_A_RUN = f"{_SHARED}, 1 AS runs, cost_usd IS NOT NULL AS priced_runs, {UNPRICED} AS unpriced_runs"


class Filter(NamedTuple):
    issue: str = ""  # An id, or an identifier in any letter case.
    failed: bool = False  # Or stalled.
    text: str = ""  # Part of an identifier, a title, a run's id or its failure, in any letter case.
    outcome: str = ""
    agent: str = ""
    since: int = 0  # Runs that ended earlier, and earlier landings, are left out.


# It answers without the control token too, so it may search only what views/withholding.py leaves in a reply.
IN_NAME = "instr(casefold(issue_identifier || ' ' || issue_title), casefold(:text))"
IN_RUN = "instr(casefold(id || ' ' || coalesce(failure, '')), casefold(:text))"
# The conditions on a run, by the field of Filter that asks for each.
KIND_CONDITIONS = {
    "failed": "outcome IN ('failed', 'stalled')",
    "outcome": "outcome = :outcome",
    "agent": "agent_kind = :agent",
}
RUN_CONDITIONS = KIND_CONDITIONS | {
    "issue": "(issue_id = :issue OR issue_identifier = :issue COLLATE NOCASE)",
    "since": "ended_at >= :since",
    "text": f"({IN_NAME} OR {IN_RUN})",
}
# Outcomes are about whole issues, so what picks out single runs does not narrow them.
ISSUE_CONDITIONS = {name: RUN_CONDITIONS[name] for name in ("issue", "agent", "since")} | {"text": IN_NAME}
LANDING_CONDITIONS = ISSUE_CONDITIONS | {"since": "landed_at >= :since"}


def outcome_of(run: RunRecord) -> str:
    return run.ending.outcome if run.ending else "running"


def among(name: str) -> str:
    """A condition on `issue_id`. The value of that name is a JSON list."""
    return f"issue_id IN (SELECT value FROM json_each(:{name}))"


class Selection:
    """The live and the finished runs that pass a filter, at one moment. It gives subqueries to use with `rows`."""

    def __init__(self, db: sqlite3.Connection, live: Iterable[RunRecord], only: Filter) -> None:
        self._db, self._only = db, only
        self._values = only._asdict()
        db.execute("PRAGMA temp_store = MEMORY")  # So that it answers on a full disk too.
        db.create_function("casefold", 1, str.casefold, deterministic=True)
        db.execute("BEGIN")
        db.execute(f"CREATE TEMP TABLE live AS SELECT {COLUMNS}, {TEXTS} FROM runs LIMIT 0")
        # A run may have ended since it was seen live.
        self.live = {run.id: run for run in live if not self.rows("SELECT 1 FROM runs WHERE id = :id", id=run.id)}
        db.executemany(f"INSERT INTO live VALUES (?, ?, ?{', ?' * COLUMNS.count(',')})", map(_row, self.live.values()))
        self._searched = self._search() if only.text else None

    def rows(self, query: str, **values: object) -> list[Any]:
        return self._db.execute(query, self._values | values).fetchall()

    def runs(self, conditions: dict[str, str] = RUN_CONDITIONS) -> str:
        if conditions is RUN_CONDITIONS and self._is_by_name:
            return self._named_runs
        return self._with_live(self._finished(conditions), conditions)

    def runs_with(self, condition: str) -> str:
        """For a condition on `id` or `issue_id`, whose index then finds them."""
        finished = f"SELECT {COLUMNS}, {TEXTS} FROM {_found_by('runs', condition)}"
        return f"(SELECT * FROM {self._with_live(finished)} WHERE {condition})"

    def retries(self) -> str:
        """The runs that were not their slot's first attempt."""
        is_retry = "retry_attempt > 0"
        runs = self.runs() if self._is_by_name else self._with_live(self._by_kind("retries_by_kind", is_retry))
        return f"(SELECT * FROM {runs} WHERE {is_retry})"

    def leading_runs(self, order: str, index: str, count: int) -> str:
        """At least the first `count` in that order, which the index has for each agent kind and outcome."""
        if self._is_by_name:
            return self.runs()
        return self._with_live(
            f"""SELECT {COLUMNS} FROM runs NOT INDEXED WHERE number IN (
                SELECT leader.number FROM {self._kinds()} AS kind CROSS JOIN runs AS leader ON leader.number IN (
                    SELECT number FROM runs INDEXED BY {index}
                    WHERE agent_kind = kind.agent_kind AND outcome = kind.outcome AND {self._period}
                    ORDER BY {order} LIMIT {count:d}))"""
        )

    def totals(self, utc_offset_ms: int | None = None) -> str:
        """Rows of OF_TOTALS, each for some of the runs. With an offset, `ended_at` is in their day in that zone."""
        splits_a_quarter = utc_offset_ms is not None and utc_offset_ms % QUARTER_HOUR_MS
        if self._is_by_name or splits_a_quarter:
            return f"(SELECT {OF_A_RUN}, ended_at FROM {self.runs()})"
        live = f"SELECT {OF_A_RUN}, ended_at FROM live WHERE {self.where(RUN_CONDITIONS)}"
        return f"({live} UNION ALL {self._finished_totals(by_time=utc_offset_ms is not None)})"

    def landings(self) -> str:
        if self._only.issue or self._searched is not None:
            source = self._by_name("landings")
        else:
            index = "landings_by_agent" if self._only.agent else "landings_by_time"
            source = f"landings INDEXED BY {index} WHERE landed_at >= :since"
        return f"(SELECT * FROM {source} AND {self.where(LANDING_CONDITIONS)})"

    def where(self, conditions: dict[str, str]) -> str:
        return " AND ".join(sql for name, sql in conditions.items() if self._values[name]) or "true"

    @property
    def _is_by_name(self) -> bool:
        """The running totals know nothing of such a filter."""
        return bool(self._only.issue or self._only.text)

    @property
    def _period(self) -> str:
        return RUN_CONDITIONS["since"] if self._only.since else "true"

    @cached_property
    def _named_runs(self) -> str:
        """A copy, so that each run's texts are parsed once for all of a page's figures."""
        self.rows(f"CREATE TEMP TABLE named AS SELECT * FROM {self._with_live(self._finished(RUN_CONDITIONS))}")
        return "named"

    def _search(self) -> set[str] | None:
        """None: it is quicker to look at each run that the rest of the filter lets through."""
        others = self.rows(f"SELECT total(runs) FROM ({self._finished_totals(by_time=False)})")[0][0]
        found = find_issues(self._db, self._only.text, max_matches=int(others) + 1)
        self._values["searched"] = json.dumps(list(found or ()))
        return found

    def _with_live(self, finished: str, conditions: dict[str, str] = RUN_CONDITIONS) -> str:
        wanted = self.where(conditions)
        return f"""(SELECT {COLUMNS} FROM live WHERE {wanted}
            UNION ALL SELECT {COLUMNS} FROM ({finished}) WHERE {wanted})"""

    def _finished(self, conditions: dict[str, str]) -> str:
        if self._only.issue or self._searched is not None:
            return f"SELECT {COLUMNS}, {TEXTS} FROM {self._by_name('runs')}"
        return self._by_kind("runs_by_kind", conditions=conditions)

    def _by_name(self, table: str) -> str:
        return _found_by(table, RUN_CONDITIONS["issue"] if self._only.issue else among("searched"))

    def _by_kind(self, index: str, condition: str = "true", conditions: dict[str, str] = RUN_CONDITIONS) -> str:
        return f"""SELECT {COLUMNS}, {TEXTS} FROM {self._kinds(conditions)} CROSS JOIN runs INDEXED BY {index}
            USING (agent_kind, outcome) WHERE {self._period} AND {condition}"""

    def _kinds(self, conditions: dict[str, str] = RUN_CONDITIONS) -> str:
        """The pairs of an agent kind and an outcome that the filter lets through."""
        wanted = self.where({name: sql for name, sql in conditions.items() if name in KIND_CONDITIONS})
        return f"(SELECT agent_kind, outcome FROM run_totals WHERE {wanted})"

    def _finished_totals(self, by_time: bool) -> str:
        if not (self._only.since or by_time):
            return f"SELECT {OF_TOTALS}, NULL FROM run_totals WHERE {self.where(KIND_CONDITIONS)}"
        first_whole_quarter = self._only.since + -self._only.since % QUARTER_HOUR_MS
        before_that = self._by_kind("runs_by_kind", f"ended_at < {first_whole_quarter:d}")
        return f"""SELECT {OF_TOTALS}, ended_at FROM {self._kinds()} CROSS JOIN period_totals
            USING (agent_kind, outcome) WHERE ended_at >= :since
            UNION ALL SELECT {OF_A_RUN}, ended_at FROM ({before_that})"""


def _found_by(table: str, condition: str) -> str:
    """What follows FROM. Whatever conditions are added, only this one picks the index."""
    return f"{table} NOT INDEXED WHERE number IN (SELECT number FROM {table} WHERE {condition})"


def _row(run: RunRecord) -> tuple[object, ...]:
    usage = run.progress.usage
    return (
        *(int(run.id.rpartition("-")[2]), run.id, run.issue_id, run.issue_identifier, run.agent_kind),
        *(outcome_of(run), run.retry_attempt, run.ending.at if run.ending else NOT_YET),
        *(usage.input_tokens, usage.output_tokens, usage.total_tokens, usage.cost_usd),
        *(run.started_at, run.issue_title, run.ending and run.ending.error),
    )
