"""A slip of the hand, a lost reply or a restart neither does the wrong thing nor loses what was typed."""

import os
import signal

import pytest
from playwright.sync_api import expect

from tests.e2e.browser.steps import confirm, press, region, row, show
from tests.support.projects import listed, project, reaches
from tests.support.rig import until
from tests.support.stage import ask, choices, stage_agent

pytestmark = pytest.mark.browser

CLICK_AS_IT_MOVES = """(button) => {
    const before = button.getBoundingClientRect().top;
    window.clicked = new Promise((resolve) => new MutationObserver((_, observer) => {
        if (button.getBoundingClientRect().top === before) return;
        observer.disconnect();
        resolve(button.dispatchEvent(new MouseEvent("click", { detail: 1, bubbles: true })));
    }).observe(document.body, { childList: true, subtree: true }));
}"""


@pytest.fixture
def rig(make_rig):
    rig = project(make_rig, repo=False)
    rig.configure(rig.config | {"agents": {"probe": stage_agent(rig)}, "approvals": {"ask": ["*rm -rf*"]}})
    return rig


def test_rows_keep_their_place_and_a_button_that_has_just_moved_takes_no_click(page, rig):
    older = rig.issue(1, "wait ask", ask("rm -rf node_modules __pycache__"), "wait never")
    newer = rig.issue(2, ask("rm -rf build"), "wait never")
    rig.serve()
    show(page, rig)
    expect(row(page, "Needs you", "Task 2")).to_contain_text("rm -rf build")
    rig.open_gate("ask")
    expect(region(page, "Needs you").locator("pre")).to_have_text(["rm -rf build", "rm -rf node_modules __pycache__"])

    row(page, "Needs you", "Task 1").get_by_role("button", name="Approve").evaluate(CLICK_AS_IT_MOVES)
    assert rig.run("deny", newer).returncode == 0
    page.evaluate("clicked")
    expect(page.locator(".toast")).to_contain_text("nothing was done")
    press(page, "Deny")
    until("its answer", lambda: choices(rig, older))
    assert choices(rig, older) == ["no"]


def test_a_double_click_on_retry_retries_one_issue(page, rig):
    names = [rig.issue(number, "wait never") for number in (1, 2)]
    rig.serve()
    for name in names:
        reaches(rig, name, "working")
        rig.run("cancel", name)
    until("they have stopped", lambda: not rig.state()["running"])
    show(page, rig)

    press(row(page, "Needs you", "Task 1"), "Retry")
    expect(region(page, "Needs you").get_by_role("article")).to_have_count(1)
    expect(page.get_by_role("button", name="Retry")).to_be_enabled()
    sent = []
    page.on("request", lambda request: request.method == "POST" and sent.append(request.url.rpartition("/")[2]))
    page.get_by_role("button", name="Retry").dispatch_event("click", {"detail": 2})
    press(page, "Pause")
    expect(page.get_by_text("Paused.", exact=True)).to_be_visible()
    assert sent == ["pause"] and listed(rig, names[1])["phase"] == "parked"


def test_drafts_outlast_escape_and_a_restart_and_a_message_whose_reply_was_lost_arrives_once(page, rig):
    page.tolerated += ["net::ERR_", "WebSocket"]
    name = rig.issue(1, status="Backlog")
    rig.serve()
    show(page, rig, f"trace/{name}")
    press(page, "New issue")
    page.get_by_label("Title").fill("Half a thought")
    page.keyboard.press("Escape")
    box = page.get_by_label("Message to the agent")
    box.fill("Only once")
    rig.daemon.terminate()
    rig.daemon.wait()
    rig.serve()
    page.goto(f"http://127.0.0.1:{rig.port}/#token=from-an-old-link")
    page.get_by_role("heading", name="Overview").wait_for()
    page.goto(f"http://127.0.0.1:{rig.port}/#/trace/{name}")
    page.reload()
    expect(box).to_have_value("Only once")

    page.route("**/say", lambda route: (route.fetch(), route.abort()), times=1)
    box.press("Enter")
    expect(page.locator(".toast")).to_contain_text("Lorenz did not answer.")
    page.get_by_label("Send").click()
    expect(box).to_have_value("")
    assert len(rig.logged("message_queued")) == 1
    box.press_sequentially("Only once\n")  # Now that it was answered, the same words are a new message.
    expect(page.locator(".is-message-entry")).to_have_count(2)

    press(page, "New issue")
    expect(page.get_by_label("Title")).to_have_value("Half a thought")
    confirm(page, "Add to the board")
    press(page, "New issue")
    expect(page.get_by_label("Title")).to_have_value("")


def test_a_broken_prompt_and_a_crashing_service_raise_banners(page, rig):
    rig.configure(rig.config | {"agent": {"max_retry_backoff_ms": 60_000}}, "{{ issue.titel }}")
    rig.issue(1)
    rig.serve()
    show(page, rig)
    expect(page.get_by_role("alert").filter(has_text="The workflow's prompt")).to_contain_text("titel")
    while not rig.state()["crash_loops"]:
        rig.replace_service("tracker", signal.SIGKILL)
    expect(page.get_by_role("alert").filter(has_text="The tracker service keeps crashing.")).to_be_visible()


def test_in_an_ensemble_a_message_goes_to_the_slot_on_show_and_a_slot_that_waits_says_why(page, rig):
    rig.configure({"agents": {"probe": stage_agent(rig)}, "agent": {"max_retry_backoff_ms": 600_000}})
    name = rig.issue(1, 'sh basename "$PWD" > own', "wait never", labels=("ensemble:2",))
    rig.serve()
    until("both work", lambda: len(rig.events("waiting")) == 2)
    run = next(run for run in rig.state()["running"] if run["slot_index"] == 1)["run_id"]
    show(page, rig, f"trace/{name}")

    page.locator(".run", has_text=run).click()
    expect(page.get_by_label("Recipient")).to_have_value("1")
    assert f"run={run}" in page.url
    page.get_by_label("Message to the agent").press_sequentially("Only you\n")
    expect(page.locator(".toast")).to_contain_text(f"Sent to {run}:")
    press(page, "Changes")
    expect(region(page, "own").locator(".code-text")).to_have_text("1")

    press(page, "Conversation")
    os.kill(rig.actors()[f"session:{run}"], signal.SIGKILL)
    expect(region(page, "Slots that wait")).to_contain_text("Slot 1 runs again")
    expect(region(page, "Slots that wait").locator(".reason")).to_be_visible()
    press(page, "Retry now")
    until("it runs again", lambda: len(rig.events("waiting")) == 3)
