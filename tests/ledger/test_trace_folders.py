import sqlite3
from contextlib import closing

import pytest

from lorenz.ledger import schema
from lorenz.ledger.traces.folders import ProjectTraces
from lorenz.model.workspaces import Owner


@pytest.fixture
def make_project(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))

    def make(name, has_run=False):
        ledger = tmp_path / ".lorenz/state" / name / "ledger.db"
        ledger.parent.mkdir(parents=True)
        schema.prepare(ledger)
        with closing(sqlite3.connect(ledger)) as db, db:
            if has_run:
                db.execute(
                    "INSERT INTO runs VALUES (1, 'run-1', 'A-1', 'A-1', 'x', 'success', 0, 0, 0, 0, 0, 0, 0, '{}')"
                )
        return ProjectTraces(str(tmp_path / "traces"), name, ledger)

    return make


def write(traces, text, generation=0):
    with traces.claim(Owner(traces.project, "A-1", generation)).trace.open("a") as trace:
        trace.write(text)


def read(traces):
    trace = traces.find("A-1").trace
    return trace.read_text() if trace.exists() else None


def leave_an_ownerless_trace(tmp_path):
    (tmp_path / "traces/A-1").mkdir(parents=True)
    (tmp_path / "traces/A-1/trace.jsonl").write_text("old ")


def test_the_first_project_has_the_usual_name_and_the_second_a_suffix(make_project):
    shop, blog = make_project("shop"), make_project("blog")
    write(shop, "shop")
    assert read(blog) is None
    write(blog, "blog")
    assert [(it.find("A-1").path.name, read(it)) for it in (shop, blog)] == [("A-1", "shop"), ("A-1+blog", "blog")]


def test_an_older_trace_belongs_to_the_project_that_ran_the_issue(make_project, tmp_path):
    shop, blog = make_project("shop", has_run=True), make_project("blog")
    leave_an_ownerless_trace(tmp_path)
    write(blog, "blog")
    write(shop, "shop")
    assert (read(shop), read(blog)) == ("old shop", "blog")


def test_an_older_trace_that_two_projects_wrote_is_lost_to_neither_and_mixed_no_further(make_project, tmp_path):
    shop, blog = make_project("shop", has_run=True), make_project("blog", has_run=True)
    leave_an_ownerless_trace(tmp_path)
    write(shop, "shop")
    assert (read(shop), read(blog), blog.owned("A-1")) == ("old shop", "old ", None)


def test_a_new_card_starts_a_new_trace_and_the_old_one_is_kept_below_it(make_project):
    shop = make_project("shop")
    write(shop, "first ")
    write(shop, "second", generation=1)
    write(shop, "late", generation=0)
    assert (read(shop), (shop.find("A-1").path / "earlier-0/trace.jsonl").read_text()) == ("second", "first late")
