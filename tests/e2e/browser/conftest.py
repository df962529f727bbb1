import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import stage

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")  # Playwright runs an event loop, which other modules' tests must not find.
def browser():
    if not stage.chromium_path():
        pytest.skip("there is no chromium on PATH")
    with sync_playwright() as playwright, stage.launch(playwright) as browser:
        yield browser


@pytest.fixture
def page(browser, make_rig):  # `make_rig`, so that the page closes before its daemon ends.
    """Its test fails on any script error, console error, or request to another host."""
    page = browser.new_page(viewport={"width": 1280, "height": 800}, reduced_motion="reduce")
    page.set_default_timeout(60_000)
    page.faults, page.tolerated = [], []
    page.on("pageerror", lambda error: page.faults.append(error.stack))
    page.on("console", lambda message: message.type == "error" and page.faults.append(message.text))
    page.on("request", lambda sent: sent.url.startswith(("http://127.0.0.1:", "file:")) or page.faults.append(sent.url))
    yield page
    page.close()
    assert [fault for fault in page.faults if not any(words in fault for words in page.tolerated)] == []
