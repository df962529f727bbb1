"""Full disks, damaged ledgers and old history, under the real daemon."""

import os
import sqlite3
import subprocess
from contextlib import closing, suppress

import pytest

from tests.support.rig import until

FAST = {"polling": {"interval_ms": 200}}
DAY_MS = 86_400_000


@pytest.fixture
def rig_on_small_disk(make_rig):
    rig = make_rig(FAST)
    disk = rig.home / ".lorenz"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("mounting a small tmpfs needs root on Linux")
    yield rig
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk_is_reported_starts_nothing_and_loses_no_result(rig_on_small_disk):
    rig = rig_on_small_disk
    first = rig.issue(1, "wait full", "stream 200", "usage 90 10", "done")
    rig.serve()
    until("an agent", lambda: rig.events("waiting"))
    filler = rig.home / ".lorenz" / "filler"
    with suppress(OSError), filler.open("wb", buffering=0) as file:
        while file.write(b"x" * 4096):
            pass
    rig.open_gate("full")
    until("its run has ended", lambda: rig.is_done(first) and rig.state()["counts"]["running"] == 0)
    assert "disk is full" in rig.state()["storage_error"] and rig.http("/health")[0] == 503
    second = rig.issue(2, "done")
    until("its reason", lambda: [each["reason"] for each in rig.state()["waiting"]] == ["storage_error"])

    filler.unlink()
    until("both are on record", lambda: [run["outcome"] for run in rig.runs()] == ["success"] * 2)
    assert rig.is_done(second) and rig.runs()[1]["tokens"]["total_tokens"] == 100
    with closing(sqlite3.connect(rig.state_folder / "ledger.db")) as ledger:
        assert ledger.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        kinds = {kind for (kind,) in ledger.execute("SELECT type FROM events")}
    assert {"storage_error", "storage_recovered", "trace_unavailable"} <= kinds


def test_an_unwritable_log_only_warns(make_rig):
    rig = make_rig({"logging": {"log_file": "/dev/null/lorenz.log"}})
    name = rig.issue(1, "done")
    result = rig.run("--once")
    assert result.returncode == 0 and rig.is_done(name)
    assert result.stderr.count("warning: log_file_unavailable /dev/null/lorenz.log") == 1


def test_a_damaged_ledger_stops_the_start_and_is_left_as_it_is(make_rig):
    rig = make_rig()
    rig.issue(1, "done")
    assert rig.run("--once").returncode == 0
    ledger = rig.state_folder / "ledger.db"
    with closing(sqlite3.connect(ledger)) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    damaged = ledger.read_bytes()[:4096] + b"\xff" * (ledger.stat().st_size - 4096)
    ledger.write_bytes(damaged)
    result = rig.run("--once")
    assert result.returncode == 1 and f"ledger_damaged: {ledger}" in result.stderr and "Traceback" not in result.stderr
    assert ledger.read_bytes() == damaged


def test_old_traces_and_history_go_but_totals_and_others_traces_stay(make_rig):
    rig = make_rig({"retention": {"trace_days": 5, "history_days": 20}})
    names = [rig.issue(number, "usage 9 1", "done") for number in (1, 2, 3)]
    assert rig.run("--once").returncode == 0
    traces = rig.home / ".lorenz" / "issues"
    (traces / "OTHER-1").mkdir()
    (traces / "OTHER-1" / "trace.jsonl").touch()
    with closing(sqlite3.connect(rig.state_folder / "ledger.db")) as ledger, ledger:
        for name, days in (("BOARD-1", 30), ("BOARD-2", 10), ("OTHER-1", 99)):
            ledger.execute("UPDATE runs SET ended_at = ended_at - ? WHERE issue_id = ?", (days * DAY_MS, name))
            os.utime(traces / name / "trace.jsonl", (0, 0))
    rig.serve()
    until("the traces", lambda: sorted(path.name for path in traces.iterdir()) == ["BOARD-3", "OTHER-1"])
    assert sorted(run["issue_identifier"] for run in rig.runs()) == names[1:]
    assert rig.state()["usage_totals"]["total_tokens"] == 30


@pytest.mark.slow
def test_a_ledger_that_is_deleted_emptied_or_has_an_unreadable_row_is_never_passed_over(make_rig):
    rig = make_rig(FAST | {"retention": {"history_days": 10**12}})
    rig.serve()
    ledger = rig.state_folder / "ledger.db"
    ledger.rename(rig.root / "aside")
    rig.issue(1, "done")
    assert "deleted or replaced" in until("the error", lambda: rig.state()["storage_error"])
    (rig.root / "aside").rename(ledger)
    until("done", lambda: rig.is_done("BOARD-1"))
    assert rig.run("stop").returncode == 0 and not rig.logged("service_crashed")

    with closing(sqlite3.connect(ledger)) as db, db:
        db.execute("INSERT INTO state VALUES ('runs', 'run-9', '{}')")
    assert f"ledger_damaged: {ledger}: Object missing required field" in rig.run("--once").stderr
    ledger.write_bytes(b"")
    assert "the file is empty" in rig.run("--once").stderr


def test_a_secret_written_out_in_the_workflow_stays_out_of_the_ledger_and_still_serves_a_new_coordinator(make_rig):
    config = FAST | {"tracker": {"api_key": "written-out-in-full"}}
    rig = make_rig(config)
    rig.serve()
    rig.configure(config, "SECOND {{ issue.description }}")
    until("the reload", lambda: rig.logged("workflow_reloaded"))
    rig.save(rig.workflow, "---\ntracker: [unclosed\n---\n")
    rig.replace_service("coordinator")
    rig.issue(1, "wait never")
    assert until("a prompt", lambda: rig.events("prompt"))[0]["text"].startswith("SECOND")
    assert not any(b"written-out-in-full" in path.read_bytes() for path in rig.state_folder.glob("ledger.db*"))
