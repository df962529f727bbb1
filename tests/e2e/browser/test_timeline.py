"""The timeline in Chromium, on a file that `lorenz trace` serves."""

import json
import re
import signal
import subprocess
from itertools import islice

import pytest
from playwright.sync_api import expect

from lorenz.ledger.traces.deliveries import as_prompt
from lorenz.model.messages import IssueMessage
from tests.support.traces import append, call, chunk, line, result, turn, update

pytestmark = pytest.mark.browser

OTHER = {"run": "run-2", "slot": 1}
# A timeline of its own, as the Issue page makes one. `shown` is whether its tab is.
MOUNT = """async (waiting) => {
  const [{ timeline }, { patch }, { app }] = await Promise.all(
    ["parts/timeline", "dom", "app"].map((name) => import(`/assets/${name}.js`)));
  const stage = document.querySelector(".stage");
  stage.replaceChildren();
  window.mine = timeline("file");
  app.draw = () => {
    patch(stage, window.shown && mine.view([], waiting));
    mine.drawn();
  };
}"""


@pytest.fixture
def show(page, make_rig):
    """Opens a trace of these lines, and returns its path."""
    rig = make_rig()
    (path := rig.root / "trace.jsonl").touch()
    command = [rig.lorenz, "trace", str(path), "--port", str(rig.port), "--json"]
    with subprocess.Popen(command, env=rig.env, stdout=subprocess.PIPE, text=True) as viewer:

        def show(*lines):
            append(path, *lines)
            page.goto(json.loads("".join(islice(viewer.stdout, 4)))["url"])
            return path

        try:
            yield show
            page.goto("about:blank")
        finally:
            viewer.send_signal(signal.SIGINT)


def said(author, text):
    return as_prompt([IssueMessage(1, 0, author, text)])


def edit(key, located):
    content = [{"type": "diff", "path": key, "oldText": "a\nb", "newText": "a\nB"}]
    locations = [{"path": key, "line": located}]
    return update("tool_call", toolCallId=key, kind="edit", status="completed", content=content, locations=locations)


def plan(step, **where):
    return update("plan", where, entries=[{"content": step, "status": "pending"}])


def test_a_live_ensemble_runs_in_every_slot_until_a_longer_file_replaces_it(page, show):
    killed = [turn(run="run-0"), call("a", run="run-0")]
    path = show(*killed, turn(), turn(**OTHER), call("a"), call("a", **OTHER))
    headers = page.locator(".turn > .fold")
    expect(headers).to_contain_text(["slot 0", "slot 0", "slot 1"])
    assert [each.get_attribute("title") for each in headers.locator(".mark").all()] == ["Canceled", *["Running"] * 2]
    expect(page.locator(".is-tool .spinning")).to_have_count(2)

    append(path, chunk("x" * 10_000, "agent_thought_chunk", **OTHER) * 110, result("a", "done"), chunk("Finished"))
    expect(page.get_by_text("Finished")).to_be_attached()
    expect(page.locator(".is-tool")).to_have_count(2)
    expect(page.get_by_text("no result")).to_have_count(0)

    append(new := path.with_name("new"), turn(run="run-9"))
    append(new, update("usage_update", {"run": "run-9"}, pad="x" * 10_000) * 120)
    assert new.stat().st_size > path.stat().st_size
    new.replace(path)
    expect(page.locator(".run-group h3")).to_have_text(["run-9"])


def test_messages_comments_and_edits_read_as_they_were_written(page, show):
    summary = 'Painted.\n\nIt is "green".'
    refusal = json.dumps({"error": {"message": f"Read these first.\n\n{said('cy', 'And the door')}"}})
    show(
        *(turn(f"Paint it.\n\n{said('ann', 'Use **green**')}"), chunk("Fixed #12 in `*.py` and __init__.py")),
        *(line("turn_completed"), turn("Go on"), chunk("**Plan** pass `**kwargs`", "agent_thought_chunk")),
        *(line("steering", {"prompt": [{"text": said("bob", "Two coats")}]}), edit("known", 39), edit("not", None)),
        update("tool_call", toolCallId="s", title="lorenz_submit", kind="other", rawInput={"summary": summary}),
        result("s", refusal, "failed"),
    )
    messages = page.locator(".is-steering")
    expect(messages.locator(".markdown")).to_have_text(["Use green", "Two coats", "And the door"])
    expect(messages.locator(".note b")).to_have_text(["ann", "bob", "cy"])
    expect(page.locator(".gist").first).to_have_text("Fixed #12 in *.py and __init__.py")
    expect(page.locator(".is-thought .note")).to_have_text("Plan pass **kwargs")
    assert page.locator(".is-tool pre").first.inner_text() == summary
    expect(page.locator(".diff-line.added i:last-of-type")).to_have_text(["40", ""])
    page.get_by_role("button", name=re.compile("^Turn")).first.click()
    page.get_by_role("button", name=re.compile("^Prompt Paint it")).click()
    expect(page.locator(".is-turn .markdown")).to_have_text("Paint it.")
    assert "issue_messages" not in page.locator(".scroller").inner_text()


def test_a_timeline_that_is_shown_late_or_loses_room_is_at_its_end_with_what_waits(page, show):
    show(turn(**OTHER), plan("Sand", **OTHER), turn(), plan("Paint"), *(call(f"{n}") for n in range(100)))
    expect(page.locator(".is-tool")).to_have_count(100)
    page.evaluate(MOUNT, [{"author": "ann", "at": "2026-01-01T00:00:00Z", "markdown": [["p", {}, "Hurry"]]}])
    page.wait_for_function("() => mine.plans(['run-1']).length")
    plans = page.evaluate("mine.plans(['run-1', 'run-2', 'run-3'])")
    assert [(each["run"], each["slot"], each["steps"][0]["text"]) for each in plans] == [
        ("run-1", 0, "Paint"),
        ("run-2", 1, "Sand"),
    ]

    page.evaluate("window.shown = true")
    last = page.locator(".is-steering")
    expect(last).to_have_text(re.compile("ann.*Not delivered yetHurry"))
    expect(last).to_be_in_viewport(ratio=0.99)
    page.locator(".stage").evaluate("stage => { stage.style.maxHeight = '300px' }")  # As when a request appears.
    expect(last).to_be_in_viewport(ratio=0.99)
    page.locator(".scroller").evaluate("scroller => { scroller.scrollTop = 0 }")
    expect(page.get_by_role("button", name="Latest")).to_be_visible()
