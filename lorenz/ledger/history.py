"""Questions about runs and landings, answered in SQL over the ledger and a daemon's live runs.

Lists come from indexes, and counts and sums from running totals. What neither can give, such as a median or a
period's costliest issues, reads the runs or landings that it counts.
"""

import json
import math
import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec

from lorenz.ledger.landings import UNPRICED, Landing
from lorenz.ledger.schema import reading_current
from lorenz.ledger.search import find_issues
from lorenz.ledger.selection import ISSUE_CONDITIONS, NOT_YET, Selection, among
from lorenz.ledger.selection import Filter as Filter
from lorenz.ledger.tasks import task_by_id
from lorenz.ledger.totals import FINISHED_AT, NO_TASK, OPEN
from lorenz.model.runs import RunRecord, Usage
from lorenz.model.task import Task

EVERYTHING = Filter()
NEWEST = "ended_at DESC, number DESC"
# The orders in which issues can be ranked. Each has an index on `issue_totals`.
MEASURES = {
    "cost_usd": "cost_usd DESC, total_tokens DESC, runs DESC, last_ended_at DESC",
    "total_tokens": "total_tokens DESC, last_ended_at DESC",
    "runs": "runs DESC, last_ended_at DESC",
}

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


@contextmanager
def open_history(ledger: Path, live: Sequence[RunRecord] = (), only: Filter = EVERYTHING) -> Iterator["History"]:
    """The runs of one moment. Raises LedgerError."""
    with reading_current(ledger) as db:
        yield History(db, live, only)


def count_outcomes(ledger: Path) -> Counter[str]:
    """Of the finished runs."""
    with open_history(ledger) as history:
        return history.outcomes()


class History:
    def __init__(self, db: sqlite3.Connection, live: Sequence[RunRecord], only: Filter) -> None:
        self._db, self._only = db, only
        self._selection = Selection(db, live, only)
        self._rows = self._selection.rows

    def find(self, run_id: str) -> RunRecord | None:
        return next(iter(self._records(self._selection.runs_with("id = :id"), id=run_id)), None)

    def newest(self, limit: int, skip: int = 0) -> list[RunRecord]:
        """Live runs first."""
        runs = self._selection.leading_runs(NEWEST, "runs_by_kind", limit + skip)
        return self._records(f"{runs} ORDER BY {NEWEST} LIMIT :limit OFFSET :skip", limit=limit, skip=skip)

    def related(self, run: RunRecord, limit: int) -> list[RunRecord]:
        runs = f"{self._selection.runs_with('issue_id = :of')} WHERE id != :id ORDER BY {NEWEST} LIMIT :limit"
        return self._records(runs, of=run.issue_id, id=run.id, limit=limit)

    def largest(self, limit: int) -> list[RunRecord]:
        """By tokens."""
        order = "total_tokens DESC, ended_at DESC"
        runs = self._selection.leading_runs(order, "runs_by_kind" if self._only.since else "runs_by_tokens", limit)
        return self._records(f"{runs} ORDER BY {order} LIMIT :limit", limit=limit)

    def outcomes(self) -> Counter[str]:
        return Counter(dict(self._rows(f"SELECT outcome, sum(runs) FROM {self._selection.totals()} GROUP BY 1")))

    def by_agent(self) -> list[AgentTotals]:
        rows = self._rows(
            f"""SELECT agent_kind, sum(runs), sum(runs * (outcome != 'running')),
                sum(input_tokens), sum(output_tokens), sum(total_tokens), sum(cost_usd), sum(unpriced_runs)
            FROM {self._selection.totals()} GROUP BY agent_kind ORDER BY agent_kind"""
        )
        return [AgentTotals(kind, runs, done, Usage(*usage), unpriced) for kind, runs, done, *usage, unpriced in rows]

    def retried(self) -> list[RetriedIssue]:
        issue_ids = self._issue_ids(f"SELECT DISTINCT issue_id FROM {self._selection.retries()}")
        # With one max() in a query, SQLite takes the bare column `id` from the row that has the maximum.
        rows = self._rows(
            f"""SELECT id, count(DISTINCT retry_attempt) AS attempts, sum(total_tokens) AS tokens, max(ended_at)
            FROM {self._selection.runs_with(among("ids"))} GROUP BY issue_id
            ORDER BY attempts DESC, tokens DESC, issue_identifier""",
            ids=json.dumps(issue_ids),
        )
        return [RetriedIssue(self._record(latest), attempts, tokens) for latest, attempts, tokens, _ in rows]

    def issues(self, text: str, most_finished: int) -> tuple[list[Spend], int]:
        """The open ones, then the latest to finish; and how many have finished in all.

        `text` is part of an identifier or a title. An issue with no run on record is counted, but has no spend.
        """
        finishes = self._finishes_of_named(text) if text else self._latest_finishes(most_finished)
        finished = sorted((key for key, at in finishes.items() if at < NOT_YET), key=lambda key: -finishes[key])
        still_open = self._spends_of([key for key, at in finishes.items() if at == NOT_YET])
        latest = sorted(self._spends_of(finished[:most_finished]), key=lambda it: -finishes[it.latest.issue_id])
        return [*still_open, *latest], len(finished) if text else self._count_finished()

    def task(self, issue_id: str) -> Task | None:
        return task_by_id(self._db, issue_id)

    def top_issues(self, measure: str, limit: int) -> tuple[list[Spend], IssuesSpend]:
        """The first by one of MEASURES, and all the others together."""
        ranking = f"ORDER BY {MEASURES[measure]} LIMIT {limit:d}"
        if self._only == EVERYTHING:
            # A live run only adds to its issue, so no other issue can be among the first.
            leaders = f"SELECT issue_id FROM issue_totals WHERE runs > 0 {ranking}"
            ids = json.dumps(self._issue_ids(f"SELECT * FROM ({leaders}) UNION SELECT issue_id FROM live"))
            top = self._spends(self._selection.runs_with(among("ids")), ranking, ids=ids)
        else:
            top = self._spends(self._selection.runs(), ranking)
        return top, self._spend_without([spend.latest.issue_id for spend in top])

    def landings(self) -> list[Landing]:
        """The latest first."""
        columns = ", ".join(Landing._fields)
        rows = self._rows(f"SELECT {columns} FROM {self._selection.landings()} ORDER BY landed_at DESC, number DESC")
        return [Landing(*row) for row in rows]

    def has_landings(self) -> bool:
        """Whatever the filter."""
        return bool(self._rows("SELECT 1 FROM landings LIMIT 1"))

    def not_landed(self) -> IssuesSpend:
        """The runs that count towards no landing."""
        return self._issues_spend(
            f"""{self._selection.runs(ISSUE_CONDITIONS)} AS run WHERE NOT EXISTS (
                SELECT 1 FROM landings INDEXED BY landings_by_issue WHERE issue_id = run.issue_id
                AND run.started_at BETWEEN counted_from AND landed_at)"""
        )

    def by_day(self, now: int, utc_offset_ms: int) -> list[tuple[str, int, int, float | None, int]]:
        """Date, runs, tokens, cost and unpriced runs. A run counts on the day when it ended."""
        return self._rows(
            f"""SELECT date((min(ended_at, :now) + :shift) / 1000, 'unixepoch'),
                sum(runs), sum(total_tokens), sum(cost_usd), sum(unpriced_runs)
            FROM {self._selection.totals(utc_offset_ms)} GROUP BY 1 ORDER BY 1""",
            now=now,
            shift=utc_offset_ms,
        )

    def first_start(self) -> int | None:
        first: int | None = self._rows(f"SELECT min(started_at) FROM {self._selection.runs()}")[0][0]
        return first

    def periods(self, start: int, now: int, count: int) -> list[Period]:
        """Equal parts of the time from `start`. What a run spent is spread evenly over its length."""
        step = math.ceil((now - start) / count)
        rows = self._rows(
            f"""WITH RECURSIVE period(t) AS (SELECT :start UNION ALL SELECT t + :step FROM period LIMIT :count),
            run AS (SELECT started_at AS a, max(min(ended_at, :now), started_at + 1) AS b,
                outcome, total_tokens, cost_usd FROM {self._selection.runs()}),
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
        return [row[0] for row in self._rows("SELECT agent_kind FROM live UNION SELECT agent_kind FROM run_totals")]

    def _latest_finishes(self, count: int) -> dict[str, int]:
        """When at least that many issues finished, by id, and NOT_YET for each open one."""
        rows = self._rows(
            f"""SELECT * FROM (
                SELECT issue_id, {FINISHED_AT} FROM issue_totals WHERE phase != '{OPEN}' ORDER BY 2 DESC LIMIT :count)
            UNION ALL SELECT issue_id, {NOT_YET} FROM tasks WHERE finished_at IS NULL
            UNION ALL SELECT issue_id, {NOT_YET} FROM live WHERE issue_id NOT IN (SELECT issue_id FROM tasks)""",
            count=count + len(self._selection.live),
        )
        return dict(rows)

    def _finishes_of_named(self, text: str) -> dict[str, int]:
        """As `_latest_finishes`, for all issues that have the text in their name."""
        named = "instr(casefold({} || ' ' || {}), casefold(:name))"
        in_run = named.format("issue_identifier", "json_extract(body, '$.issue_title')")
        in_live_run = named.format("issue_identifier", "issue_title")
        in_task = named.format("identifier", "json_extract(body, '$.issue.title')")
        rows = self._rows(
            f"""SELECT issue_id, coalesce(finished_at, {NOT_YET}) FROM tasks WHERE {among("ids")} AND {in_task}
            UNION ALL SELECT issue_id, max(ended_at) FROM (
                SELECT issue_id, ended_at FROM runs WHERE {among("ids")} AND {in_run}
                UNION ALL SELECT issue_id, ended_at FROM live WHERE {in_live_run}
            ) WHERE issue_id NOT IN (SELECT issue_id FROM tasks) GROUP BY issue_id""",
            name=text,
            ids=json.dumps(list(find_issues(self._db, text) or ())),
        )
        return dict(rows)

    def _count_finished(self) -> int:
        running_again = f"FROM issue_totals WHERE issue_id IN (SELECT issue_id FROM live) AND phase = '{NO_TASK}'"
        query = f"SELECT total(issues) - (SELECT count(*) {running_again}) FROM issue_counts WHERE phase != '{OPEN}'"
        return int(self._rows(query)[0][0])

    def _spend_without(self, issue_ids: list[str]) -> IssuesSpend:
        ids = json.dumps(issue_ids)
        if self._only != EVERYTHING:
            return self._issues_spend(f"{self._selection.runs()} WHERE NOT {among('ids')}", ids=ids)
        ((issues,),) = self._rows(
            """SELECT total(issues) + (
                SELECT count(DISTINCT issue_id) FROM live WHERE issue_id NOT IN (SELECT issue_id FROM runs)
            ) FROM issue_counts WHERE has_runs"""
        )
        ((runs, tokens, cost, unpriced),) = self._rows(
            f"""SELECT total(runs), total(total_tokens), CASE WHEN sum(priced_runs) THEN max(sum(cost_usd), 0.0) END,
                total(unpriced_runs)
            FROM (
                SELECT runs, total_tokens, cost_usd, priced_runs, unpriced_runs FROM {self._selection.totals()}
                UNION ALL SELECT -1, -total_tokens, -cost_usd, -(cost_usd IS NOT NULL), -{UNPRICED}
                FROM {self._selection.runs_with(among("ids"))})""",
            ids=ids,
        )
        return IssuesSpend(int(issues) - len(issue_ids), int(runs), int(tokens), cost, int(unpriced))

    def _issues_spend(self, runs: str, **values: object) -> IssuesSpend:
        sums = f"coalesce(sum(total_tokens), 0), sum(cost_usd), coalesce(sum({UNPRICED}), 0)"
        return IssuesSpend(*self._rows(f"SELECT count(DISTINCT issue_id), count(*), {sums} FROM {runs}", **values)[0])

    def _spends_of(self, issue_ids: list[str]) -> list[Spend]:
        runs = self._selection.runs_with(among("ids"))
        return self._spends(runs, "ORDER BY last_ended_at DESC", ids=json.dumps(issue_ids))

    def _spends(self, runs: str, order: str, **values: object) -> list[Spend]:
        rows = self._rows(
            f"""SELECT id, count(*) AS runs, sum(total_tokens) AS total_tokens, sum(cost_usd) AS cost_usd,
                sum({UNPRICED}), max(ended_at) AS last_ended_at FROM {runs} GROUP BY issue_id {order}""",
            **values,
        )
        return [Spend(self._record(latest), *spent) for latest, *spent, _ in rows]

    def _issue_ids(self, query: str) -> list[str]:
        return [issue_id for (issue_id,) in self._rows(query)]

    def _records(self, runs: str, **values: object) -> list[RunRecord]:
        return [self._record(run_id) for (run_id,) in self._rows(f"SELECT id FROM {runs}", **values)]

    def _record(self, run_id: str) -> RunRecord:
        live = self._selection.live.get(run_id)
        return live or _decode(self._rows("SELECT body FROM runs WHERE id = :id", id=run_id)[0][0])
