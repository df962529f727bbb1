"""What `lorenz why` finds when nothing runs."""

import pytest

from lorenz.model.runs import Event
from lorenz.model.snapshot import DispatchPause, IssueRef, PollStatus, Waiting
from lorenz.model.task_status import TaskStatus
from lorenz.web.views.why import daemon_why
from tests.support.records import snapshot

ISSUE = IssueRef("1", "BOARD-1", "Task", "Todo")
RAN = Event(2000, "run_completed", "BOARD-1", "1")


def open_task(phase, reason=None):
    waiting = (Waiting(ISSUE, reason, "its cause"),) if reason else ()
    return {"tasks": (TaskStatus(issue=ISSUE, phase=phase, detail="its cause"),), "waiting": waiting}


def findings(**fields):
    polled = PollStatus(False, 0, 0, 5000, 6000, None)
    state = snapshot(poll=polled, active_states=("Todo", "In Progress"), hydrated_at=1000, **fields)
    return daemon_why(state, ())["findings"]


@pytest.mark.parametrize(
    ("fields", "reasons"),
    [
        ({}, ["empty_state"]),
        (open_task("review"), ["review"]),
        (open_task("parked", "parked"), ["parked"]),
        (open_task("queued", "malformed"), ["malformed"]),
        (open_task("queued", "blocked"), []),
        (open_task("checking"), []),
        ({"paused": True}, ["paused"]),
        ({"holds": (DispatchPause("daily budget", "it is spent", 9000),)}, ["hold"]),
        ({"recent_events": (RAN,)}, ["no_work"]),
        ({"recent_events": (Event(3000, "workflow_reloaded", "WORKFLOW.md"), RAN)}, ["empty_state"]),
        ({"recent_events": (Event(500, "run_completed", "under an earlier daemon", "1"),)}, ["empty_state"]),
    ],
)
def test_spelling_is_suspected_only_when_nothing_else_explains_the_quiet(fields, reasons):
    found = findings(**fields)
    assert [finding["reason"] for finding in found] == reasons
    assert ("spelling" in str(found)) == (reasons == ["empty_state"])


@pytest.mark.parametrize(
    ("fields", "detail"),
    [
        (open_task("parked", "parked"), "BOARD-1 is parked: its cause"),
        (open_task("queued", "malformed"), "BOARD-1 can't be read: its cause"),
    ],
)
def test_a_parked_or_malformed_issue_is_named_with_its_cause(fields, detail):
    assert findings(**fields)[0]["detail"] == detail
