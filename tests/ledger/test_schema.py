import sqlite3
from contextlib import closing

import pytest

from lorenz.coordinator.storage.store import Store
from lorenz.ledger import schema
from tests.support.world import World


def columns(path):
    with closing(sqlite3.connect(path)) as db:
        return [row[1] for row in db.execute("PRAGMA table_info(events)")]


@pytest.fixture
def ledger(tmp_path):
    schema.prepare(tmp_path / "ledger.db")
    return tmp_path / "ledger.db"


def test_the_state_comes_back_as_it_was_committed(ledger):
    world, store = World(), Store(ledger)
    world.after_step = lambda _, state: store.commit(state.durable, [], [])
    world.start()
    for name in ("A-1", "A-2", "A-3"):
        world.agent_on(world.add_issue(name)).finishes_turn()
    world.agent_on("A-1").fails("boom")
    world.command("cancel", "A-2"), world.command("say", "A-2", "later")
    durable = Store(ledger).restore()
    assert durable == world.durable
    assert durable.runs and durable.tasks["A-1"].slot(0).retry and durable.tasks["A-2"].messages


def test_migrations_run_in_order_and_a_failed_one_changes_nothing(ledger, monkeypatch):
    released = schema.MIGRATIONS
    add, rename = "ALTER TABLE events ADD a", "ALTER TABLE events RENAME a TO b"
    monkeypatch.setattr(schema, "MIGRATIONS", (*released, (add,), (rename, "NOT SQL")))
    with pytest.raises(schema.LedgerError):
        schema.prepare(ledger)
    assert columns(ledger)[-1] == "a"
    monkeypatch.setattr(schema, "MIGRATIONS", (*released, (add,), (rename,)))
    schema.prepare(ledger)
    assert columns(ledger)[-1] == "b"

    monkeypatch.setattr(schema, "MIGRATIONS", released)
    for use in (schema.prepare, schema.open_for_reading):
        with pytest.raises(schema.LedgerError, match=f"{ledger} has schema version {len(released) + 2}"):
            use(ledger)


def test_another_programs_database_is_refused_and_left_as_it_is(tmp_path):
    path = tmp_path / "claims.db"
    with closing(sqlite3.connect(path)) as db:
        db.execute("CREATE TABLE claims (id)")
    before = path.read_bytes()
    with pytest.raises(schema.LedgerError, match=r"^unsupported_claim_store_schema_version"):
        schema.prepare(path)
    assert path.read_bytes() == before


def test_an_sqlite_without_json_functions_is_named_as_the_cause(ledger, monkeypatch):
    monkeypatch.setattr(schema, "MIGRATIONS", (*schema.MIGRATIONS, ("SELECT json_missing()",)))
    with pytest.raises(schema.LedgerError, match="has JSON1"):
        schema.prepare(ledger)
