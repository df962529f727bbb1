import itertools
import random
import sqlite3
from collections import Counter
from contextlib import closing

import pytest

from lorenz.coordinator.records.durable import DurableState
from lorenz.coordinator.storage import store as storage
from lorenz.coordinator.storage.store import Store
from lorenz.ledger import schema, search, tasks
from lorenz.ledger.events import find_issue_id, read_events
from lorenz.ledger.history import MEASURES, Filter, count_outcomes, open_history
from lorenz.model.runs import Ending, Event
from lorenz.web.views.history import DAY_MS, Showing, history, overview
from lorenz.web.views.runs import runs_view
from lorenz.web.views.top import count_finished
from tests.support.records import landed_task, run_record, task_record, write_landings, write_ledger

MINUTE, NOW = 60_000, 100 * DAY_MS
TITLES = ("Größe 100%", 'Say "no" OR NOT', "修复登录", "plain")
needs_index = pytest.mark.skipif(not search.can_index(), reason="it needs SQLite 3.34 with FTS5")


def varied_runs(count):
    pick = random.Random(1)
    for number in range(1, count + 1):
        end, issue = NOW - pick.randrange(3 * DAY_MS), pick.randrange(30)
        outcome = pick.choice(["success", "failed", "stalled"])
        yield run_record(
            number,
            f"ENG-{issue}",
            tokens=pick.choice([0, pick.randrange(10**6)]),
            cost=pick.choice([None, pick.randrange(400) / 4]),
            agent_kind=pick.choice(["codex", "claude"]),
            issue_title=TITLES[issue % 4],
            retry_attempt=pick.choice([0, 0, 0, 1]),
            started_at=end - MINUTE,
            ending=Ending(outcome, end, f"exit {number}" if outcome == "failed" else None),
        )


def passes(run, only):
    texts = f"{run.issue_identifier} {run.issue_title}", f"{run.id} {run.ending.error or ''}"
    return (
        any(only.text.casefold() in text.casefold() for text in texts)
        and only.issue.upper() in ("", run.issue_identifier)
        and only.agent in ("", run.agent_kind)
        and only.outcome in ("", run.ending.outcome)
        and run.ending.at >= only.since
    )


def spent(runs):
    usages = [run.progress.usage for run in runs]
    costs = [usage.cost_usd for usage in usages if usage.cost_usd is not None]
    unpriced = sum(usage.total_tokens > 0 and usage.cost_usd is None for usage in usages)
    return len(runs), sum(usage.total_tokens for usage in usages), sum(costs) if costs else None, unpriced


def grouped(runs, key):
    return [list(group) for _, group in itertools.groupby(sorted(runs, key=key), key)]


def assert_answers_follow_from(ledger, all_runs):
    texts = ("GRÖSSE", "ß", "%", '"no" or', "登录", "录", "g-1", "run-1", "exit 2", "nowhere", "a\0b")
    filters = [Filter(), Filter(agent="codex"), Filter(outcome="failed"), Filter(issue="eng-7")]
    filters += [Filter(text=text) for text in texts]
    for only in (each._replace(since=since) for each in filters for since in (0, NOW - DAY_MS - 7 * MINUTE)):
        runs = sorted((run for run in all_runs if passes(run, only)), key=lambda run: -run.ending.at)
        with open_history(ledger, (), only) as found:
            assert found.newest(5, 2) == runs[2:7], only
            assert found.outcomes() == Counter(run.ending.outcome for run in runs)
            assert found.largest(3) == sorted(runs, key=lambda run: -run.progress.usage.total_tokens)[:3]
            assert {it.latest.issue_id for it in found.retried()} == {run.issue_id for run in runs if run.retry_attempt}
            for offset in (-345 * MINUTE, 7 * MINUTE):
                days = grouped(runs, lambda run, offset=offset: (run.ending.at + offset) // DAY_MS)
                assert [day[1:] for day in found.by_day(NOW, offset)] == list(map(spent, days))
            top, others = found.top_issues("total_tokens", 3)
        issues = sorted(grouped(runs, lambda run: run.issue_id), key=lambda of: (-spent(of)[1], -of[0].ending.at))
        assert top == [(each[0], *spent(each)) for each in issues[:3]]
        assert others == (len(issues[3:]), *spent([run for each in issues[3:] for run in each]))


def indexed(ledger):
    with closing(schema.open_for_writing(ledger)) as db:
        search.prepare_index(db)
    return ledger


def test_a_ledger_goes_to_an_sqlite_that_has_no_search_index_and_comes_back(tmp_path, monkeypatch):
    runs = list(varied_runs(60))
    ledger = indexed(write_ledger(tmp_path / "ledger.db", runs[:20]))
    with monkeypatch.context() as older:
        older.setattr(search, "can_index", lambda: False)
        store = Store(indexed(ledger))
        store.prune(NOW)  # The new texts then get the numbers that the index has for the old ones.
        store.commit(DurableState(), runs[20:], ())
        assert_answers_follow_from(ledger, runs[20:])

    assert_answers_follow_from(indexed(ledger), runs[20:])


def test_answers_stay_right_as_runs_are_recorded_again_and_pruned(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "PRUNED_AT_ONCE", 40)
    runs = list(varied_runs(200))
    store = Store(ledger := indexed(write_ledger(tmp_path / "ledger.db", ())))
    store.commit(DurableState(), runs, ())
    store.commit(DurableState(), runs[:50], ())
    assert_answers_follow_from(ledger, runs)

    assert [store.prune(NOW - 1.5 * DAY_MS) for _ in range(3)] == [True, True, False]
    assert_answers_follow_from(ledger, [run for run in runs if run.ending.at >= NOW - 1.5 * DAY_MS])


@pytest.mark.parametrize("version", [1, 4])
def test_an_earlier_ledger_gives_the_same_answers(tmp_path, monkeypatch, version):
    runs = list(varied_runs(100))
    with monkeypatch.context() as earlier:
        earlier.setattr(schema, "MIGRATIONS", schema.MIGRATIONS[:version])
        ledger = write_ledger(tmp_path / "ledger.db", runs)

    assert count_outcomes(ledger).total() == 100  # Before any daemon of this release has opened it.
    schema.prepare(ledger)
    assert_answers_follow_from(indexed(ledger), runs)


@needs_index
def test_tasks_are_counted_and_found_until_they_are_pruned_and_then_nothing_is_left(tmp_path):
    run = run_record(1, outcome="failed", tokens=5, cost=0.1)
    ledger = write_landings(write_ledger(tmp_path / "ledger.db", [run]), [landed_task(run, 2000)])
    store = Store(indexed(ledger))

    def finished_after_saving(**fields):
        with closing(schema.open_for_writing(ledger)) as db:
            tasks.save(db, task_record("ENG-2", **fields))
            search.index_new_texts(db)
        return count_finished(ledger), overview(ledger, (), "of eng-2", NOW)["finished"]

    assert finished_after_saving(phase="closed", since=3000) == ({"landed": 1, "closed": 1}, 1)
    assert finished_after_saving(phase="queued") == ({"landed": 1, "closed": 0}, 0)
    assert finished_after_saving(phase="landed", since=4000) == ({"landed": 2, "closed": 0}, 1)
    store.prune(NOW)

    assert count_finished(ledger) == {"landed": 0, "closed": 0}
    with schema.reading(ledger) as db:
        tables = ("run_totals", "period_totals", "issue_totals", "texts", "text_index")
        assert [table for table in tables if db.execute(f"SELECT 1 FROM {table}").fetchone()] == []


def ledger_with_old_runs(path, count):
    """The same 30 recent runs, after that many in one hour a month ago."""
    runs = [
        run_record(n, f"OLD-{n // 2}", tokens=n % 97, cost=1.0, ending=Ending("success", NOW - 30 * DAY_MS + n * 500))
        for n in range(100, 100 + count)
    ]
    runs += varied_runs(30)
    schema.prepare(path)
    with closing(Store(indexed(path))) as store:
        store.commit(DurableState(), runs, [Event(0, "run_started", f"{it.issue_identifier} x", "0") for it in runs])
    return write_landings(path, [landed_task(run, run.ending.at) for run in runs[:count:2] + runs[-3:]])


@pytest.fixture(scope="module")
def small_and_large(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ledgers")
    return [ledger_with_old_runs(folder / f"{count}.db", count) for count in (300, 1500)]


LIVE = [run_record(9000, "ENG-1", tokens=9, started_at=NOW - MINUTE)]
RECENT = "1970-04-01"
OF_FEW_RUNS = ({"since": RECENT}, {"agent": "claude"}, {"issue": "eng-1"}, {"since": RECENT, "agent": "codex"})
RUNS_QUERIES = [
    *(
        view | only
        for view in ({}, {"cost": "1"}, {"retries": "1"})
        for only in ({}, {"failed": "1"}, {"agent": "codex"}, *OF_FEW_RUNS)
    ),
    *({"outcomes": "1"} | only for only in OF_FEW_RUNS),
    {"since": "1970-01-02"},
    {"id": "run-3", "since": "1970-01-02"},
]
HISTORY_FILTERS = [
    *(Filter(text=text) for text in ("eng-1", "exit", "nowhere", "ß", "录")),
    *(Filter(since=NOW - 7 * DAY_MS, **more) for more in ({}, {"text": "run"}, {"outcome": "success"})),
    Filter(agent="claude"),
]


def ask_of_all_runs(ledger):
    with open_history(ledger, LIVE) as found:
        return found.by_day(NOW, 60 * MINUTE), found.agents(), [found.top_issues(each, 10) for each in MEASURES]


QUESTIONS = {
    **{f"runs {query}": lambda ledger, query=query: runs_view(ledger, LIVE, query, "") for query in RUNS_QUERIES},
    **{
        f"history {only}": lambda ledger, only=only: history(ledger, LIVE, only, Showing(20), NOW, 0)
        for only in HISTORY_FILTERS
    },
    "history of all runs": ask_of_all_runs,
    "overview": lambda ledger: overview(ledger, LIVE, "", NOW),
    "overview's search": lambda ledger: overview(ledger, LIVE, "eng-1", NOW),
    "metrics": count_outcomes,
    "terminal view": count_finished,
    "issue by name": lambda ledger: [find_issue_id(ledger, name) for name in ("id-ENG-1", "eng-1", "NONE-1")],
    "issue's events": lambda ledger: read_events(ledger, 10, "id-ENG-1"),
}


@needs_index
@pytest.mark.parametrize("question", QUESTIONS)
def test_five_times_the_other_runs_cost_a_question_no_more_steps(small_and_large, monkeypatch, question):
    steps, connect = Counter(), sqlite3.connect

    def counting_connect(*arguments, **options):
        db = connect(*arguments, **options)
        db.set_progress_handler(lambda: steps.update([ledger]), 10)
        return db

    monkeypatch.setattr(sqlite3, "connect", counting_connect)
    for ledger in small_and_large:
        QUESTIONS[question](ledger)

    small, large = (steps[ledger] for ledger in small_and_large)
    assert 0 < large < small + 100  # To read each further run would take over 300 of these tens of steps.
