import queue
from types import SimpleNamespace

import pytest

from actors.jobs import Job
from actors.wire import Letter
from lorenz.dispatcher import former_use
from lorenz.dispatcher.actor import Dispatcher
from lorenz.dispatcher.launcher import Launcher
from lorenz.hosts import removal
from lorenz.hosts.local import LocalHost
from lorenz.hosts.ownership import find_workspace
from lorenz.ledger.traces.folders import ProjectTraces
from lorenz.model.jobs import RemovalSpec
from lorenz.model.messages import ListWorkspaces, RestoreWorkspace, WorkspaceRestored, Workspaces
from lorenz.model.runs import THIS_MACHINE
from lorenz.model.settings import Hooks, WorkerSettings
from lorenz.model.workspaces import FormerUse, OwnedFolder
from tests.support import samples
from tests.support.folders import BLOG, NOBODY, SHOP, location, work_in


@pytest.fixture
def ask(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(removal, "LOW_BYTES", 0)
    replies = queue.SimpleQueue()
    dispatcher = Dispatcher(SimpleNamespace(reply=lambda _, answer: replies.put(answer)), tmp_path / "jobs", None)

    def ask(question):
        dispatcher.receive(Letter("", "", question))
        return replies.get(timeout=60)

    return ask


def test_a_removed_workspace_is_restored_until_a_listing_finds_its_time_up(ask, tmp_path, monkeypatch):
    host, root, workers = LocalHost(), "~/work", WorkerSettings()
    work_in(host, root, BLOG, "B-1")
    work_in(host, root, SHOP, "ENG-3")
    for identifier in ("ENG-1", "ENG-2"):
        work_in(host, root, SHOP, identifier)
        removal.move_aside(host, find_workspace(host, SHOP, location(root, identifier), NOBODY), SHOP)

    restored = ask(RestoreWorkspace("a", SHOP, "ENG-1", location(root), workers))
    assert restored == WorkspaceRestored("a", f"{tmp_path}/work/ENG-1")
    monkeypatch.setattr(removal, "DAY_MS", 0)
    listed = ask(ListWorkspaces("b", root, THIS_MACHINE, workers, "shop", 7))
    assert listed == Workspaces("b", (OwnedFolder(SHOP, "ENG-3"),))
    assert ask(RestoreWorkspace("c", SHOP, "ENG-2", location(root, "ENG-2"), workers)) == WorkspaceRestored("c")
    assert "$UNSET is not set" in ask(RestoreWorkspace("d", SHOP, "ENG-1", location("$UNSET"), workers)).error


@pytest.mark.parametrize("is_daemon", [True, False])
def test_a_job_starts_with_what_the_daemon_s_ledgers_say(tmp_path, monkeypatch, is_daemon):
    started, sent, read = [], FormerUse(theirs=("/sent",)), FormerUse(ours=("/read",))

    def start(_job, _link, _name, _environment, spec):
        started.append(spec.former_use)
        raise OSError("no supervisor")

    monkeypatch.setattr(Job, "start", start)
    monkeypatch.setattr(former_use, "former_use", lambda *_: read)
    monkeypatch.setenv("HOME", str(tmp_path))
    traces = ProjectTraces(str(tmp_path), "shop", tmp_path / "ledger.db") if is_daemon else tmp_path
    dispatcher = Dispatcher(None, tmp_path, Launcher(tmp_path, "", traces))
    dispatcher.in_background = lambda work: work()
    about = {"issue": samples.issue(), "owner": SHOP, "location": location("/w"), "hooks": Hooks()}

    dispatcher.receive(Letter("", "", RemovalSpec(id="job-1", **about, former_use=sent)))

    assert started == [read if is_daemon else sent]
