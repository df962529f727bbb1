"""Questions about runs and landings, answered in SQL over the ledger and a daemon's live runs."""

import math
import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from lorenz.ledger.landings import UNPRICED, Landing
from lorenz.ledger.schema import reading, reading_current
from lorenz.ledger.tasks import task_by_id
from lorenz.model.runs import RunRecord, Usage
from lorenz.model.task import Task

COLUMNS = (
    "number, id, issue_id, issue_identifier, agent_kind, outcome, retry_attempt, ended_at, "
    "input_tokens, output_tokens, total_tokens, cost_usd, started_at"
)
NOT_YET = 1 << 62  # The `ended_at` of a live run, which sorts it first.
# The orders in which issues can be ranked.
MEASURES = {"cost_usd": "cost DESC, tokens DESC, runs DESC", "total_tokens": "tokens DESC", "runs": "runs DESC"}

_decode = msgspec.json.Decoder(RunRecord).decode


class AgentTotals(NamedTuple):
    agent_kind: str
    runs: int
    finished: int
    usage: Usage
    unpriced_runs: int


class RetriedIssue(NamedTuple):
    latest: RunRecord
    attempts: int
    total_tokens: int


class Filter(NamedTuple):
    issue: str = ""  # An id, or an identifier in any letter case.
    failed: bool = False  # Or stalled.
    text: str = ""  # Part of an identifier, a title, a run's id or its failure, in any letter case.
    outcome: str = ""
    agent: str = ""
    since: int = 0  # Runs that ended earlier, and earlier landings, are left out.


class Spend(NamedTuple):
    latest: RunRecord
    runs: int
    total_tokens: int
    cost_usd: float | None
    unpriced_runs: int


class IssuesSpend(NamedTuple):
    issues: int
    runs: int
    total_tokens: int
    cost_usd: float | None
    unpriced_runs: int


class Period(NamedTuple):
    start: int
    ended: int  # Runs.
    failed: int
    agents: float  # At work, on average.
    total_tokens: float
    cost_usd: float | None
    unpriced_runs: int  # Of those that ended in it, or are live at its end.


# It answers without the control token too, so it may search only what views/withholding.py leaves in a reply.
IN_NAME = "instr(casefold(issue_identifier || ' ' || issue_title), casefold(:text))"
IN_RUN = "instr(casefold(id || ' ' || coalesce(failure, '')), casefold(:text))"
CONDITIONS = {
    "issue": "(issue_id = :issue OR issue_identifier = :issue COLLATE NOCASE)",
    "failed": "outcome IN ('failed', 'stalled')",
    "text": f"({IN_NAME} OR {IN_RUN})",
    "outcome": "outcome = :outcome",
    "agent": "agent_kind = :agent",
    "since": "ended_at >= :since",
}
# Outcomes are about whole issues, so what picks out single runs does not narrow them.
ISSUE_CONDITIONS = {name: CONDITIONS[name] for name in ("issue", "agent", "since")} | {"text": IN_NAME}
LANDING_CONDITIONS = ISSUE_CONDITIONS | {"since": "landed_at >= :since"}
EVERYTHING = Filter()


def outcome_of(run: RunRecord) -> str:
    return run.ending.outcome if run.ending else "running"


@contextmanager
def open_history(ledger: Path, live: Sequence[RunRecord] = (), only: Filter = EVERYTHING) -> Iterator["History"]:
    """The runs of one moment. Raises LedgerError."""
    with reading(ledger) as db:
        yield History(db, live, only)


@contextmanager
def open_outcomes(ledger: Path, live: Sequence[RunRecord], only: Filter) -> Iterator["History"]:
    """As `open_history`, for questions about landings, which a ledger of an earlier release has no table for."""
    with reading_current(ledger) as db:
        yield History(db, live, only)


def count_outcomes(ledger: Path) -> Counter[str]:
    """Of the finished runs."""
    with open_history(ledger) as history:
        return history.outcomes()


class History:
    def __init__(self, db: sqlite3.Connection, live: Sequence[RunRecord], only: Filter) -> None:
        self._db = db
        self._values = only._asdict()
        self._filter = self._where(CONDITIONS)
        self._runs = _runs_where(self._filter)
        db.execute("PRAGMA temp_store = MEMORY")  # So that it answers on a full disk too.
        db.create_function("casefold", 1, str.casefold, deterministic=True)
        db.execute("BEGIN")
        texts = "json_extract(body, '$.issue_title') AS issue_title, json_extract(body, '$.ending.error') AS failure"
        no_texts = "NULL AS issue_title, NULL AS failure"
        db.execute(f"CREATE TEMP VIEW ended AS SELECT {COLUMNS}, {texts if only.text else no_texts} FROM runs")
        db.execute("CREATE TEMP TABLE live AS SELECT * FROM ended LIMIT 0")
        # A run may have ended since it was seen live.
        self._live = {run.id: run for run in live if not self._rows("SELECT 1 FROM runs WHERE id = :id", id=run.id)}
        db.executemany(f"INSERT INTO live VALUES (?, ?, ?{', ?' * COLUMNS.count(',')})", map(_row, self._live.values()))

    def find(self, run_id: str) -> RunRecord | None:
        return next(iter(self._records("WHERE id = :id", id=run_id)), None)

    def newest(self, limit: int, skip: int = 0) -> list[RunRecord]:
        """Live runs first."""
        return self._records("ORDER BY ended_at DESC, number DESC LIMIT :limit OFFSET :skip", limit=limit, skip=skip)

    def related(self, run: RunRecord, limit: int) -> list[RunRecord]:
        clause = "WHERE issue_id = :of AND id != :id ORDER BY ended_at DESC, number DESC LIMIT :limit"
        return self._records(clause, of=run.issue_id, id=run.id, limit=limit)

    def largest(self, limit: int) -> list[RunRecord]:
        """By tokens."""
        return self._records("ORDER BY total_tokens DESC, ended_at DESC LIMIT :limit", limit=limit)

    def outcomes(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for table in ("live", "ended"):  # Apart, so that the ledger's index answers alone.
            counts.update(dict(self._rows(f"SELECT outcome, count(*) FROM {table} WHERE {self._filter} GROUP BY 1")))
        return counts

    def by_agent(self) -> list[AgentTotals]:
        rows = self._rows(
            f"""SELECT agent_kind, count(*), sum(outcome != 'running'),
                sum(input_tokens), sum(output_tokens), sum(total_tokens), sum(cost_usd), sum({UNPRICED})
            FROM {self._runs} GROUP BY agent_kind ORDER BY agent_kind"""
        )
        return [AgentTotals(kind, runs, done, Usage(*usage), unpriced) for kind, runs, done, *usage, unpriced in rows]

    def retried(self) -> list[RetriedIssue]:
        # With one max() in a query, SQLite takes the bare column `id` from the row that has the maximum.
        rows = self._rows(
            f"""SELECT id, count(DISTINCT retry_attempt) AS attempts, sum(total_tokens) AS tokens, max(ended_at)
            FROM {self._runs} GROUP BY issue_id HAVING sum(retry_attempt) > 0
            ORDER BY attempts DESC, tokens DESC, issue_identifier"""
        )
        return [RetriedIssue(self._record(latest), attempts, tokens) for latest, attempts, tokens, _ in rows]

    def issues(self, text: str, most_finished: int) -> tuple[list[Spend], int]:
        """Those in hand, then the latest to finish; and how many have finished in all.

        `text` is part of an identifier or a title. An issue with no run on record is counted, but has no spend.
        """
        named = "instr(casefold({} || ' ' || {}), casefold(:name))" if text else "true"
        in_run = named.format("issue_identifier", "json_extract(body, '$.issue_title')")
        in_live_run = named.format("issue_identifier", "issue_title")
        in_task = named.format("identifier", "json_extract(body, '$.issue.title')")
        # An issue from before there were tasks finished when its last run ended.
        self._rows(
            f"""CREATE TEMP TABLE issue AS
            SELECT issue_id, coalesce(finished_at, :not_yet) AS finished_at FROM tasks WHERE {in_task}
            UNION ALL SELECT issue_id, max(last) FROM (
                SELECT issue_id, max(ended_at) AS last FROM runs WHERE {in_run} GROUP BY issue_id
                UNION ALL SELECT issue_id, ended_at FROM live WHERE {in_live_run}
            ) WHERE issue_id NOT IN (SELECT issue_id FROM tasks) GROUP BY issue_id""",
            name=text,
            not_yet=NOT_YET,
        )
        finished = f"FROM issue WHERE finished_at < {NOT_YET}"
        latest = f"SELECT issue_id {finished} ORDER BY finished_at DESC LIMIT :most"
        order = [issue_id for (issue_id,) in self._rows(latest, most=most_finished)]
        in_hand = self._spends_of([row[0] for row in self._rows(f"SELECT * FROM issue WHERE finished_at = {NOT_YET}")])
        done = sorted(self._spends_of(order), key=lambda spend: order.index(spend.latest.issue_id))
        return [*in_hand, *done], self._rows(f"SELECT count(*) {finished}")[0][0]

    def task(self, issue_id: str) -> Task | None:
        return task_by_id(self._db, issue_id)

    def top_issues(self, measure: str, limit: int) -> tuple[list[Spend], IssuesSpend]:
        """The first by one of MEASURES, and all the others together."""
        top = self._spends(f"GROUP BY issue_id ORDER BY {MEASURES[measure]}, last DESC LIMIT :limit", limit=limit)
        among, ids = _listed([spend.latest.issue_id for spend in top])
        return top, self._issues_spend(f"{self._runs} WHERE issue_id NOT IN ({among})", **ids)

    def landings(self) -> list[Landing]:
        """The latest first."""
        columns, wanted = ", ".join(Landing._fields), self._where(LANDING_CONDITIONS)
        rows = self._rows(f"SELECT {columns} FROM landings WHERE {wanted} ORDER BY landed_at DESC, number DESC")
        return [Landing(*row) for row in rows]

    def has_landings(self) -> bool:
        """Whatever the filter."""
        return bool(self._rows("SELECT 1 FROM landings LIMIT 1"))

    def not_landed(self) -> IssuesSpend:
        """The runs that count towards no landing."""
        return self._issues_spend(
            f"""{_runs_where(self._where(ISSUE_CONDITIONS))} AS run WHERE NOT EXISTS (
                SELECT 1 FROM landings WHERE issue_id = run.issue_id
                AND run.started_at BETWEEN counted_from AND landed_at)"""
        )

    def by_day(self, now: int, utc_offset_ms: int) -> list[tuple[str, int, int, float | None, int]]:
        """Date, runs, tokens, cost and unpriced runs. A run counts on the day when it ended."""
        return self._rows(
            f"""SELECT date((min(ended_at, :now) + :shift) / 1000, 'unixepoch'),
                count(*), sum(total_tokens), sum(cost_usd), sum({UNPRICED})
            FROM {self._runs} GROUP BY 1 ORDER BY 1""",
            now=now,
            shift=utc_offset_ms,
        )

    def first_start(self) -> int | None:
        first: int | None = self._rows(f"SELECT min(started_at) FROM {self._runs}")[0][0]
        return first

    def periods(self, start: int, now: int, count: int) -> list[Period]:
        """Equal parts of the time from `start`. What a run spent is spread evenly over its length."""
        step = math.ceil((now - start) / count)
        rows = self._rows(
            f"""WITH RECURSIVE period(t) AS (SELECT :start UNION ALL SELECT t + :step FROM period LIMIT :count),
            run AS (SELECT started_at AS a, max(min(ended_at, :now), started_at + 1) AS b,
                outcome, total_tokens, cost_usd FROM {self._runs}),
            part AS (SELECT *, 1.0 * min(b, t + :step) - max(a, t) AS length,
                outcome != 'running' AND b <= t + :step AS ends
                FROM run CROSS JOIN period ON a < t + :step AND b > t)
            SELECT t, sum(ends), sum(ends AND outcome IN ('failed', 'stalled')), sum(length) / :step,
                sum(total_tokens * length / (b - a)), sum(cost_usd * length / (b - a)),
                sum({UNPRICED} AND b <= t + :step) FROM part GROUP BY t""",
            start=start,
            now=now,
            count=count,
            step=step,
        )
        found = {row[0]: Period(*row) for row in rows}
        return [found.get(at, Period(at, 0, 0, 0, 0, None, 0)) for at in range(start, start + step * count, step)]

    def agents(self) -> list[str]:
        """All that have ever run, whatever the filter."""
        return [row[0] for row in self._rows("SELECT agent_kind FROM live UNION SELECT agent_kind FROM ended")]

    def _where(self, conditions: dict[str, str]) -> str:
        return " AND ".join(sql for name, sql in conditions.items() if self._values[name]) or "true"

    def _issues_spend(self, runs: str, **values: object) -> IssuesSpend:
        sums = f"coalesce(sum(total_tokens), 0), sum(cost_usd), coalesce(sum({UNPRICED}), 0)"
        return IssuesSpend(*self._rows(f"SELECT count(DISTINCT issue_id), count(*), {sums} FROM {runs}", **values)[0])

    def _spends_of(self, issue_ids: Sequence[str]) -> list[Spend]:
        among, ids = _listed(issue_ids)
        return self._spends(f"WHERE issue_id IN ({among}) GROUP BY issue_id ORDER BY last DESC", **ids)

    def _spends(self, clause: str, **values: object) -> list[Spend]:
        rows = self._rows(
            f"""SELECT id, count(*) AS runs, sum(total_tokens) AS tokens, sum(cost_usd) AS cost, sum({UNPRICED}),
                max(ended_at) AS last FROM {self._runs} {clause}""",
            **values,
        )
        return [Spend(self._record(latest), *spent) for latest, *spent, _ in rows]

    def _records(self, clause: str, **values: object) -> list[RunRecord]:
        rows = self._rows(f"SELECT id, ended_at, number, total_tokens FROM {self._runs} {clause}", **values)
        return [self._record(row[0]) for row in rows]

    def _record(self, run_id: str) -> RunRecord:
        return self._live.get(run_id) or _decode(self._rows("SELECT body FROM runs WHERE id = :id", id=run_id)[0][0])

    def _rows(self, query: str, **values: object) -> list[Any]:
        return self._db.execute(query, self._values | values).fetchall()


def _runs_where(condition: str) -> str:
    return f"(SELECT * FROM live WHERE {condition} UNION ALL SELECT * FROM ended WHERE {condition})"


def _listed(issue_ids: Sequence[str]) -> tuple[str, dict[str, str]]:
    """The placeholders of an `IN` list, and their values."""
    ids = {f"id{number}": issue_id for number, issue_id in enumerate(issue_ids)}
    return ", ".join(f":{name}" for name in ids), ids


def _row(run: RunRecord) -> tuple[object, ...]:
    usage = run.progress.usage
    return (
        *(int(run.id.rpartition("-")[2]), run.id, run.issue_id, run.issue_identifier, run.agent_kind),
        *(outcome_of(run), run.retry_attempt, run.ending.at if run.ending else NOT_YET),
        *(usage.input_tokens, usage.output_tokens, usage.total_tokens, usage.cost_usd),
        *(run.started_at, run.issue_title, run.ending and run.ending.error),
    )
