import json

import pytest

from tests.support.rig import until


@pytest.mark.parametrize("has_daemon", [False, True])
def test_move_answers_alike_with_and_without_a_daemon(quick_rig, has_daemon):
    rig = quick_rig({"tracker": {"active_states": ["Up Next"]}})
    rig.issue(1, "wait never", status="Backlog", title="One")
    rig.save(rig.board / "BOARD-2.md", "oops")
    if has_daemon:
        rig.serve()

    def refusal(*arguments):
        ran = rig.run("move", *arguments, "--json")
        return ran.returncode, json.loads(ran.stdout)["error"]["code"]

    assert json.loads(rig.run("move", "board-1", "done", "--json").stdout) == {
        "ok": True,
        "message": "Moved BOARD-1 to Done.",
        "issue": {"id": "BOARD-1", "identifier": "BOARD-1", "title": "One", "state": "Done"},
    }
    assert "none of the workflow's states: Up Next, " in rig.run("move", "BOARD-1", "On Hold").stdout
    assert refusal("BOARD-1", " ") == refusal("BOARD-1", "a\nb") == (1, "refused")
    assert refusal("BOARD-2", "Done") == (1, "issue_malformed")
    assert refusal("BOARD-3", "Done") == (1, "issue_not_found")
    assert "status: On Hold\n" in rig.card("BOARD-1")
    assert rig.run("move", "BOARD-1", "up", "next").stdout == "Moved BOARD-1 to Up Next.\n"


def test_a_move_starts_a_run_at_once_on_a_tracker_that_has_no_feed(quick_rig):
    rig = quick_rig(
        {
            "tracker": {"kind": "fixed"},
            "trackers": {"fixed": {"provider": "memory"}},
            "polling": {"interval_ms": 3_600_000},
        }
    )
    issue = {"id": "1", "identifier": "M-1", "title": "One", "description": "@probe wait never"}
    rig.env["LORENZ_MEMORY_TRACKER_ISSUES_JSON"] = json.dumps([issue | {"state": "Later", "state_type": "backlog"}])
    assert "only in a running daemon" in rig.run("move", "M-1", "todo").stderr
    rig.serve()

    assert rig.run("move", "M-1", "todo").stdout == "Moved M-1 to Todo.\n"
    until("its agent works", lambda: rig.events("waiting"))
