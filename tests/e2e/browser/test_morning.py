"""A night's work is reviewed and landed from the dashboard, on the local board and on Linear's stand-in."""

import json
import re
import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.e2e.browser.steps import confirm, fits, press, region, row, show
from tests.support.projects import listed, reaches
from tests.support.repos import git, make_repo
from tests.support.rig import until
from tests.support.stage import choices, cost, stage_agent
from tests.support.trackers.backends import backend  # noqa: F401
from tests.support.trackers.linear.backend import Linear
from tests.support.trackers.local.backend import Local
from tests.support.trackers.protocol import on

pytestmark = [pytest.mark.browser, on(Local, Linear)]

MINUS = "\N{MINUS SIGN}"
PROMPT = "@probe id {{ issue.identifier }}\n{{ issue.description }}\n"


@pytest.fixture
def rig(backend, make_rig):  # noqa: F811
    """`rig.seed(title, *script)` makes an issue, and returns its id and identifier."""
    rig = make_rig()
    rig.repo, rig.tracker, rig.gate = make_repo(rig.root / "shop"), backend, rig.root / "hold-the-queue"
    hold = f'case "$PWD" in *lorenz-landing) while [ -e {rig.gate} ]; do sleep .1; done;; esac'
    verdict = json.dumps({"verdict": "approve", "notes": "Looks *fine*", "slot": 0})
    config = {
        "workspace": {"repo": str(rig.repo)},
        "delivery": {"review_state": backend.review_state},
        "review": {"agent": "probe", "prompt": f"@probe {cost(0.01)}\n@probe tool lorenz_verdict {verdict}"},
        "agents": {"probe": stage_agent(rig)},
        "approvals": {"ask": ["*rm -rf*"]},
        "hooks": {"after_create": "touch set-up.log", "verify": hold},
        "polling": {"interval_ms": 300},
    }
    rig.configure(backend.workflow() | config, PROMPT)
    rig.seed = lambda title, *script: backend.seed(title, description="".join(f"@probe {each}\n" for each in script))
    return rig


def from_ledger(rig, query, *values):
    with closing(sqlite3.connect(f"file:{rig.state_folder / 'ledger.db'}?mode=ro", uri=True)) as db:
        return db.execute(query, values).fetchone()


def heard(rig, name, words):
    return until(
        f"{name} hears {words}", lambda: [it["text"] for it in rig.events("prompt", name) if words in it["text"]]
    )


def test_a_stack_is_landed_together_and_other_work_is_answered_or_sent_back(page, rig):
    base = rig.seed("Base", "commit seq 3 > base", cost(0.25), "submit Adds `base`.")
    top = rig.seed("Top", "commit cp base top", cost(0.5), "submit Adds the top.")
    rig.tracker.block(top.id, base.id)
    other = rig.seed("Other", "commit date +%N >> other", "submit Adds another.")
    asker = rig.seed(
        "Asker", 'once tool lorenz_ask {"question": "Tabs or <b>spaces</b>?"}', "work", "turn", "wait never"
    )
    rig.serve()
    commits = {each: reaches(rig, each.identifier, "review")["commit"] for each in (base, top, other)}
    rig.tracker.person_comments(other.id, "Mind the **gap**")
    show(page, rig)

    spent = from_ledger(rig, "SELECT sum(cost_usd) FROM runs WHERE issue_id = ?", top.id)[0]
    stacked = row(page, "Needs you", "Top")
    expect(stacked.locator(".side")).to_contain_text(f"${spent:.2f}")
    expect(stacked.locator(".gist-of-work")).to_have_text("Adds the top.")
    facts = ["1 file", f"+3{MINUS}0", "Verified", "Merges cleanly", "probe approves"]
    expect(stacked.locator(".work > *")).to_have_text([*facts, f"2 of 2 in a stack, after {base.identifier}"])
    expect(row(page, "Needs you", "Other")).to_contain_text("1 message waits for its agent.")

    expect(row(page, "Needs you", "Asker")).to_contain_text("Tabs or <b>spaces</b>?")
    page.get_by_label(f"Answer {asker.identifier}").press_sequentially("Spaces\n")
    heard(rig, asker.identifier, "Spaces")
    expect(row(page, "Running", "Asker")).to_be_visible()
    press(row(page, "Needs you", "Other"), "Send back")
    page.get_by_label("What should change?").fill("Once more")
    confirm(page, "Send it back")
    assert "Mind the **gap**" in heard(rig, other.identifier, "Once more")[0]
    until("new work", lambda: reaches(rig, other.identifier, "review")["commit"] != commits[other])

    rig.gate.touch()
    page.get_by_label(f"Select {top.identifier}").click()
    press(page, "Land 1")
    expect(page.get_by_role("dialog").get_by_role("listitem")).to_contain_text([commits[base][:8], commits[top][:8]])
    confirm(page, "Approve and land")
    expect(region(page, "Merge queue").locator("[aria-current]")).to_have_text(["Check", "Check"])
    expect(region(page, "Merge queue")).to_contain_text("It is being checked on main with 1 other")
    rig.gate.unlink()
    expect(row(page, "Finished", "Top")).to_contain_text(reaches(rig, top.identifier, "landed")["landed"]["commit"][:8])
    assert {"base", "top"} <= {*git(rig.repo, "ls-tree", "--name-only", "main").split()}

    (rig.repo / "other").write_text("In the way\n")
    press(row(page, "Needs you", "Other"), "Land")
    confirm(page, "Approve and land")
    expect(row(page, "Needs you", "Other")).to_contain_text("Landing held")
    press(row(page, "Needs you", "Other"), "Try again")
    expect(page.locator(".toast")).to_contain_text(re.compile("Commit .* is approved"))
    (rig.repo / "other").rename(rig.root / "other")
    expect(row(page, "Finished", "Other")).to_contain_text(re.compile("Landed on main.*1 round"))
    (finished,) = from_ledger(rig, "SELECT count(*) FROM tasks WHERE finished_at IS NOT NULL")
    expect(region(page, "Finished").locator("header .count")).to_have_text(str(finished))
    assert finished == 3 and rig.tracker.state(other.id) == "Done"

    rig.tracker.set_clock()
    rig.tracker.person_comments(other.id, "Thanks")
    row(page, "Finished", "Other").get_by_role("link").click()
    told = ["Description", "submitted", "reviewed", "wrote to the agent", "sent it back", "submitted", "reviewed"]
    expect(page.locator(".entry > header")).to_contain_text([*told, "approved", "landed it", "commented"])
    expect(page.locator(".entry")).to_have_count(len(told) + 3)  # Nothing that the tracker has a copy of is doubled.
    expect(page.locator(".is-message-entry")).to_contain_text("Delivered")
    expect(page.locator(".is-message-entry strong")).to_have_text("gap")


def test_line_comments_go_back_as_one_rework_and_land_names_the_commit_on_show(page, rig):
    first_round = r"""printf 'def area(r):\n    return 3 * r\n' > shapes.py; echo kept > other.txt"""
    later_rounds = r"""sed -i "s/return [0-9.]*/return 3.$(git rev-list --count HEAD)/" shapes.py"""
    issue = rig.seed("Area", f"commit if [ -e shapes.py ]; then {later_rounds}; else {first_round}; fi", "submit")
    name = issue.identifier
    rig.serve()
    first = reaches(rig, name, "review")["commit"]
    show(page, rig)
    row(page, "Needs you", "Area").get_by_role("link", name="Review").click()

    shapes = region(page, "shapes.py")
    expect(page.get_by_role("navigation", name="Files").locator("li")).to_have_text(
        [f"Aother.txt+1{MINUS}0", f"Ashapes.py+2{MINUS}0"]
    )
    expect(shapes.locator(".is-keyword")).to_have_text(["def", "return"])
    shapes.get_by_label("Comment on line 1").focus()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    page.get_by_label("Your comment on line 2").press_sequentially("Pi is not <b>3</b>")
    page.reload()
    expect(shapes.locator(".line-comment")).to_contain_text("Pi is not <b>3</b>")
    region(page, "other.txt").get_by_label("Comment on line 1").click()
    page.get_by_label("Your comment on line 1").fill("Why this file?")
    press(page, "Send back with 2 comments")
    confirm(page, "Send it back")
    (prompt,) = heard(rig, name, "Pi is not")
    assert (
        f"`shapes.py`, line 2 of commit {first[:8]}\n\n```\n    return 3 * r\n```" in prompt
        and "Why this file?" in prompt
    )

    expect(page.get_by_text("There is a newer submission.")).to_be_visible()
    second = reaches(rig, name, "review")["commit"]
    expect(page.get_by_role("button", name="Land")).to_have_count(0)
    press(page, "Show what has changed")
    press(page, "Side by side")
    expect(page.locator(".changed-file")).to_have_count(1)
    expect(shapes.locator(".code-pair").last.locator(".code-text")).to_have_text(["return 3 * r", "return 3.2 * r"])
    expect(shapes.locator(".line-comment")).to_have_count(0)
    assert f"version={second}&against={first}" in page.url and listed(rig, name)["rounds"] == 1

    shapes.locator('[data-side="new"]').get_by_label("Comment on line 2").click()
    page.keyboard.type("Closer")
    press(page, "Land")
    assert rig.run("rework", name, "And again").returncode == 0
    third = until("new work", lambda: (it := reaches(rig, name, "review")["commit"]) != second and it)
    press(page, "Approve and land")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text(f"now {third[:8]}, and not {second[:8]}")
    confirm(page, "Close")
    assert listed(rig, name)["phase"] == "review"
    page.set_viewport_size({"width": 390, "height": 800})
    press(page, "Show it whole")
    expect(shapes.locator(".line-comment")).to_contain_text("On line 2 of another version: return 3.2 * r")
    press(page, "Land")
    assert fits(page)
    confirm(page, "Approve and land")
    expect(page.locator(".crumbs .pill")).to_have_text("Landed")
    assert "return 3.3" in (rig.repo / "shapes.py").read_text()


def test_slots_are_compared_and_one_is_landed(page, rig):
    issue = rig.seed("Twice", 'commit echo same > same; basename "$PWD" > own', cost(0.2), "submit")
    rig.tracker.label(issue.id, "ensemble:2")
    rig.serve()
    reaches(rig, issue.identifier, "review")
    show(page, rig, f"trace/{issue.identifier}?tab=changes")

    expect(region(page, "Slots").locator(".slot-work")).to_contain_text([re.compile(r"Chosen.*\$0\.20"), "$0.20"])
    expect(page.locator(".reviewer-notes em")).to_have_text("fine")
    region(page, "same").get_by_label("Comment on line 1").click()
    page.keyboard.type("On slot 0")
    press(page, "Show slot 1")
    expect(region(page, "own").locator(".code-text")).to_have_text("1")
    expect(page.locator(".line-comment")).to_have_count(0)
    press(page, "Send back")
    expect(page.get_by_role("dialog")).to_contain_text("This leaves out 1 line comment.")
    page.get_by_label("Who gets it").select_option("0")
    expect(page.locator(".unsent-comments")).to_contain_text("On slot 0")
    confirm(page, "Close")
    page.get_by_label("Compared with").select_option(label="Against slot 0")
    expect(page.locator(".changed-file .code-text")).to_have_text(["0", "1"])
    press(page, "Land slot 1")
    expect(page.get_by_role("dialog")).to_contain_text("Your 1 line comment will not be sent.")
    confirm(page, "Approve and land")
    expect(page.locator(".crumbs .pill")).to_have_text("Landed")
    assert (rig.repo / "own").read_text() == "1\n"


def test_requests_are_answered_and_a_run_is_cancelled_retried_and_moved(page, rig):
    issue = rig.seed("Asks twice", "once permission", "permission", "wait never")
    name = issue.identifier
    rig.serve()
    show(page, rig)
    press(row(page, "Needs you", "Asks twice"), "Deny")
    until("the second request", lambda: choices(rig, name) and rig.state()["approvals"])
    page.reload()
    press(row(page, "Needs you", "Asks twice"), "Approve")
    until("both answers", lambda: choices(rig, name) == ["no", "yes"])

    row(page, "Running", "Asks twice").get_by_role("link").click()
    press(page, "Cancel")
    confirm(page, "Stop and park")
    until("it has stopped", lambda: not rig.state()["running"])
    page.get_by_label("Message to the agent").press_sequentially("For _later_\n")
    expect(page.locator(".is-message-entry")).to_contain_text("Not delivered yet")
    press(page, "Retry now")
    heard(rig, name, "For _later_")
    expect(page.locator(".is-message-entry .pill")).to_have_text("Delivered")
    press(page, "Move")
    page.get_by_role("radio", name=rig.tracker.review_state, exact=True).check()
    confirm(page, "Move it")
    assert rig.tracker.state(issue.id) == rig.tracker.review_state
