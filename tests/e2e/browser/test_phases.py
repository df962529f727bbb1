"""The dashboard shows each task by the phase that the daemon gives it."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.e2e.browser.steps import fits, press, region, row, show
from tests.support import traces
from tests.support.projects import project, reaches
from tests.support.rig import until
from tests.support.stage import ask, choices, stage_agent

pytestmark = pytest.mark.browser


def test_work_that_was_handed_back_needs_a_person_until_it_is_shelved_or_finished(page, make_rig):
    rig = project(make_rig)
    gate = rig.root / "wrapped-up"
    rig.configure(rig.config | {"hooks": {"verify": "true", "after_run": f"until [ -e {gate} ]; do sleep .1; done"}})
    rig.issue(1, "commit seq 3 > app", "done Review")
    rig.serve()
    page.set_viewport_size({"width": 390, "height": 800})
    show(page, rig)
    expect(region(page, "Running")).to_contain_text(re.compile("BOARD-1.*Review"))
    gate.touch()

    waiting = row(page, "Needs you", "BOARD-1")
    expect(waiting).to_contain_text("It waits for a person in Review")
    expect(waiting.locator(".work")).to_have_text("lorenz/BOARD-11 file+3\N{MINUS SIGN}0Verified")
    expect(region(page, "Finished")).to_contain_text("Nothing has finished.")
    expect(page).to_have_title(re.compile(r"^\(1\)"))
    assert fits(page)

    waiting.get_by_role("link", name="Task 1").click()
    expect(page.locator(".crumbs .pill")).to_have_text("Review")
    expect(region(page, "Work to review")).to_contain_text("lorenz/BOARD-1")
    expect(page.get_by_role("button", name="Cancel")).to_have_count(0)
    for state, name in (("Backlog", "Waiting"), ("Done", "Finished")):
        press(page, "Move")
        page.get_by_label(state).check()
        press(page, "Move it")
        expect(page.get_by_role("dialog")).to_have_count(0)
        page.get_by_label("Back to the overview").click()
        row(page, name, "BOARD-1").get_by_role("link").click()
        expect(page).to_have_title("BOARD-1 · Lorenz")
    press(page, "Timeline")
    expect(page.locator(".run-group h3")).to_have_text(["run-1", "Cleanup"])
    expect(page.locator(".is-note").last).to_contain_text("Workspace removed")


def test_a_malformed_card_needs_a_person_and_unchecked_work_says_so(page, make_rig):
    rig = project(make_rig)
    rig.issue(1, "commit echo x > app", "done Review", labels=("ensemble:2",))
    rig.save(rig.board / "BOARD-2.md", "---\nstatus: [\n---\n# Broken\n")
    rig.serve()
    reaches(rig, "BOARD-1", "review")
    show(page, rig)

    expect(row(page, "Needs you", "BOARD-1").locator(".work")).to_have_text(
        [re.compile(f"Slot {slot}probelorenz/BOARD-1.*Not verified") for slot in (0, 1)]
    )
    expect(row(page, "Needs you", "BOARD-2")).to_contain_text("BOARD-2.md")
    expect(page).to_have_title(re.compile(r"^\(2\)"))


def test_an_issue_is_moved_on_a_tracker_that_is_no_board(page, make_rig):
    rig = make_rig({"tracker": {"kind": "list"}, "trackers": {"list": {"provider": "memory"}}})
    issue = {"id": "1", "identifier": "M-1", "title": "A", "state": "Idea", "state_type": "backlog"}
    rig.env["LORENZ_MEMORY_TRACKER_ISSUES_JSON"] = json.dumps([issue])
    rig.serve()
    show(page, rig, "trace/M-1")

    press(page, "Move")
    expect(page.get_by_label("Backlog")).to_have_count(0)
    page.get_by_label("Done").check()
    press(page, "Move it")
    expect(page.locator(".crumbs .pill")).to_have_text("Finished")


def test_a_command_that_waits_for_approval_reads_as_it_is(page, make_rig):
    command = "API_TOKEN=$(rm -rf my_home) echo `date`"
    rig = make_rig()
    rig.configure({"agents": {"probe": stage_agent(rig)}, "approvals": {"ask": ["*rm -rf*"]}})
    rig.issue(1, ask(command), "wait never")
    rig.serve()
    show(page, rig)

    expect(row(page, "Needs you", "BOARD-1").locator("pre")).to_have_text(command)
    assert f"BOARD-1 asks for permission (approvals.ask: *rm -rf*): {command}\n" in rig.run("why").stdout
    page.get_by_role("link", name="Task 1").click()
    expect(region(page, "Why")).to_contain_text(command)
    press(page, "Timeline")
    page.locator(".is-approval .head").click()
    expect(page.locator(".is-approval pre")).to_have_text([command, "approvals.ask: *rm -rf*"])


@pytest.mark.parametrize("width", [390, 1280])
@pytest.mark.parametrize("address", ["", "trace/BOARD-1"])
def test_the_approve_button_comes_after_the_rule_and_the_end_of_a_long_command(page, make_rig, address, width):
    command = f'TOKEN="$(any command)" echo {"x" * 190_000}; git push the-end'
    rig = make_rig()
    rig.configure({"agents": {"probe": stage_agent(rig)}, "approvals": {"ask": ["git push"]}})
    rig.issue(1, ask(command), "wait never")
    rig.serve()
    page.set_viewport_size({"width": width, "height": 800})
    show(page, rig, address)

    shown, approve = page.locator(".approval pre"), page.get_by_role("button", name="Approve")
    expect(shown).to_have_text(command)
    assert shown.evaluate("it => it.scrollHeight <= it.clientHeight && it.scrollWidth <= it.clientWidth")
    expect(approve).not_to_be_in_viewport()
    approve.scroll_into_view_if_needed()
    expect(page.locator(".approval .rule")).to_have_text("Rule: approvals.ask: git push")
    expect(page.locator(".approval .rule")).to_be_in_viewport()
    press(page, "Approve")
    expect(page.locator(".toast")).to_contain_text("more characters; see lorenz logs BOARD-1")
    until("the agent goes on", lambda: rig.events("waiting"), 60)
    assert choices(rig, "BOARD-1") == ["yes"]


@pytest.mark.parametrize("job", ["job-1", "chore-1"])
def test_a_hook_that_lost_its_connection_has_not_failed(page, make_rig, job):
    rig = make_rig()
    name = rig.issue(1, status="Backlog")
    path = rig.home / ".lorenz/issues" / name / "trace.jsonl"
    path.parent.mkdir(parents=True)
    hook = {"hookName": "after_run", "command": "make clean"}
    traces.append(path, *(traces.line("hook_execution", hook | {"status": it}, job) for it in ("started", "cut_off")))
    rig.serve()
    show(page, rig, f"trace/{name}?tab=timeline")

    expect(page.locator(".is-hook .pill")).to_have_text(["connection lost"])
    expect(page.locator(".run-group h3")).to_have_text("Cleanup")
