"""The dashboard in Chromium, against a real daemon."""

import json
import os
import re
import signal
import subprocess
from itertools import islice

import pytest
from playwright.sync_api import expect

from tests.e2e.browser.steps import fits, press, region
from tests.support import traces
from tests.support.rig import until
from tests.support.stage import choices, control_token, cost, edit, linked_board, plan, say, stage_agent, tool

pytestmark = pytest.mark.browser

HOSTILE = "<img src=x onerror=alert(1)><script>alert(2)</script>"


@pytest.fixture
def rig(make_rig):
    rig = make_rig()
    rig.settings = {"agents": {"probe": stage_agent(rig)}, "approvals": {"ask": ["*rm -rf*"]}}
    rig.configure(rig.settings)
    rig.url = f"http://127.0.0.1:{rig.port}/"
    return rig


def unlock(page, rig):
    rig.serve()
    page.goto(f"{rig.url}#token={control_token(rig)}")


def test_an_operator_adds_an_issue_follows_it_and_steers_it(page, rig):
    unlock(page, rig)
    expect(page.get_by_text("No issues yet")).to_be_visible()
    assert page.url == f"{rig.url}#/"

    press(page, "Pause")
    expect(page.get_by_text("Paused.", exact=True)).to_be_visible()
    script = [plan(1, "Look", "Fix"), tool("make lint", "clean"), edit("a.txt", "new line\n"), say("**Half** way")]
    script += [cost(0.25), "wait one", say(" there"), tool("make all"), "wait two", "turn", "wait never"]
    page.keyboard.press("n")
    page.get_by_label("Title").fill("Paint the shed")
    page.get_by_label("Description").fill("".join(f"@probe {step}\n" for step in ["id BOARD-1", *script]))
    press(page, "Add to the board")
    expect(region(page, "Waiting")).to_contain_text(re.compile("Paint the shed.*Paused"))
    press(page, "Resume")
    expect(region(page, "Running")).to_contain_text(re.compile(r"Half.*way.*\$0\.25"))

    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page.locator(".is-description")).to_contain_text("@probe id BOARD-1")
    page.keyboard.press("m")
    expect(page.locator(".is-message strong")).to_have_text("Half")
    expect(page.locator(".diff-line.added")).to_contain_text("new line")
    expect(region(page, "Plan")).to_contain_text("Fix")
    page.get_by_role("button", name=re.compile("^make lint")).click()
    box = page.get_by_label("Message to the agent")
    box.fill("Use green")
    rig.open_gate("one")
    expect(page.locator(".is-message")).to_have_text("Half way there")
    expect(page.locator(".is-tool:has(.spinning)")).to_contain_text("make all")
    expect(page.locator("pre", has_text="clean")).to_be_visible()
    expect(box).to_be_focused()
    page.keyboard.type(" paint\n")
    expect(box).to_have_value("")
    rig.open_gate("two")
    until("the agent hears it", lambda: any("Use green paint" in each["text"] for each in rig.events("prompt")), 60)

    press(page, "Cancel")
    press(page, "Stop and park")
    expect(page.locator(".crumbs")).to_contain_text("Parked")
    press(page, "Changes")
    expect(page.locator(".changed-files")).to_contain_text(re.compile(r"a\.txt.*new line"))
    page.get_by_role("link", name="Overview", exact=True).click()
    expect(region(page, "Needs you")).to_contain_text("Paint the shed")
    expect(page).to_have_title(re.compile(r"^\(1\)"))
    press(page, "Retry")
    region(page, "Running").get_by_role("link").click()
    expect(page.locator(".run")).to_have_count(2)
    page.locator(".run", has_text="run-1").click()
    expect(page.locator(".run-group h3")).to_have_text(["run-1"])
    press(page, "Move")
    page.get_by_label("Done").check()
    press(page, "Move it")
    expect(page.locator(".crumbs")).to_contain_text("Finished")
    assert rig.is_done("BOARD-1")

    expect(page.get_by_role("dialog")).to_have_count(0)  # While it is open, it takes the keys.
    page.keyboard.press("2")
    expect(page.locator("tbody tr")).to_have_count(2)
    page.get_by_label("Outcome").select_option("failed")
    expect(page.get_by_text("No run matches")).to_be_visible()
    page.get_by_role("link", name="System").click()
    expect(region(page, "Supervision tree")).to_contain_text("coordinator")
    expect(region(page, "Events")).to_contain_text("run_started")
    with page.expect_response("**/refresh") as answer:
        press(page, "Poll now")
    assert answer.value.status == 202


def test_an_operator_approves_one_request_and_denies_another(page, rig):
    for number in (1, 2):
        rig.issue(number, "permission", "wait never")
    unlock(page, rig)
    for number, verb in ((1, "Approve"), (2, "Deny")):
        row = region(page, "Needs you").get_by_role("article").filter(has_text=f"BOARD-{number}")
        expect(row).to_contain_text("rm -rf build")
        press(row, verb)
        until("the agent has its answer", lambda name=f"BOARD-{number}": rig.events("permission", name), 60)
    assert (choices(rig, "BOARD-1"), choices(rig, "BOARD-2")) == (["yes"], ["no"])
    expect(region(page, "Needs you")).to_have_count(0)
    page.get_by_role("link", name="Task 2").click()
    press(page, "Timeline")
    expect(page.locator(".is-approval").last).to_contain_text("denied")


def test_the_overview_links_to_the_board_if_that_is_a_web_address(page, rig):
    rig.configure(linked_board(rig, "https://board.example/ours"))
    unlock(page, rig)
    expect(page.locator(".heading a")).to_have_attribute("href", "https://board.example/ours")

    rig.configure(linked_board(rig, "javascript:alert(1)"))
    page.tolerated += ["net::ERR_", "WebSocket"]
    assert rig.run("restart").returncode == 0  # A plug-in's code is loaded once.
    assert rig.state()["board_url"] == "javascript:alert(1)"
    expect(page.locator(".heading:not(:has(a))")).to_contain_text("polled")


def test_on_a_phone_a_due_retry_says_what_holds_it_back_and_a_figure_its_period(page, rig):
    rig.configure(rig.settings | {"agent": {"max_retry_backoff_ms": 1000}})
    rig.issue(1, "wait fail", "crash Out of paint")
    page.set_viewport_size({"width": 390, "height": 800})
    unlock(page, rig)
    until("an agent works", lambda: rig.events("waiting"), 60)
    press(page, "Pause")
    expect(page.get_by_text("Paused.", exact=True)).to_be_visible()
    rig.open_gate("fail")

    expect(region(page, "Retrying")).to_contain_text(re.compile("Out of paint.*Paused"))
    expect(region(page, "Runs ended").get_by_text(re.compile("^last "))).to_be_visible()
    assert fits(page)

    page.get_by_role("link", name="History").click()
    expect(region(page, "Tokens")).to_contain_text("None reported")
    expect(region(page, "Runs by issue")).to_contain_text("Task 1")


def test_hostile_text_stays_text(page, rig):
    words = f"{HOSTILE} [a](javascript:alert(3)) ![b](http://other.example/b.png) {'W' * 300}"
    script = [say(words), tool(HOSTILE, HOSTILE), edit("<b>.txt", HOSTILE), plan(0, HOSTILE), f"print {HOSTILE}"]
    rig.issue(1, *script, "wait never", title=f"{HOSTILE} {'W' * 120}")
    rig.serve()
    until("the agent has said it all", lambda: rig.events("waiting"), 60)
    page.on("dialog", lambda dialog: page.faults.append(dialog.message))
    page.set_viewport_size({"width": 390, "height": 800})
    assert "default-src 'none'" in page.goto(rig.url).headers["content-security-policy"]
    page.goto(f"{rig.url}#token={control_token(rig)}")
    expect(page.locator(".card")).to_be_visible()  # The page has taken the token from its address.
    for address, place in [
        ("", ".card"),
        ("history", "tbody"),
        ("system", ".events"),
        ("trace/BOARD-1", ".is-description"),
        ("trace/BOARD-1?tab=changes", ".changed-files"),
        ("trace/BOARD-1?tab=timeline", ".is-message"),
    ]:
        page.goto(f"{rig.url}#/{address}")
        expect(page.locator(place)).to_contain_text(HOSTILE)
        assert page.locator("main :is(img, script)").count() == 0
        assert fits(page), address
    assert page.locator(".is-message a").evaluate_all("all => all.map(a => a.href)") == ["http://other.example/b.png"]


def test_without_the_token_the_page_says_how_to_get_in(page, rig):
    rig.issue(1, "say Private words", "wait never")
    rig.serve()
    page.goto(f"{rig.url}#/trace/BOARD-1?tab=timeline")

    expect(page.locator("main")).to_contain_text("This dashboard is lockedRun lorenz open beside the workflow file.")
    press(page, "Unlock")
    for token, outcome in [
        ("wrong", page.get_by_text("not this daemon's")),
        (control_token(rig), page.get_by_label("Send")),
    ]:
        page.get_by_label("Link or token").fill(token)
        page.get_by_role("dialog").get_by_role("button", name="Unlock").click()
        expect(outcome).to_be_visible()
    expect(page.locator(".is-message")).to_have_text("Private words")


def test_the_page_outlives_its_server_and_lorenz_open_unlocks_it_after_a_rotation(page, rig):
    page.tolerated += ["net::ERR_", "WebSocket", "401"]  # The browser itself logs each call that fails.
    rig.issue(1, "say before", "wait one", "say -after", "wait never")
    unlock(page, rig)
    page.get_by_role("link", name="Task 1").click()
    press(page, "Timeline")
    expect(page.locator(".is-message")).to_have_text("before")

    with page.expect_websocket():
        os.kill(rig.actors()["web"], signal.SIGKILL)
    rig.open_gate("one")
    expect(page.locator(".is-message")).to_have_text("before-after")
    rig.save(rig.workflow, "---\ntracker: [\n---\n")
    expect(page.get_by_role("alert")).to_contain_text("last edit was refused")

    rig.configure(rig.settings)
    rig.daemon.terminate()
    rig.daemon.wait()
    expect(page.get_by_text("Lorenz does not answer.")).to_be_visible()
    rig.serve()
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(page.get_by_role("button", name="Pause")).to_be_visible()

    assert rig.run("token", "--rotate").returncode == 0
    expect(page.get_by_text("This dashboard is locked")).to_be_visible()
    expect(page.locator(".is-message")).to_have_count(0)

    launcher = rig.root / "browser"
    launcher.write_text(f'#!/bin/sh\necho "$@" > {rig.root}/arguments\n')
    launcher.chmod(0o700)
    (rig.root / "arguments").touch()
    rig.env["BROWSER"] = str(launcher)
    opened = rig.run("open")
    address = until("it is launched", lambda: (rig.root / "arguments").read_text().strip())
    assert control_token(rig) not in address + opened.stdout + opened.stderr
    assert os.stat(address.removeprefix("file://")).st_mode & 0o077 == 0
    page.goto(address, wait_until="commit")
    expect(page.get_by_role("button", name="Pause")).to_be_visible()
    assert page.url == f"{rig.url}#/"


def test_lorenz_trace_pages_through_a_file_and_follows_it_without_moving_the_reader(page, rig):
    path, old = rig.root / "trace.jsonl", {"run": None}
    steps = (traces.call(f"{n}", f"step {n}.", **old) + traces.result(f"{n}", "ok", **old) for n in range(300))
    traces.append(path, traces.turn(**old), *steps)
    assert "is not a trace" in rig.run("trace", str(rig.workflow)).stderr
    command = [rig.lorenz, "trace", str(path), "--port", str(rig.port), "--json"]
    with subprocess.Popen(command, env=rig.env, stdout=subprocess.PIPE, text=True) as viewer:
        try:
            told = json.loads("".join(islice(viewer.stdout, 4)))
            assert told["file"] == str(path) and told["url"].startswith(f"{rig.url}#token=")
            assert {rig.http(f"/api/v1/{route}")[0] for route in ("about", "issues/file/timeline")} == {401}
            page.goto(told["url"])
            expect(page.get_by_text("step 299.")).to_be_in_viewport()
            traces.append(path, traces.chunk("Still going", **old))
            expect(page.get_by_text("Still going")).to_be_in_viewport()

            press(page, "Load earlier")
            expect(page.get_by_text("step 0.")).to_be_attached()
            expect(page.get_by_text("step 100.")).to_be_in_viewport()
            traces.append(path, traces.chunk(", and done", **old))
            expect(page.get_by_text("Still going, and done")).to_be_attached()
            expect(page.get_by_text("step 100.")).to_be_in_viewport()
            press(page, "Latest")
            expect(page.get_by_text("Still going, and done")).to_be_in_viewport()
            page.goto("about:blank")
        finally:
            viewer.send_signal(signal.SIGINT)
    assert viewer.returncode == 0
