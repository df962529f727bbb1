"""History, the Overview's figures and System, against a real daemon."""

import json
import sqlite3
import time
from contextlib import closing
from datetime import datetime, timedelta
from statistics import median

import pytest
from playwright.sync_api import expect

from lorenz.model.runs import Ending
from lorenz.model.state_paths import StatePaths
from tests.support.projects import as_json, landed, project, reaches
from tests.support.records import landed_task, run_record, write_landings, write_ledger
from tests.support.rig import until
from tests.support.stage import control_token, cost, stage_agent

pytestmark = pytest.mark.browser

HOUR = 3_600_000


def show(page, rig, address):
    page.goto(f"http://127.0.0.1:{rig.port}/#token={control_token(rig)}")
    page.wait_for_url("**/#/")
    page.goto(f"http://127.0.0.1:{rig.port}/#/{address}")


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def with_history(rig, runs):
    state = rig.home / ".lorenz/state" / StatePaths(rig.workflow).key
    state.mkdir(0o700, parents=True)
    return write_ledger(state / "ledger.db", runs)


def past_run(number, issue, hours_ago, error=None, **fields):
    """It took ten minutes."""
    end = int(time.time() * 1000 - hours_ago * HOUR)
    ending = Ending("failed" if error else "success", end, error)
    return run_record(number, issue, started_at=end - HOUR // 6, ending=ending, **fields)


def test_the_outcomes_of_a_night_add_up_to_the_ledgers_runs(page, make_rig):
    rig = project(make_rig, {"delivery": {"via": "merge"}})
    rig.configure(rig.config | {"agents": {"probe": stage_agent(rig)}})
    for number, price in ((1, 0.5), (2, 1.25), (3, 4)):
        rig.issue(number, f"usage {number}000 100", cost(price), f"commit date +%N > file{number}", "submit")
    rig.serve()
    first = reaches(rig, "BOARD-2", "review")["commit"]
    assert rig.run("rework", "BOARD-2", "Once more").returncode == 0
    until("new work", lambda: reaches(rig, "BOARD-2", "review")["commit"] != first, 60)
    for name in ("BOARD-1", "BOARD-3"):
        reaches(rig, name, "review")
    show(page, rig, "history?since=12h")
    expect(region(page, "Cost by issue")).to_contain_text("BOARD-3")
    expect(region(page, "Outcomes")).to_have_count(0)

    assert rig.run("land", "BOARD-1", "BOARD-2", seconds=90).returncode == 0
    landed(rig, "BOARD-1", "BOARD-2")

    with closing(sqlite3.connect(rig.state_folder / "ledger.db")) as db:
        runs = db.execute("SELECT issue_identifier, started_at, total_tokens, cost_usd FROM runs").fetchall()
        landed_at = dict(db.execute("SELECT issue_id, at FROM events WHERE type = 'issue_landed'"))
    theirs = [run for run in runs if run[0] in landed_at]
    tokens, dollars = sum(run[2] for run in theirs), sum(run[3] or 0 for run in theirs)
    unlanded = sum(run[3] for run in runs if run not in theirs)
    took = median(at - min(run[1] for run in runs if run[0] == name) for name, at in landed_at.items())
    assert (len(theirs), unlanded) == (3, 4) and tokens > 0 and dollars >= 1.75

    expect(region(page, "Landings")).to_contain_text("2In 3 runs", timeout=40_000)  # Before its timed reload.
    expect(region(page, "Rounds").locator(".value")).to_have_text("1")
    minutes, seconds = divmod(round(took) // 1000, 60)
    expect(region(page, "Time to land").locator(".value")).to_have_text(f"{minutes}m {seconds}s".removeprefix("0m "))
    shown = region(page, "Cost per landing").locator(".value").inner_text()
    assert float(shown.removeprefix("$")) == pytest.approx(dollars / 2, abs=0.0051)
    expect(region(page, "Outcomes")).to_contain_text("$4.00 went to 1 issue that has not landed, in 1 run.")
    expect(region(page, "Landed by agent").locator("td")).to_contain_text(["probe", "2", "1", f"${dollars:.2f}"])
    region(page, "Landed issues").get_by_role("link", name="Task 2").click()
    page.wait_for_url("**/#/trace/BOARD-2")
    page.keyboard.press("1")
    expect(region(page, "Landed").locator(".value")).to_have_text("2")

    command = ("runs", "--outcomes", "--since", "12h", "--agent", "probe")
    with_daemon = as_json(rig, *command)
    page.close()
    assert rig.run("stop").returncode == 0
    for found in (with_daemon, as_json(rig, *command)):
        figures = [found["summary"][name] for name in ("landed", "rounds", "total_tokens", "cost_per_landing_usd")]
        assert figures == [2, 1, tokens, dollars / 2]
        assert (found["summary"]["median_time_to_land_ms"], found["not_landed"]["cost_usd"]) == (round(took), 4)
    printed = rig.run(*command, "--limit", "1").stdout
    assert f"tokens={tokens} usd={dollars:.4f}" in printed and "$4.0000" in printed and "And 1 earlier" in printed
    assert "No issue landed in this selection" in rig.run("runs", "--outcomes", "--since", "2999-01-01").stdout
    assert "--since must be a length" in rig.run("runs", "--since", "yesterday").stderr


def test_history_keeps_its_choices_in_the_address_and_says_what_it_leaves_out(page, make_rig):
    rig = make_rig()
    priced = [past_run(1000 + n, f"ENG-{n}", 60 - n, tokens=1000, cost=1.0) for n in range(30)]
    big = past_run(1030, "BIG", 13 * 24 - 25, "no space left", tokens=950_000, agent_kind="gemini")
    write_landings(with_history(rig, [*priced, big]), [landed_task(run, run.ending.at) for run in priced[:12]])
    rig.serve()
    page.set_viewport_size({"width": 390, "height": 800})
    show(page, rig, "history?days=14")

    expect(page.get_by_label("Period").locator(":checked")).to_have_text("Last 14 days")
    expect(region(page, "Cost")).to_contain_text("$30.00Leaves out 1 run with no price")
    expect(region(page, "Cost by issue").locator("li").last).to_contain_text("21 other issues≥ $20.00")
    page.get_by_role("slider", name="Day").press("Home")
    expect(page.locator(".readout")).to_contain_text("950K tokens · 1 run, 1 with no price")
    page.locator(".column").nth(2).click()
    expect(page.locator(".readout")).to_contain_text("No runs")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    page.get_by_role("button", name="Tokens").click()
    for name in ("Runs", "Landed issues"):
        region(page, name).get_by_role("button", name="Older").click()
    page.reload()
    expect(region(page, "Tokens by issue").locator("li").first).to_contain_text("BIG")
    expect(region(page, "Runs").last).to_contain_text("26\N{EN DASH}31 of 31")
    expect(region(page, "Landed issues").locator(".identifier")).to_have_text(["ENG-1", "ENG-0"])

    page.get_by_role("button", name="Runs", exact=True).click()
    page.get_by_label("Search runs").fill("space left")
    page.reload()
    expect(page.locator("tbody .identifier")).to_have_text(["BIG"])
    expect(page.locator(".scale span")).to_have_text(["2", "1", "0"])

    page.get_by_label("Search runs").fill("")
    page.get_by_label("Period").select_option(label="Since…")
    between = datetime.fromtimestamp(priced[27].ending.at / 1000) + timedelta(minutes=30)
    page.get_by_label("Since", exact=True).fill(f"{between:%Y-%m-%dT%H:%M}")
    page.reload()
    expect(page.locator("tbody .identifier")).to_have_text(["ENG-29", "ENG-28"])
    expect(region(page, "Outcomes")).to_contain_text("No issue landed in this selection. $2.00 went to 2 issues")
    for query in ("history?since=soon", "runs?since=soon", "history?measure=id"):
        status, reply = rig.http(f"/api/v1/{query}")
        assert status == 400 and "must be" in json.dumps(reply)


def test_the_last_days_cost_says_what_it_leaves_out(page, make_rig):
    rig = make_rig()
    with_history(rig, [past_run(1000, "ENG-1", 1, tokens=5), past_run(1001, "ENG-2", 2, tokens=5, cost=2)])
    rig.serve()
    show(page, rig, "")

    expect(region(page, "Cost")).to_contain_text("$2.00Leaves out 1 run with no price")


def test_agent_time_stands_still_between_replies_and_a_phone_shows_whose_session_it_is(page, make_rig):
    rig = make_rig()
    with_history(rig, [past_run(1000, "ENG-1", 0.01)])
    rig.serve()
    page.set_viewport_size({"width": 390, "height": 800})
    show(page, rig, "")
    spent = region(page, "Agent time").locator(".value")
    expect(spent).to_have_text("10m 0s")

    page.evaluate("""async () => {
        const { app } = await import("/assets/app.js");
        app.skew += 20000;
        app.draw();
        window.later = document.querySelector('[aria-label="Agent time"] .value').textContent;
    }""")
    assert page.evaluate("later") == "10m 0s"

    name = rig.issue(1234567, "wait never")
    page.keyboard.press("3")
    whose = page.locator(".process .note", has_text=name)
    expect(whose).to_be_visible()
    assert whose.evaluate("it => it.scrollWidth <= it.clientWidth")
    page.get_by_label("Filter events").fill("no such event")
    page.reload()
    expect(region(page, "Events")).to_contain_text("None of the last")
