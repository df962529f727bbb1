"""The scenario of `scripts/bench` for the dashboard's review view. It needs Chromium."""

import time
from functools import partial

from tests.support import stage
from tests.support.projects import project, reaches
from tests.support.repos import git
from tests.support.rig import Rig

FILES, FUNCTIONS, EDITED = 300, 50, 34  # Each edit removes a line and adds one: 20,400 lines in all.
UNTIL_PAINTED = """() => new Promise((resolve) => {
    const isThere = () => document.querySelector(".changed-file:first-of-type .is-keyword");
    const look = () => requestAnimationFrame(isThere() ? resolve : look);
    look();
})"""


def review(lorenz: str) -> dict[str, float]:
    """Until the first file's lines are there in colour. Each figure is the worst of three looks."""
    from playwright.sync_api import sync_playwright

    with project(partial(Rig, lorenz), {"delivery": {"via": "merge"}}) as rig, sync_playwright() as playwright:
        for number in range(FILES):
            (rig.repo / f"part_{number:03}.py").write_text(_module(number))
        git(rig.repo, "add", "-A")
        git(rig.repo, "commit", "-m", "Parts")
        name = rig.issue(1, "commit sed -i 's/before/after/' part_*.py", "submit")
        rig.serve()
        change = reaches(rig, name, "review")["change"]
        assert (change["files"], change["added"] + change["removed"]) == (FILES, 2 * FILES * EDITED)
        with stage.launch(playwright) as browser:
            context = browser.new_context(viewport={"width": 1360, "height": 940})
            with context.new_page() as page:
                stage.unlock(page, rig)
            samples = [_look(context, f"http://127.0.0.1:{rig.port}/#/trace/{name}?tab=changes") for _ in range(3)]
    in_new_tab, from_overview = zip(*samples, strict=True)
    return {"review_in_new_tab_s": max(in_new_tab), "review_from_overview_s": max(from_overview)}


def _module(number: int) -> str:
    words = ["before"] * EDITED + ["same"] * (FUNCTIONS - EDITED)
    return "".join(
        f'def step_{number}_{index}(order):\n    """Adds its share."""\n    return order.total("{word}", {index})\n\n\n'
        for index, word in enumerate(words)
    )


def _look(context, address: str) -> tuple[float, float]:
    with context.new_page() as page:
        began = time.monotonic()
        page.goto(address, wait_until="commit")
        page.evaluate(UNTIL_PAINTED)
        in_new_tab = time.monotonic() - began
        page.get_by_role("link", name="Overview", exact=True).click()
        link = page.get_by_role("link", name="Review", exact=True).element_handle()
        began = time.monotonic()
        link.dispatch_event("click")
        page.evaluate(UNTIL_PAINTED)
        return in_new_tab, time.monotonic() - began
