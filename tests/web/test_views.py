import pytest

from lorenz.model.daemon import Endpoint, LockRecord
from lorenz.model.snapshot import IssueRef, Retrying, Waiting
from lorenz.web.guard import Guard
from lorenz.web.views.state import daemon_view, issue_view, state_view
from lorenz.web.views.stdout import stdout_view
from lorenz.web.views.why import daemon_why
from tests.support.records import run_record, snapshot

LOCK = LockRecord(
    **dict.fromkeys(["owner_id", "hostname", "workflow_path", "workspace_root", "lock_path"], "x"),
    **dict.fromkeys(["started_at", "heartbeat_at"], "1970-01-01T00:00:01.000Z"),
    pid=7,
    endpoint=Endpoint("none", ""),
    control_token="hush",
)


def ref(identifier):
    return IssueRef(f"id-{identifier}", identifier, "Title", "Todo")


BUSY = snapshot(
    running=(run_record(2, slot_index=1), run_record(1, tokens=40)),
    retrying=(Retrying(ref("ENG-2"), 0, 3, 5000, "it broke", "", "/w/ENG-2"),),
    waiting=(Waiting(ref("ENG-3"), "global_concurrency_cap", "2 of 2"), Waiting(ref("ENG-4"), "blocked", "by ENG-1")),
)


def test_every_candidate_has_a_reason_and_only_capacity_counts_as_blocked():
    state = state_view(BUSY, "owner", None)

    assert state["counts"] == {"running": 2, "retrying": 1, "blocked": 1}
    assert state["blocked_by_reason"] == {"global_concurrency_cap": 1}
    assert [(row["issue_identifier"], row["label"]) for row in state["blocked"]] == [
        ("ENG-3", "global concurrency cap")
    ]
    assert [row["detail"] for row in state["waiting"]] == ["2 of 2", "by ENG-1"]


def test_an_issue_shows_its_first_slot_or_its_retry():
    running, retrying = issue_view(BUSY, "ENG-1"), issue_view(BUSY, "ENG-2")

    assert (running["status"], running["running"]["slot_index"], running["retry"]) == ("running", 0, None)
    assert (retrying["status"], retrying["last_error"]) == ("retrying", "it broke")
    assert retrying["attempts"] == {"restart_count": 2, "current_retry_attempt": 3}
    assert issue_view(BUSY, "ENG-3") is None


def test_the_daemon_is_stale_after_a_minute_and_keeps_its_token_to_itself():
    assert [daemon_view(LOCK, now)["stale"] for now in (61_000, 61_001)] == [False, True]
    assert "hush" not in str(daemon_view(LOCK, 0))


def test_a_printed_snapshot_is_in_camel_case_and_lists_a_run_once():
    printed = stdout_view(BUSY, [run_record(2, outcome="failed")], LOCK)

    (running,), (finished,) = printed["running"], printed["runHistory"]
    assert (running["runId"], running["executorPid"], running["usageTotals"]["totalTokens"]) == ("run-1", "42", 40)
    assert (finished["id"], finished["error"], finished["durationMs"]) == ("run-2", "it broke", 500)
    assert printed["retrying"][0]["dueAtIso"] == "1970-01-01T00:00:05.000Z"
    assert printed["claimStore"]["capabilities"]["crashRecovery"] is True
    assert (printed["appStatus"], len(printed["blocked"]), len(printed["waiting"])) == ("running", 1, 2)


@pytest.mark.parametrize(
    ("host", "origin", "allowed_on"),
    [
        ("127.0.0.1:4040", None, "loopback network unix"),
        ("[::1]:4040", "http://[::1]:4040", "loopback network unix"),
        ("LocalHost.:9000", None, "loopback network unix"),
        ("ours.example", "https://ours.example", "loopback network unix"),
        ("192.0.2.7:4040", None, "network unix"),
        ("other.example:4040", "http://other.example:4040", "unix"),
        ("localhost.other.example", None, "unix"),
        ("127.0.0.1.other.example", None, "unix"),
        ("[", None, "unix"),
        ("localhost:4040", "http://localhost:3000", ""),
        ("localhost:4040", "null", ""),
    ],
)
def test_which_hosts_and_origins_are_ours(host, origin, allowed_on):
    binds = ("loopback", "network", "unix")

    assert [bind for bind in binds if not Guard(bind, {"ours.example"}).objection(host, origin)] == allowed_on.split()


def test_a_dead_worker_is_the_first_thing_said_of_an_idle_daemon():
    waiting = tuple(Waiting(ref(name), "worker_unreachable", "build-1 is down") for name in ("ENG-1", "ENG-2"))
    findings = daemon_why(snapshot(waiting=waiting), ())["findings"]
    assert findings[0]["detail"] == "build-1 is down"
    assert [finding["reason"] for finding in findings].count("worker_unreachable") == 1


def test_an_issue_shows_an_authors_run_before_a_reviewers():
    running = run_record(1, role="reviewer"), run_record(2, slot_index=1)
    assert issue_view(snapshot(running=running), "ENG-1")["running"]["slot_index"] == 1
