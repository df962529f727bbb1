"""Rows of Needs you that are out of the ordinary."""

import json

import pytest
from playwright.sync_api import expect

from tests.e2e.browser.steps import confirm, press, region, row, show
from tests.support.projects import blocked_by, listed, project, reaches
from tests.support.rig import until

pytestmark = pytest.mark.browser


def comments(name, body):
    return f"tool local_comment {json.dumps({'issueId': name, 'body': body})}"


def test_with_no_delivery_and_no_repository_a_row_has_the_closing_comment_and_the_size(page, make_rig):
    rig = project(make_rig, repo=False)
    name = rig.issue(1, "sh seq 3 > new", comments("BOARD-1", "## Done\n\nI added **three** lines."), "done Review")
    rig.issue(2, comments("BOARD-2", "I have no key."), "done Blocked")
    rig.serve()
    show(page, rig)

    expect(row(page, "Needs you", "Task 2")).to_contain_text("Blocked")
    expect(row(page, "Needs you", "Task 2").locator(".gist-of-work")).to_have_text("I have no key.")
    waiting = row(page, "Needs you", "Task 1")
    expect(waiting.locator(".gist-of-work")).to_have_text("I added three lines.")
    expect(waiting.locator(".work")).to_contain_text("1 file+3")
    press(waiting, "Move")
    page.get_by_label("Cancelled").check()
    confirm(page, "Move it")
    expect(row(page, "Finished", "Task 1").locator(".pill")).to_have_text("Cancelled")
    assert "status: Cancelled" in rig.card(name)


def test_by_keyboard_only_ready_work_is_selected_and_a_stale_dialog_reopens_nothing(page, make_rig):
    rig = project(make_rig, {"delivery": {"via": "merge"}})
    names = [rig.issue(number, f"commit touch {number}", "submit") for number in (1, 2, 3, 4)]
    names += [blocked_by(rig, "BOARD-4", 5, "commit touch 5", "submit"), rig.issue(6, "submit It is right already.")]
    rig.serve()
    for name in names:
        reaches(rig, name, "review")
    assert rig.run("say", "BOARD-4", "Stop, this is wrong").returncode == 0
    show(page, rig)
    rows = region(page, "Needs you").get_by_role("article")

    row(page, "Needs you", "Task 3").get_by_role("link", name="Task 3").focus()
    place = rows.locator(".title").all_inner_texts().index("Task 3")
    page.keyboard.press("b")
    page.keyboard.type("Too late")
    assert rig.run("land", "BOARD-3").returncode == 0
    page.tolerated.append("409")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("BOARD-3 has been finished meanwhile")
    expect(row(page, "Finished", "Task 3")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.locator("dialog")).to_have_count(0)
    page.keyboard.press("j")
    expect(page.locator("[data-stop]").nth(place)).to_be_focused()

    page.keyboard.press("a")
    expect(page.get_by_role("button", name="Land 2")).to_be_visible()
    page.keyboard.press("L")
    page.keyboard.press("Control+Enter")
    expect(rows).to_have_count(3)
    expect(row(page, "Needs you", "Task 6")).to_contain_text("No change")
    press(row(page, "Needs you", "Task 6"), "Land")
    confirm(page, "Approve and land")
    expect(region(page, "Finished").get_by_role("article")).to_have_count(4)
    assert [listed(rig, name)["phase"] for name in names] == [*["landed"] * 3, "review", "review", "landed"]

    rig.save(rig.board / "BOARD-5.md", rig.card("BOARD-5").replace("labels: []", "labels: ["))
    expect(row(page, "Needs you", "BOARD-5")).to_contain_text("Malformed")


def test_a_parked_agents_older_submission_lands_only_from_its_own_diff(page, make_rig):
    rig = project(make_rig, {"delivery": {"via": "merge"}})
    name = rig.issue(1, "commit echo x >> work", "once submit", "turn", "wait never")
    rig.serve()
    reaches(rig, name, "review")
    assert rig.run("rework", name, "More").returncode == 0
    until("it has gone on", lambda: rig.events("waiting"))
    assert rig.run("cancel", name).returncode == 0
    until("its work is home", lambda: listed(rig, name)["has_moved_on"])
    show(page, rig)

    expect(row(page, "Needs you", "Task 1").get_by_role("button")).to_have_text(["Send back", "Retry"])
    page.get_by_role("link", name="Review", exact=True).click()
    expect(page.locator(".code-text")).to_have_count(2)
    page.get_by_label("Version").select_option(index=1)
    expect(page.locator(".code-text")).to_have_count(1)
    press(page, "Land")
    expect(page.get_by_role("dialog")).to_contain_text("what its agent has done since will not land")
    confirm(page, "Approve and land")
    press(page, "Conversation")
    expect(page.locator(".is-landing-entry")).to_be_visible()
    expect(page.locator(".is-rework-entry .pill")).to_have_text("Delivered")
