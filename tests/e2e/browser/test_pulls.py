"""Pull requests in the dashboard. The work is real, and the pull requests are samples."""

import pytest
from playwright.sync_api import expect

from tests.e2e.browser.steps import fits, press, region, row, show
from tests.support.projects import project, reaches
from tests.support.pull_samples import GREEN, RED, RUNNING, SITE, STUCK, check, show_pulls

pytestmark = pytest.mark.browser

MARKUP = "<img src=x onerror=alert(1)>"


def test_a_pull_request_shows_in_the_lanes_on_its_issue_s_page_and_beside_its_changes(page, make_rig):
    rig = project(make_rig, {"delivery": {"via": "merge"}})
    odd = check(MARKUP, "failed", MARKUP + "x" * 300, url="javascript:alert(1)")
    pulls = {
        "BOARD-1": GREEN | {"approvers": ["ann"]},
        "BOARD-2": GREEN,
        "BOARD-3": RED | {"checks": (odd, *RED["checks"]), "check_count": 5, "objectors": [MARKUP]},
        "BOARD-4": RUNNING | {"phase": "checking"},
        "BOARD-5": RUNNING | {"phase": "landing"},
        "BOARD-6": STUCK | {"phase": "landing"},
    }
    for number in range(1, 7):
        rig.issue(number, f"commit echo x > file{number}", "submit")
    rig.serve()
    for name in pulls:
        reaches(rig, name, "review")
    show_pulls(page, rig, pulls, forge_error="401: the token has expired")
    page.set_viewport_size({"width": 390, "height": 800})
    show(page, rig)

    expect(page.get_by_role("alert")).to_contain_text("the token has expired")
    expect(row(page, "Needs you", "BOARD-1")).to_contain_text("Pull request #7Checks passedApproved by ann")
    expect(page.get_by_role("button", name="Select 2 ready")).to_be_visible()
    expect(row(page, "Needs you", "BOARD-6").get_by_role("button", name="Merge without checks")).to_be_visible()
    for lane, name in (("Running", "BOARD-4"), ("Merging", "BOARD-5")):
        waiting = region(page, lane).get_by_role("article").filter(has_text=name)
        expect(waiting).to_contain_text("Checks running")
        link = waiting.get_by_role("link", name="Pull request #7")
        expect(link).to_have_attribute("href", f"{SITE}/pulls/7")
        link.click(trial=True)  # The row's own link does not cover it.
    assert fits(page)

    row(page, "Needs you", "BOARD-3").get_by_role("link", name="Task 3").click()
    for place, tab in (("Pull request", "Conversation"), ("Submission", "Changes")):
        press(page, tab)
        results = region(page, place).get_by_role("list", name="Checks and reviews")
        expect(results.get_by_role("listitem")).to_contain_text(
            [MARKUP, "test_total is off by one", "lint", "and 2 more checks", f"{MARKUP} requests changes"]
        )
        expect(results.get_by_role("link")).to_have_text(["tests", "lint"])
        assert fits(page)
    press(page, "Land")
    expect(page.get_by_role("dialog")).to_contain_text("Lorenz merges a pull request once its checks have passed")
