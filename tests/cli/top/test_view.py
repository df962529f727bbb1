"""The terminal view, from samples in place of a daemon."""

from datetime import UTC, datetime
from types import SimpleNamespace

import msgspec
import pytest
from msgspec.structs import replace

from lorenz.cli.top import render, report
from lorenz.cli.top.patches import diff_lines
from lorenz.cli.top.reviewing import ReviewState
from lorenz.cli.top.table import issue_table
from lorenz.cli.top.view import TokenMeter, TopView, rows_of
from lorenz.model.runs import REVIEWER, Usage
from lorenz.model.snapshot import IssueRef, Retrying, Waiting
from lorenz.model.task import ReviewVerdict, Submission
from lorenz.model.task_status import SlotStatus, TaskStatus
from lorenz.model.workspaces import KeptWork
from tests.support.records import run_record, snapshot
from tests.support.top import drive, see

ISSUE = IssueRef("1", "BOARD-1", "Task", "Todo", None)


class Ensemble:
    """Stands in for a daemon, so that a test decides which of two slots has a row at each look."""

    endpoint = SimpleNamespace(address="", kind="socket")

    def __init__(self):
        self.offer("aaaa", "bbbb")

    def offer(self, *commits):
        submissions = [Submission(slot=n, commit=it, verified=True, state="Review") for n, it in enumerate(commits)]
        slots = tuple(SlotStatus(each.slot, each, None) for each in submissions)
        self.task = TaskStatus(issue=ISSUE, phase="review", needs_you=True, detail="", slots=slots)

    def leave_only_slot_0(self):
        slots = (SlotStatus(0, None, None, question="Tabs?"), SlotStatus(1, None, None))
        self.task = TaskStatus(issue=ISSUE, phase="asking", needs_you=True, detail="", slots=slots)

    def get(self, route, **_query):
        if route == "/api/v1/top":
            state = snapshot(tasks=(self.task,), has_delivery=True)
            return msgspec.to_builtins(TopView(state, 0, 0, datetime.now(UTC)))
        if route == "/api/v1/why":
            return {"summary": "", "findings": [], "counts": {}}
        patch = file_patch("app", f"+work of {route.rpartition('/')[2]}")
        return {"events": [], "patch": patch, "truncated": False}


def file_patch(path, *lines):
    return "\n".join([f"diff --git a/{path} b/{path}", f"--- a/{path}", f"+++ b/{path}", "@@ -1 +1 @@", *lines, ""])


def test_the_selection_returns_to_its_slot_and_no_other_slot_lands_under_its_diff():
    daemon = Ensemble()

    async def story(app, pilot):
        async def rework(*commits):
            daemon.leave_only_slot_0()
            await app._refresh()
            assert app.screen.row.name == "BOARD-1/0"
            daemon.offer(*commits)
            await app._refresh()
            assert app.screen.row.name == "BOARD-1/1"

        await see(app, "BOARD-1/1")
        await pilot.press("down")
        await rework("aaaa", "bbbb")
        await pilot.press("f")
        await see(app, "+work of bbbb")
        await rework("cccc", "dddd")

        daemon.task = replace(daemon.task, phase="parked", slots=(daemon.task.slots[0], SlotStatus(1, None, None)))
        await app._refresh()
        await pilot.press("l")
        await see(app, "The diff on screen is not that of BOARD-1/0 at cccc", "+work of bbbb", without="y yes")
        await pilot.press("escape")
        await rework("cccc", "dddd")

    drive(lambda: daemon, story)


@pytest.mark.parametrize(
    ("phase", "has_delivery", "cause"),
    [
        ("review", False, "no `delivery`, so Lorenz lands nothing. Add"),
        ("review", True, "has no commit to land"),
        ("checking", True, "is with its reviewer"),
        ("landing", True, "is approved already"),
        ("working", True, "has not been handed off"),
    ],
)
def test_a_row_that_cannot_land_says_why(phase, has_delivery, cause):
    task = TaskStatus(issue=ISSUE, phase=phase, needs_you=phase == "review", detail="")
    assert cause in ReviewState().landing_refusal(rows_of(snapshot(tasks=(task,), has_delivery=has_delivery)))


def shown_diff(*files):
    found = {"patch": "".join(files), "truncated": False, "note": None}
    return [" ".join(line.split()) for line in render.text_of(diff_lines(found)).plain.splitlines()]


def test_large_files_are_shortened_and_hide_no_other():
    large = file_patch("a.lock", *["+1"] * 3000), file_patch("b.min.js", "+" + "x" * 500_000)
    shown = shown_diff(*large, file_patch("z.sh", "-old", "+new"))
    assert shown[:3] == ["+3000 -0 a.lock shortened", "+1 -0 b.min.js shortened", "+1 -1 z.sh"]
    assert shown[-2:] == ["-old", "+new"] and 900 < shown.count("+1") < 2000 and max(map(len, shown)) < 100

    shown = shown_diff(*(file_patch(f"f{n}", "+one") for n in range(500)))
    assert (shown[499], shown.count("+one")) == ("+1 -0 f499 not shown", 400)


def test_line_endings_are_marked_in_the_files_whose_changed_lines_differ_by_them():
    shown = shown_diff(
        file_patch("to", " same\r", "-a", "+a\r"), file_patch("from", "-b\r", "+b"), file_patch("all", "-c\r", "+d\r")
    )
    assert [line for line in shown if "CRLF" in line] == ["+a [CRLF]", "-b [CRLF]"]


@pytest.mark.parametrize(
    ("fields", "group", "lane"),
    [
        ({"phase": "queued"}, "Waiting", "wait"),
        ({"phase": "working"}, "Running", "run"),
        ({"phase": "checking"}, "Running", "check"),
        ({"phase": "parked", "needs_you": True}, "Needs you", "park"),
        ({"phase": "landing"}, "Merge queue", "land"),
        ({"phase": "landing", "obstacle": "a file of yours", "needs_you": True}, "Needs you", "held"),
        ({"phase": "landing", "obstacle": "it waits for its blocker"}, "Merge queue", "land"),
        ({"phase": "review"}, "Waiting", "review"),  # As while a person is attached to it.
    ],
)
def test_a_task_with_no_run_has_one_row_where_the_daemon_puts_it(fields, group, lane):
    waiting = (Waiting(ISSUE, "parked", "a gate's words"),) if lane == "park" else ()
    rows = rows_of(snapshot(tasks=(TaskStatus(issue=ISSUE, detail="its own", **fields),), waiting=waiting))
    assert [(row.lane_title, row.kind, row.activity) for row in rows] == [(group, lane, "its own")]


def test_a_slots_question_shows_while_another_slot_backs_off():
    slots = (SlotStatus(0, None, None), SlotStatus(1, None, None, question="Tabs?"))
    task = TaskStatus(issue=ISSUE, phase="working", needs_you=True, detail="", slots=slots)
    retry = Retrying(ISSUE, 0, attempt=1, due_at=5000, error="it crashed", worker_host="", workspace_path=None)
    rows = rows_of(snapshot(tasks=(task,), retrying=(retry,)))
    assert [(row.lane_title, row.name, row.activity) for row in rows] == [
        ("Needs you", "BOARD-1/0", "it crashed"),
        ("Needs you", "BOARD-1/1", "Tabs?"),
    ]


def test_a_review_row_reports_all_that_a_decision_needs_with_the_faults_first():
    verdict = ReviewVerdict(verdict="approve", notes="Tidy.", agent="codex")
    submission = Submission(
        slot=0, commit="abc", summary="Adds it.", verified=True, state="Review", verdict=verdict, conflicts=("app",)
    )
    work = KeptWork(slot=0, repository="/shop", branch="lorenz/BOARD-1", files=2, added=5, removed=1)
    fields = {"slots": (SlotStatus(0, submission, work),), "usage": Usage(cost_usd=1.5), "builds_on": ("7",)}
    task = TaskStatus(issue=ISSUE, phase="review", needs_you=True, detail="it waits", **fields)
    blocker = TaskStatus(issue=IssueRef("7", "BOARD-7", "Base", "Review", None), phase="landing", detail="")
    row = rows_of(snapshot(tasks=(blocker, task), has_delivery=True))[0]
    assert render.text_of(report.lines(row)).plain.splitlines() == [
        "conflicts, 2 files +5 -1, verified, codex approves, stacked on BOARD-7, $1.50",
        "Summary: Adds it.",
        "Reviewer: Tidy.",
        "Status: it waits",
    ]


@pytest.mark.parametrize("height", [4, 5, 11])
def test_each_row_can_be_brought_into_view_under_its_heading(height):
    phases = ["parked"] * 4 + ["landing"] + ["working"] * 6 + ["queued"] * 9
    tasks = [
        TaskStatus(issue=IssueRef(str(n), f"N-{n:02}", "", ""), phase=phase, needs_you=phase == "parked", detail="")
        for n, phase in enumerate(phases)
    ]
    rows = rows_of(snapshot(tasks=tuple(tasks)))
    assert len(rows) == len(tasks)
    for index, row in enumerate(rows):
        shown = issue_table(rows, index, (), 0, TokenMeter(), 78, height).plain
        assert len(shown.splitlines()) <= height and row.name in shown.partition(row.lane_title)[2]


def test_a_retry_that_is_due_says_what_holds_it_back():
    issue = IssueRef("1", "BOARD-1", "Task", "Todo", None)
    retry = Retrying(issue, 0, attempt=1, due_at=5000, error="it crashed", worker_host="", workspace_path=None)
    task = TaskStatus(issue=issue, phase="queued", detail="")

    def line(now, reason, detail):
        rows = rows_of(snapshot(tasks=(task,), retrying=(retry,), waiting=(Waiting(issue, reason, detail),)))
        return " ".join(issue_table(rows, 0, (), now, TokenMeter(), 200, 10).plain.splitlines()[2].split())

    assert line(2000, "retry_not_due", "attempt 1 is due later").endswith("in 3s it crashed")
    assert line(9000, "global_concurrency_cap", "1 of 1 in use").endswith("due 1 of 1 in use; it crashed")


def test_a_reviewers_row_follows_its_own_transcript_and_not_slot_0s():
    task = TaskStatus(issue=ISSUE, phase="checking", needs_you=False, detail="", slots=(SlotStatus(0, None, None),))
    (row,) = rows_of(snapshot(tasks=(task,), running=(run_record(1, issue_id=ISSUE.id, role="reviewer"),)))
    assert (row.kind, row.slot, row.name) == ("check", REVIEWER, "BOARD-1")
