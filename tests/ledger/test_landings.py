"""Landings, from the Store that writes them to the figures that are shown."""

from contextlib import closing

import pytest
from msgspec.structs import replace

from lorenz.coordinator.records.durable import DurableState
from lorenz.coordinator.storage.store import Store
from lorenz.ledger import schema, tasks
from lorenz.model.runs import Event
from lorenz.model.task import Slot
from lorenz.web.views.runs import runs_view
from tests.support.records import landed_task, run_record, write_landings, write_ledger

# A failed run, a losing slot, the slot that lands, and a reviewer that reports no cost.
RUNS = [
    run_record(1, outcome="failed", tokens=100, cost=1.0),
    run_record(2, outcome="success", tokens=200, cost=2.0),
    run_record(3, outcome="success", tokens=400, cost=4.0, slot_index=1, agent_kind="claude"),
    run_record(4, outcome="success", tokens=800, role="reviewer"),
]
FIELDS = ("agent_kind", "rounds", "time_to_land_ms", "runs", "total_tokens", "cost_usd", "unpriced_runs")


@pytest.fixture
def ledger(tmp_path):
    return write_ledger(tmp_path / "ledger.db", [])


@pytest.fixture
def store(ledger):
    with closing(Store(ledger)) as store:
        yield store


def commit(store, task=None, runs=(), **events):
    logged = [Event(at, name, "", "id-ENG-1") for name, at in events.items()]
    store.commit(DurableState(tasks={task.issue.id: task} if task else {}), runs, logged)


def outcomes(ledger, live=(), **query):
    return runs_view(ledger, live, {"outcomes": "true"} | query, "")


def listed(ledger):
    return [tuple(landing[field] for field in FIELDS) for landing in outcomes(ledger)["landings"]]


def test_a_landing_counts_all_its_runs_once_even_one_that_ends_after_it(ledger, store):
    task = landed_task(RUNS[2], 9000, rounds=2)
    commit(store, replace(task, phase="landing", since=5000), RUNS[:3], issue_landed=8000)
    assert listed(ledger) == [("claude", 2, 7000, 3, 700, 7.0, 0)]

    commit(store, task, RUNS[3:])
    commit(store)  # The finished task leaves memory, and is recalled.
    commit(store, task)

    assert listed(ledger) == [("claude", 2, 7000, 4, 1500, 7.0, 1)]
    assert outcomes(ledger)["not_landed"]["runs"] == 0


def test_a_reopened_issue_counts_from_its_last_landing_even_if_that_is_past_keeping(ledger, store):
    first, again = landed_task(RUNS[2], 8000, rounds=2), run_record(20, outcome="success", tokens=16, cost=0.5)
    commit(store, first, RUNS, issue_landed=8000)
    commit(store, replace(first, phase="review", landed=None), [again])
    assert tuple(outcomes(ledger)["not_landed"].values()) == (1, 1, 16, 0.5, 0)
    store.prune(10_000)

    commit(store, landed_task(again, 23_000, rounds=3), issue_landed=23_000)

    assert listed(ledger) == [("codex", 1, 3000, 1, 16, 0.5, 0), ("claude", 2, 7000, 4, 1500, 7.0, 1)]
    store.prune(10_000)
    assert len(listed(ledger)) == 1
    store.prune(30_000)
    assert listed(ledger) == []


def test_a_card_is_not_charged_for_the_deleted_one_whose_number_it_has(ledger, store):
    commit(store, None, RUNS[:2], issue_replaced=3000)
    commit(store, landed_task(RUNS[2], 8000, generation=1), RUNS[2:3], issue_landed=8000)

    assert listed(ledger) == [("claude", 0, 5000, 1, 400, 4.0, 0)]
    assert outcomes(ledger)["not_landed"]["cost_usd"] == 3.0


def test_tasks_that_landed_before_there_was_a_table_are_counted_with_or_without_a_daemon(tmp_path, monkeypatch):
    other = run_record(5, "ENG-2", "success", tokens=8, cost=0.25)
    with monkeypatch.context() as earlier:
        earlier.setattr(schema, "MIGRATIONS", schema.MIGRATIONS[:3])
        ledger = write_ledger(tmp_path / "ledger.db", [*RUNS, other, run_record(6, "ENG-3", "success")])
    with closing(schema.open_for_writing(ledger)) as db:
        tasks.save(db, landed_task(RUNS[2], 9000, rounds=2))
        tasks.save(db, landed_task(other, 7000))
        tasks.save(db, landed_task(run_record(6, "ENG-3"), 7000, phase="closed", landed=None))
        db.executemany("INSERT INTO events VALUES (NULL, ?, 'issue_landed', '', 'id-ENG-1')", [[1800], [8000]])
    expected = [("claude", 2, 6000, 3, 1400, 6.0, 1), ("codex", 0, 2000, 1, 8, 0.25, 0)]

    assert listed(ledger) == expected
    with schema.reading(ledger) as db:
        assert not schema.is_current(db)
    schema.prepare(ledger)
    assert listed(ledger) == expected


@pytest.mark.parametrize("migrations", [3, len(schema.MIGRATIONS)])
def test_a_branch_that_was_never_handed_in_has_the_agent_of_its_slots_latest_author(tmp_path, monkeypatch, migrations):
    runs = [
        run_record(1, outcome="failed", slot_index=1, agent_kind="gemini"),
        run_record(2, outcome="canceled", slot_index=1, agent_kind="claude"),
        run_record(3, outcome="canceled"),
        run_record(4, outcome="success", slot_index=1, role="reviewer"),
    ]
    task = landed_task(runs[1], 9000, slots={1: Slot()})
    with monkeypatch.context() as release:
        release.setattr(schema, "MIGRATIONS", schema.MIGRATIONS[:migrations])
        ledger = write_ledger(tmp_path / "ledger.db", runs)
    if migrations == 3:
        with closing(schema.open_for_writing(ledger)) as db:
            tasks.save(db, task)
    else:
        write_landings(ledger, [task])

    assert [each["agent_kind"] for each in outcomes(ledger, issue="eng-1")["landings"]] == ["claude"]


def test_the_figures_follow_the_filters_and_an_unknown_cost_is_not_zero(tmp_path):
    others = [
        run_record(10, "ENG-2", "success", tokens=30, cost=1.0, agent_kind="claude"),
        run_record(20, "ENG-3", "success", tokens=50),
        run_record(21, "ENG-4", "failed", tokens=60, cost=9.0),
    ]
    landed = [landed_task(RUNS[2], 8000, rounds=2), landed_task(others[0], 11_000), landed_task(others[1], 22_000)]
    ledger = write_landings(write_ledger(tmp_path / "ledger.db", RUNS + others), landed)

    found = outcomes(ledger, [run_record(30, "ENG-5", tokens=7)], limit="2")

    assert found["summary"] == {
        "landed": 3,
        "rounds": 2,
        "landed_without_rounds": 2,
        "median_time_to_land_ms": 2000,
        "runs": 6,
        "total_tokens": 1580,
        "cost_usd": 8,
        "cost_per_landing_usd": 2.666667,
        "unpriced_runs": 2,
    }
    assert [(each["agent_kind"], each["landed"], each["cost_per_landing_usd"]) for each in found["by_agent"]] == [
        ("claude", 2, 4.0),
        ("codex", 1, None),
    ]
    assert [each["issue_identifier"] for each in found["landings"]] == ["ENG-3", "ENG-2"]
    assert found["not_landed"] == {"issues": 2, "runs": 2, "total_tokens": 67, "cost_usd": 9.0, "unpriced_runs": 1}
    # A landing in the period brings its runs from before it.
    assert outcomes(ledger, since="1970-01-01T00:00:08Z")["summary"] == found["summary"]
    narrowed = outcomes(ledger, since="1970-01-01T00:00:09Z", agent="claude")
    assert ([each["issue_identifier"] for each in narrowed["landings"]], narrowed["not_landed"]["runs"]) == (
        ["ENG-2"],
        0,
    )
