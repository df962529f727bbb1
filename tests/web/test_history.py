from contextlib import closing

import pytest

from lorenz.ledger import schema, tasks
from lorenz.ledger.history import Filter
from lorenz.model.runs import Ending, Progress
from lorenz.model.task import Landed
from lorenz.model.time import DAY_MS
from lorenz.web.views.history import Showing, history, overview
from lorenz.web.views.withholding import without_private_text
from tests.support.records import landed_task, run_record, task_record, write_landings, write_ledger

HOUR = 3_600_000
NOW = 10 * DAY_MS + 12 * HOUR


def ended(number, issue, hours_ago, outcome="success", **fields):
    end = NOW - hours_ago * HOUR
    return run_record(number, issue, started_at=end - 2 * HOUR, ending=Ending(outcome, end), **fields)


LIVE = [run_record(5, "ENG-3", tokens=8, started_at=NOW - HOUR)]


@pytest.fixture
def ledger(tmp_path):
    runs = [
        ended(1, "ENG-1", 72, "failed", tokens=1000, cost=1.0),
        ended(2, "ENG-1", 23, tokens=400, cost=4.0),
        ended(3, "ENG-2", 11, "stalled", tokens=40, agent_kind="claude", issue_title="Größe 100%"),
    ]
    return write_ledger(tmp_path / "ledger.db", runs)


def test_spend_by_day_agent_and_issue_follows_the_readers_time_zone(ledger):
    found = history(ledger, LIVE, Filter(), Showing(2, 1), NOW, -2 * HOUR)

    assert [run["id"] for run in found["runs"]] == ["run-3", "run-2"]
    assert [tuple(row.values()) for row in found["by_day"]] == [
        ("1970-01-08", 1, 1000, 1.0, 0),
        ("1970-01-10", 2, 440, 4.0, 1),
        ("1970-01-11", 1, 8, None, 1),
    ]
    assert [tuple(row.values()) for row in found["by_agent"]] == [
        ("claude", 1, 40, None, 1),
        ("codex", 3, 1408, 5.0, 1),
    ]
    assert [(row["latest"]["id"], row["runs"]) for row in found["by_issue"]] == [
        ("run-2", 2),
        ("run-3", 1),
        ("run-5", 1),
    ]


@pytest.mark.parametrize(
    ("only", "runs"),
    [
        (Filter(text="GRÖSSE"), [3]),
        (Filter(text="%"), [3]),
        (Filter(text="of eng-3"), [5]),
        (Filter(text="run-2"), [2]),
        (Filter(text="RUN-5"), [5]),
        (Filter(outcome="failed"), [1]),
        (Filter(agent="codex", since=NOW - DAY_MS), [5, 2]),
    ],
)
def test_filters_narrow_every_figure(ledger, only, runs):
    found = history(ledger, LIVE, only, Showing(50), NOW, 0)

    assert [run["id"] for run in found["runs"]] == [f"run-{number}" for number in runs]
    assert found["summary"]["total"] == sum(day["runs"] for day in found["by_day"]) == len(runs)
    assert found["agents"] == ["claude", "codex"]


def test_search_finds_a_failure_and_nothing_that_needs_the_control_token(tmp_path):
    run = run_record(1, outcome="failed", progress=Progress(last_message="private words"))
    ledger = write_ledger(tmp_path / "ledger.db", [run, run_record(2, outcome="success")])

    def search(text):
        return without_private_text(history(ledger, (), Filter(text=text), Showing(50), NOW, 0))["runs"]

    assert [(each["id"], each["failure_reason"]) for each in search("It Broke")] == [("run-1", "it broke")]
    assert search("private") == []


@pytest.mark.parametrize(
    ("measure", "first", "others"),
    [
        ("cost_usd", "ENG-10", (2, 3, 950_000, None, 1)),
        ("total_tokens", "BIG", (2, 3, 1, 1.0, 0)),
        ("runs", "OFTEN", (2, 2, 3, 3.0, 0)),
    ],
)
def test_issues_are_ranked_by_the_chosen_measure_with_a_remainder(tmp_path, measure, first, others):
    priced = [run_record(number, f"ENG-{number}", "success", tokens=number, cost=number) for number in range(1, 11)]
    unpriced = [run_record(11, "BIG", "success", tokens=950_000), *(run_record(n, "OFTEN", "failed") for n in (12, 13))]
    ledger = write_ledger(tmp_path / "ledger.db", priced + unpriced)

    found = history(ledger, (), Filter(), Showing(50, measure=measure), NOW, 0)

    assert (found["by_issue"][0]["latest"]["issue_identifier"], len(found["by_issue"])) == (first, 10)
    assert tuple(found["other_issues"].values()) == others
    assert found["outcomes"] is None


def test_the_last_day_has_a_landing_that_came_before_its_first_run(tmp_path):
    runs = [ended(1, "ENG-1", 50), ended(2, "ENG-2", 30), ended(3, "ENG-3", 1)]
    landed = [landed_task(run, NOW - hours * HOUR) for run, hours in zip(runs, (25, 12, 0), strict=True)]
    ledger = write_landings(write_ledger(tmp_path / "ledger.db", runs), landed)

    assert [period["landed"] for period in overview(ledger, (), "", NOW)["periods"]] == [1, *[0] * 22, 1]


def test_the_last_day_counts_only_the_part_of_a_run_that_lies_in_it(ledger):
    periods, issues, _ = overview(ledger, LIVE, "", NOW).values()
    assert [(each["latest"]["id"], each["cost_usd"]) for each in issues] == [
        ("run-5", None),
        ("run-3", None),
        ("run-2", 5),
    ]

    def total(name):
        return sum(period[name] or 0 for period in periods)

    assert (total("ended"), total("failed"), total("unpriced_runs"), total("landed")) == (2, 1, 2, 0)
    assert (total("total_tokens"), total("cost_usd")) == pytest.approx((200 + 40 + 8, 2.0))
    assert [period["agents"] for period in periods[:2] + periods[-2:]] == [1, 0, 0, 1]


def test_the_overview_counts_every_finished_issue_and_lists_the_latest_however_many_are_open(tmp_path):
    ledger = write_ledger(tmp_path / "ledger.db", [run_record(n, f"ENG-{n}", "success", tokens=n) for n in range(300)])
    landed = Landed(slot=0, commit="abc", branch="main")
    with closing(schema.open_for_writing(ledger)) as db:
        db.execute("BEGIN")
        # The first issue to run was the last to finish, and the 136 after it are from before there were tasks.
        tasks.save(db, task_record("ENG-0", phase="landed", since=NOW, rounds=2, landed=landed))
        for number in range(137, 300):
            tasks.save(db, task_record(f"ENG-{number}", phase="review"))
        db.execute("COMMIT")

    found = overview(ledger, [run_record(300, "ENG-299"), run_record(301, "ENG-301")], "", NOW)

    names = [each["latest"]["issue_identifier"] for each in found["issues"]]
    assert (found["finished"], len(names)) == (137, 164 + 100)
    assert names[164:] == [f"ENG-{number}" for number in (0, *range(136, 37, -1))]
    assert [(each["task"], each["unpriced_runs"]) for each in found["issues"][164:166]] == [
        (
            {"phase": "landed", "state": "Todo", "since": "1970-01-11T12:00:00.000Z", "rounds": 2}
            | {"is_cancelled": False, "landed": {"commit": "abc", "branch": "main", "is_empty": False}},
            0,
        ),
        (None, 1),
    ]
    searched = overview(ledger, (), "of eng-13", NOW)
    assert (searched["finished"], len(searched["issues"])) == (8, 11)


def test_there_is_an_overview_before_any_daemon_has_run(tmp_path):
    found = overview(tmp_path / "none.db", (), "", NOW)
    assert (found["issues"], {period["ended"] for period in found["periods"]}) == ([], {0})
