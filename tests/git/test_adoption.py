"""Workspaces and branches from before there was a home repository, laid out as that release left them."""

import hashlib
import json
import sqlite3
from contextlib import closing

import pytest

from lorenz.git.adoption import slots_run
from lorenz.ledger.schema import MIGRATIONS
from lorenz.model.runs import Progress
from tests.support.checkouts import BRANCH, Project
from tests.support.records import run_record, write_ledger
from tests.support.repos import commit, sh


def note_run(project, identifier="A-1", workspace_path="/somewhere"):
    body = json.dumps({"slot_index": 0, "ensemble_size": 1, "progress": {"workspace_path": workspace_path}})
    with closing(sqlite3.connect(project.ledger)) as db, db:
        db.executescript(";".join(MIGRATIONS[0]))
        row = (1, "run-1", f"id-{identifier}", identifier, "claude", "success", 0, 0, 0, 0, 0, 0, None, body)
        db.execute(f"INSERT INTO runs VALUES ({', '.join('?' * len(row))})", row)


def keep_branch(project, name=BRANCH, file="old", start="main"):
    project.sh(f"git switch -qc {name} {start}")
    commit(project.repo, file)
    project.sh("git switch -q main")


def test_a_workspace_goes_on_and_loses_its_way_into_the_user_s_folder(project):
    workspace = project.workspace()
    notes = project.folder / "root/.lorenz/workspaces/A-1"
    notes.mkdir(parents=True)
    note = {"source": project.source, "cache": "/unused", "branch": BRANCH, "slot": 0}
    (notes / "checkout").write_text(json.dumps(note))
    project.sh(f'git clone -q "$PWD" {workspace.path}')
    workspace.sh(f"git switch -qc {BRANCH}; git update-ref refs/lorenz/start HEAD; echo HOOK > .env; sleep 0.02")
    (notes / "baseline").write_text("{}")
    commit(workspace.path, "first")
    workspace.sh("git push -q origin HEAD; git update-ref refs/lorenz-sent HEAD; echo draft > draft")
    project.sh(f"git switch -q {BRANCH}; echo mine > mine; git add mine; git commit -qm mine; git switch -q main")

    assert workspace.checkout.exists() and "A person changed" in workspace.start()
    assert not workspace.sh("! git push origin HEAD:leak 2>/dev/null; find . -type f -links +1")
    commit(workspace.path, "second")
    workspace.collect()
    assert project.files() == {"first", "mine"}
    assert workspace.hand_off().branch == BRANCH and project.files() == {"first", "mine", "second", "draft"}


def test_the_project_that_ran_the_issue_goes_on_from_its_branch_and_from_those_beside_it(project):
    note_run(project)
    keep_branch(project)
    keep_branch(project, f"{BRANCH}+0123abcd", "beside", BRANCH)
    keep_branch(project, f"{BRANCH}+other-0123abcd", "other", f"{BRANCH}+0123abcd")
    assert project.start("A-2", blockers=["A-1"]).sh("ls").split() == ["README", "beside", "old"]
    workspace = project.start()
    commit(workspace.path, "new")
    workspace.collect()
    assert project.files() == {"old"}
    assert workspace.hand_off().branch == BRANCH and project.files() == {"old", "beside", "new"}


@pytest.mark.parametrize("stranger", ["another project", "a later card", "a run that made no workspace"])
def test_nobody_else_does(project, tmp_path, stranger):
    note_run(project, workspace_path=None if "no workspace" in stranger else "/somewhere")
    keep_branch(project)
    asker = Project(tmp_path, project.repo, name="blog") if "project" in stranger else project
    workspace = asker.start(generation=int("card" in stranger))
    commit(workspace.path, "new")
    assert project.files(workspace.hand_off().branch) == {"new"} and project.files() == {"old"}


def test_a_url_s_branch_comes_from_the_former_cache(project, user_home):
    note_run(project)
    project.sh("git clone -q --bare . ../hub.git")
    project.source = (project.folder / "hub.git").as_uri()
    keep_branch(project)
    cache = user_home / f".lorenz/repos/hub-{hashlib.sha256(project.source.encode()).hexdigest()[:8]}.git"
    project.sh(f"git clone -q --bare . {cache}")
    assert (project.start() / "old").exists() and sh(project.home, f"git show {BRANCH}:old") == "old"


def test_a_reviewers_run_is_no_run_of_slot_0(tmp_path):
    fields = {"outcome": "success", "progress": Progress(workspace_path="/w")}
    runs = [run_record(1, slot_index=1, ensemble_size=2, **fields), run_record(2, role="reviewer", **fields)]
    assert slots_run(str(write_ledger(tmp_path / "runs.db", runs)), "id-ENG-1") == [(1, 2)]
