"""What the commands and the terminal view say of pull requests."""

from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from lorenz.cli import land
from lorenz.cli.pulls import pull_facts, pull_lines
from lorenz.cli.top import render, report
from lorenz.cli.top.view import rows_of
from lorenz.model.forge import Review
from lorenz.model.task import Landed
from lorenz.model.task_status import status_of
from lorenz.web.views.pulls import pull_view
from lorenz.web.views.tasks import task_view
from lorenz.web.views.why import daemon_why
from lorenz.web.views.withholding import WITHHELD, without_private_text
from tests.support.pull_samples import EARLIER, GREEN, RED, RUNNING, SITE, STUCK, check, submitted, with_pull
from tests.support.records import snapshot


def status(**options):
    return status_of(with_pull(submitted(), **options), has_delivery=True)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({}, "no checks yet"),
        ({"is_green": True}, "no checks expected"),
        (RUNNING, "checks running"),
        (STUCK, "checks stuck"),
        (RED | STUCK, "checks failed"),
        (
            GREEN | {"approvers": ["ann"], "objectors": ["bo"]},
            "checks passed, changes requested by bo, approved by ann",
        ),
        (GREEN | {"reviews": (Review(author="ann", verdict="approve", commit=EARLIER),)}, "checks passed"),
        (GREEN | {"head": EARLIER, "pushed": EARLIER}, "checks are of another commit"),
        (GREEN | {"is_draft": True}, "checks passed, draft"),
        (RUNNING | {"state": "merged"}, "merged"),
        (GREEN | {"state": "closed"}, "closed"),
    ],
)
def test_only_what_holds_for_the_submitted_commit_reads_as_passed_or_approved(options, said):
    assert ", ".join(text for text, _ in pull_facts(pull_view(status(**options)))) == said


def test_a_forge_s_texts_stay_on_their_lines_and_only_web_addresses_are_shown():
    odd = check("ci\n  passed  all", "failed", "\x1b[2Jgone\n" + "x" * 5000, url="javascript:alert(1)")
    pull = pull_view(status(checks=(odd,), check_count=3, verdict="failed", url="file:///etc"))
    assert pull["url"] is pull["checks"][0]["url"] is None
    heading, line, more = render.text_of(pull_lines(pull)).plain.splitlines()
    assert heading == "Pull request #7: checks failed" and more == "  and 2 more checks"
    assert line.startswith("  failed     ci passed all  [2Jgone xxx") and len(line) < 250


def test_what_a_check_said_needs_the_control_token():
    shown = without_private_text(task_view(status(**RED), True))["pull_request"]["checks"][0]
    assert (shown["name"], shown["summary"]) == ("tests", WITHHELD)


def test_the_daemon_s_why_and_the_terminal_view_name_a_forge_that_cannot_be_read():
    waiting = status_of(with_pull(submitted("A-2"), "checking", **RUNNING))
    state = snapshot(tasks=(status(phase="landing", **RUNNING), waiting), forge="gitea", forge_error="401: expired")
    found = {each["reason"]: each["detail"] for each in daemon_why(state, ())["findings"]}
    assert found["forge_error"] == "the forge can't be read: 401: expired"
    assert found["checking"] == "the work on A-2 is being checked"
    assert found["landing"] == "the work on A-1 is approved, and waits to be merged on the forge"
    assert render.text_of(render.alerts(state, None)).plain == "Forge can't be read: 401: expired"
    merging, checking = rows_of(state)
    assert (merging.lane_title, checking.lane_title) == ("Merging", "Running")
    assert "  pending    tests" in render.text_of(report.lines(checking)).plain


@pytest.mark.parametrize(("options", "is_warned"), [(STUCK, True), (RED | STUCK, False), (GREEN, False)])
def test_the_terminal_view_warns_before_a_merge_without_checks(options, is_warned):
    rows = rows_of(snapshot(tasks=(status(**options),), has_delivery=True, forge="gitea"))
    question = render.text_of(report.landing(rows, rows)).plain
    assert "#7 checks" in question
    assert ("It will be merged without its checks." in question) == is_warned


def test_land_says_what_it_waits_for_until_the_forge_has_merged(capsys, monkeypatch):
    monkeypatch.setattr(land, "FIRST_PAUSE_SECONDS", 0)
    waiting = with_pull(submitted(), "landing", **RUNNING)
    queued = with_pull(submitted(), "landing", is_queued=True, **GREEN)
    landed = Landed(slot=0, commit="c" * 40, branch="main")
    merged = replace(with_pull(submitted(), "landed", state="merged"), landed=landed, cause="it has landed on main")
    looks = [(waiting, None), (waiting, "502"), (waiting, "502"), (queued, None), (merged, None)]
    replies = ({"issues": [task_view(status_of(task), True)], "forge_error": error} for task, error in looks)
    target = SimpleNamespace(connect=lambda: SimpleNamespace(tasks=lambda: next(replies)))

    land._follow(
        target, land.Progress([{"id": "A-1", "identifier": "A-1", "outcome": "approved", "message": ""}], True)
    )

    assert capsys.readouterr().out.splitlines()[1:] == [
        f"approved    A-1  it waits for the checks of pull request #7  {SITE}/pulls/7",
        land.WAITS_FOR_CI,
        "The forge can't be read, so pull requests are as last seen: 502",
        f"approved    A-1  pull request #7 is in the forge's merge queue  {SITE}/pulls/7",
        f"landed      A-1  it has landed on main  {SITE}/pulls/7",
    ]
