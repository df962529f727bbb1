import json
import sqlite3
from contextlib import closing

import pytest

from lorenz.ledger.former_use import former_use
from lorenz.ledger.schema import APPLICATION_ID, MIGRATIONS
from lorenz.model.workspaces import FormerUse


@pytest.fixture
def make_ledger(tmp_path, monkeypatch):
    """In the first version of the format, which is the one that has runs in folders with no owner."""
    monkeypatch.setenv("HOME", str(tmp_path))

    def make(project, *runs, host="", then=""):
        path = tmp_path / ".lorenz/state" / project / "ledger.db"
        path.parent.mkdir(parents=True)
        with closing(sqlite3.connect(path)) as db, db:
            db.executescript(";".join([*MIGRATIONS[0], f"PRAGMA application_id = {APPLICATION_ID}", then]))
            for at, workspace in runs:
                body = json.dumps({"worker_host": host, "progress": {"workspace_path": workspace}}, separators=",:")
                row = "NULL, ?, '1', 'ENG-1', 'claude', 'success', 0, ?, 99, 0, 0, 0, NULL, ?"
                db.execute(f"INSERT INTO runs VALUES ({row})", (f"run-{at}", at, body))
        return path

    return make


def test_a_folder_goes_with_all_its_slots_to_the_project_that_ran_in_it_last(make_ledger):
    shop = make_ledger("shop", (1, "/w/ENG-1/0"), (4, "/old/ENG-1"), (5, None))
    blog = make_ledger("blog", (2, "/w/ENG-1/1"), (3, "/old/ENG-1"), then="PRAGMA user_version = 99")
    make_ledger("far", (9, "/w/ENG-1"), host="far")

    assert former_use(shop, "ENG-1", "") == FormerUse(("/old/ENG-1",), ("/w/ENG-1/0", "/w/ENG-1/1"))
    assert former_use(blog, "ENG-1", "") == FormerUse(("/w/ENG-1/0", "/w/ENG-1/1"), ("/old/ENG-1",))
    assert former_use(shop, "ENG-1", "far") == FormerUse((), ("/w/ENG-1",))
    assert former_use(shop, "ENG-2", "") == FormerUse()


def test_a_run_of_an_older_daemon_counts_while_it_is_live(make_ledger):
    run = {"issue": {"identifier": "ENG-1"}, "site": {"worker": {}, "workspace": "/w/ENG-1"}, "started_at": 2}
    make_ledger("blog", then=f"INSERT INTO state VALUES ('runs', 'run-1', '{json.dumps(run)}')")

    assert former_use(make_ledger("shop", (1, "/w/ENG-1")), "ENG-1", "") == FormerUse((), ("/w/ENG-1",))


def test_a_damaged_ledger_keeps_its_folders_and_a_foreign_one_has_none(make_ledger, tmp_path):
    shop = make_ledger("shop", (1, "/ours/ENG-1"))
    make_ledger("foreign", (2, "/ours/ENG-1"), then="PRAGMA application_id = 1")
    make_ledger("empty").write_bytes(b"")
    damaged = make_ledger("damaged", (3, "/w/ENG-1/0"), (4, "/w/ENG-10"))
    damaged.write_bytes(content := bytes(200) + damaged.read_bytes()[200:])

    assert former_use(shop, "ENG-1", "") == FormerUse(("/ours/ENG-1",), ("/w/ENG-1/0",))
    assert former_use(tmp_path / "none.db", "ENG-1", "").ours == ()
    assert damaged.read_bytes() == content and not (tmp_path / "none.db").exists()
