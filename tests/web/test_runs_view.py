import subprocess
import sys
from datetime import timedelta, timezone

import pytest

from lorenz.ledger.schema import LedgerError
from lorenz.web.views.runs import RunNotFound, runs_view
from lorenz.web.views.since import InvalidSince, parse_since
from tests.support.records import run_record, write_ledger


@pytest.fixture
def view(tmp_path):
    finished = [
        run_record(1, "ENG-1", "failed", tokens=100),
        run_record(2, "ENG-2", "success", tokens=400, cost=0.1, agent_kind="claude"),
        run_record(3, "ENG-1", "stalled", tokens=20, retry_attempt=1, usage_partial=True),
        run_record(4, "ENG-2", "failed", tokens=800, cost=0.2, agent_kind="claude", retry_attempt=1),
        run_record(5, "ENG-3", "canceled"),
    ]
    live = [run_record(5, "ENG-3"), run_record(6, "ENG-1", tokens=60, retry_attempt=2)]  # Run 5 has just ended.
    ledger = write_ledger(tmp_path / "ledger.db", finished)
    return lambda **query: runs_view(ledger, live, query, "/log")


def numbers(runs):
    return [int(run["id"].removeprefix("run-")) for run in runs]


def test_live_runs_come_first_and_one_that_just_ended_counts_once(view):
    reply = view(limit="3")

    assert numbers(reply["runs"]) == [6, 5, 4]
    assert reply["summary"] == {"total": 6, "running": 1, "success": 1, "failed": 2, "stalled": 1, "canceled": 1}


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"issue": "ENG-1"}, [6, 3, 1]),
        ({"issue": "eng-1"}, [6, 3, 1]),
        ({"issue": "id-ENG-2"}, [4, 2]),
        ({"issue": "' OR 1 --"}, []),
        ({"failed": "YES"}, [4, 3, 1]),
        ({"failed": "1", "issue": "ENG-1"}, [3, 1]),
        ({"failed": "false", "limit": "-1"}, [6, 5, 4, 3, 2, 1]),
        ({"agent": "claude"}, [4, 2]),
        ({"since": "1970-01-01T01:00:03.500+01:00", "agent": "codex"}, [6, 5, 3]),
        ({"since": "12h"}, [6]),
        ({"limit": "many"}, [6, 5, 4, 3, 2, 1]),
    ],
)
def test_filters(view, query, expected):
    reply = view(**query)

    assert (numbers(reply["runs"]), reply["summary"]["total"]) == (expected, len(expected))


def test_since_is_a_length_a_date_or_a_time():
    hour, east = 3_600_000, timezone(timedelta(hours=2))
    hours = {"90m": 238.5, "12h": 228, "2d": 192, "1w": 72, "999999999w": 0, "1970-01-02": 22, "1970-01-02T06:00Z": 30}

    assert {text: parse_since(text, 240 * hour, east) / hour for text in hours} == hours
    for text in ("yesterday", "12", "-1h", "2026-13-01", " "):
        with pytest.raises(InvalidSince, match="12h"):
            parse_since(text, 0, east)


def test_one_run_comes_with_the_others_of_its_issue(view):
    reply = view(id="run-3")
    run = reply["run"]

    assert numbers(reply["related_runs"]) == [6, 1]
    assert (run["outcome"], run["duration_ms"], run["ended_at"]) == ("stalled", 500, "1970-01-01T00:00:03.500Z")
    assert (run["usage_partial"], run["executor_pid"], run["log_hints"]["lorenz_log_file"]) == (True, "42", "/log")
    with pytest.raises(RunNotFound):
        view(id="run-2", failed="true")


def test_costs_add_up_and_an_unknown_cost_is_not_zero(view):
    summary = view(cost="on", retries="on")["summary"]
    fields = ("agent_kind", "run_count", "completed_count", "average_total_tokens_per_run", "estimated_cost_usd")

    assert summary["totals"] == {"run_count": 6, "total_tokens": 1380, "estimated_cost_usd": 0.3, "unpriced_runs": 3}
    assert [tuple(agent[field] for field in fields) for agent in summary["by_agent"]] == [
        ("claude", 2, 2, 600, 0.3),
        ("codex", 4, 3, 45, None),
    ]
    assert numbers(summary["top_runs"]) == [4, 2, 1, 6, 3, 5]


def test_retries_list_the_most_tried_issue_first(view):
    fields = ("issue_identifier", "attempts", "total_tokens", "latest_run_id", "latest_failure_reason")

    assert [tuple(issue[field] for field in fields) for issue in view(retries="true")["issues"]] == [
        ("ENG-1", 3, 180, "run-6", None),
        ("ENG-2", 2, 1200, "run-4", "it broke"),
    ]


def test_the_limit_is_20_and_at_most_200(tmp_path):
    ledger = write_ledger(tmp_path / "ledger.db", [run_record(number, outcome="success") for number in range(250)])

    assert [len(runs_view(ledger, (), query, "")["runs"]) for query in ({}, {"limit": "9" * 30})] == [20, 200]


def test_no_ledger_is_an_empty_history_and_a_damaged_one_is_an_error(tmp_path):
    ledger = tmp_path / "ledger.db"
    assert runs_view(ledger, (), {}, "")["runs"] == []
    assert not ledger.exists()

    ledger.write_text("not a database" * 100)
    with pytest.raises(LedgerError, match="ledger_damaged"):
        runs_view(ledger, (), {}, "")


def test_the_command_line_does_not_pay_for_tornado():
    program = "import sys, lorenz.cli.records; sys.exit('tornado' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
