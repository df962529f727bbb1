"""What the last release stored and left running goes on under this code."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.projects import as_json, printed, project, reaches, removed, workspace_of
from tests.support.repos import git
from tests.support.rig import alive, until

pytestmark = pytest.mark.upgrade


@pytest.fixture(scope="module")
def last_release():
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    if not any(cache.glob("lorenz-tests/release-*/installed")):
        pytest.skip("run scripts/install-release")
    script = Path(__file__).parents[3] / "scripts/install-release"
    return subprocess.run([script], capture_output=True, text=True, check=True).stdout.strip()


def finished_runs(rig):
    return {(run["id"], run["outcome"]) for run in rig.runs() if run["outcome"] != "running"}


def test_history_traces_parks_messages_reviews_and_a_live_run_all_go_on(make_rig, last_release):
    rig = project(make_rig, {"workspace": {"root": None}, "hooks": {"verify": "true"}})
    this_code, rig.lorenz, rig.env["TMPDIR"] = rig.lorenz, last_release, str(rig.root)
    done = rig.issue(1, "say finished-words", "commit echo one > one.txt", "usage 90 10", "done")
    sent_back = rig.issue(2, "once sh echo draft > draft.txt", "sh cat draft.txt", "done Review")
    stopped, live = rig.issue(3, "wait never"), rig.issue(4, "wait go", "commit touch four", "insist")
    accepted = rig.issue(5, "commit touch five", "sh touch leftover", "done Review")
    rig.serve()
    until("two agents that wait", lambda: len(rig.events("waiting")) == 2)
    for command in (("cancel", stopped), ("say", stopped, "mind the gap"), ("pause",)):
        assert rig.run(*command).returncode == 0
    until("four finished runs", lambda: len(finished_runs(rig)) == 4)
    until("a removal", lambda: not workspace_of(rig, done).exists())
    history, reviewed = finished_runs(rig), git(rig.repo, "rev-parse", f"lorenz/{accepted}")
    old_agent = rig.events("prompt", live)[0]["pid"]
    assert rig.run("stop", "--keep-runs").returncode == 0

    rig.lorenz, ledger = this_code, rig.state_folder / "ledger.db"
    stored = ledger.read_bytes()
    phases = {row["identifier"]: row["phase"] for row in as_json(rig, "list")["issues"]}
    assert phases == {done: "closed", sent_back: "review", accepted: "review", stopped: "parked", live: "working"}
    assert ledger.read_bytes() == stored, "a command that only reads has migrated the ledger"

    rig.serve()
    assert history <= finished_runs(rig) and rig.state()["usage_totals"]["total_tokens"] == 100
    assert "finished-words" in rig.run("logs", done).stdout and "+one" in rig.run("diff", done).stdout
    until("its branch is named", lambda: f"lorenz/{accepted}" in as_json(rig, "why", accepted)["detail"])
    rig.set_status(accepted, "Done")
    removed(rig, accepted)
    assert git(rig.repo, "rev-parse", f"lorenz/{accepted}") == reviewed
    assert Path(as_json(rig, "restore", accepted)["path"], "leftover").exists()

    rig.set_status(sent_back, "Todo")
    until("the pause holds", lambda: as_json(rig, "why", sent_back)["reason"] == "paused")
    assert rig.run("resume").returncode == 0 and rig.run("retry", stopped).returncode == 0
    until("the message", lambda: any("mind the gap" in turn["text"] for turn in rig.events("prompt", stopped)))
    until("the send-back", lambda: len(rig.events("tool", sent_back)) == 2)
    reaches(rig, sent_back, "review")
    assert printed(rig, sent_back)[-1] == git(rig.repo, "show", f"lorenz/{sent_back}:draft.txt") == "draft"

    rig.open_gate("go")
    removed(rig, live)
    assert not alive(old_agent) and len(rig.events("session/load")) == 2  # The send-back's, and the live run's.
    assert git(rig.repo, "ls-tree", "--name-only", f"lorenz/{live}", "four") == "four"


def test_a_dry_run_migrates_nothing_and_issues_without_a_workspace_are_remembered(make_rig, last_release):
    rig = project(make_rig)
    this_code, rig.lorenz = rig.lorenz, last_release
    in_review, finished = rig.issue(1, "commit touch one", "done Review"), rig.issue(2, "commit touch two", "done")
    assert rig.start("--once").wait(60) == 0
    shutil.rmtree(workspace_of(rig, in_review))
    (rig.board / f"{finished}.md").unlink()
    for rig.lorenz, flags in ((this_code, ["--dry-run"]), (last_release, [])):
        assert rig.start("--once", *flags).wait(60) == 0

    rig.lorenz = this_code
    new_card = rig.issue(2, "sh touch other", "done Review", title="Another job")
    rig.serve()
    until("its branch is named", lambda: f"lorenz/{in_review}" in reaches(rig, in_review, "review")["detail"])
    files = git(rig.repo, "ls-tree", "--name-only", reaches(rig, new_card, "review")["commit"]).split()
    assert "other" in files and "two" not in files
