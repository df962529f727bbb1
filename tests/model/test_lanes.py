import pytest

from lorenz.cli.top.view import rows_of
from lorenz.model.issue import IssueRef
from lorenz.model.snapshot import Reserving, Retrying
from lorenz.model.task_status import TaskStatus
from lorenz.web.views.state import task_rows
from tests.support.records import snapshot

ISSUE = IssueRef("1", "A-1", "Paint", "Todo")
BACKING_OFF = {"retrying": (Retrying(ISSUE, 0, 1, 5000, "it failed", "", "/workspace"),)}
OTHER_SLOT_STARTS = BACKING_OFF | {"reserving": (Reserving(ISSUE, 1, 0, "", 0),)}


@pytest.mark.parametrize(
    ("phase", "needs_you", "more", "lane", "title"),
    [
        ("queued", False, {}, "waiting", "Waiting"),
        ("queued", False, BACKING_OFF, "retrying", "Retrying"),
        ("queued", False, OTHER_SLOT_STARTS, "waiting", "Waiting"),
        ("working", False, BACKING_OFF, "running", "Running"),
        ("checking", False, {}, "running", "Running"),
        ("landing", False, {}, "landing", "Merge queue"),
        ("landing", False, {"forge": "gitea"}, "landing", "Merging"),
        ("landing", True, {}, "attention", "Needs you"),
    ],
)
def test_the_dashboard_and_the_terminal_view_put_a_task_in_the_same_lane(phase, needs_you, more, lane, title):
    state = snapshot(tasks=(TaskStatus(issue=ISSUE, phase=phase, needs_you=needs_you, detail=""),), **more)
    assert [row["lane"] for row in task_rows(state)] == [lane]
    assert {row.lane_title for row in rows_of(state)} == {title}
