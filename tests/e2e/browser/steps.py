"""What the browser tests do and look at."""

from tests.support.stage import unlock

NOTE_PRESS = """() => {
    window.wasPressed = false;
    window.onclick = (event) => void (window.wasPressed = Boolean(event.target.closest("button")));
}"""


def show(page, rig, address=""):
    unlock(page, rig)
    page.goto(f"http://127.0.0.1:{rig.port}/#/{address}")


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def row(page, lane, text):
    return region(page, lane).get_by_role("article").filter(has=page.get_by_role("heading", name=text))


def press(place, name):
    """A button that moves at that very moment takes no click, so it is clicked again, as a person would."""
    button = place.get_by_role("button", name=name, exact=True)
    for _ in range(5):
        button.page.evaluate(NOTE_PRESS)
        button.click()
        if button.page.evaluate("wasPressed"):
            return
    raise AssertionError(f"{name} takes no click")


def confirm(page, name):
    """Returns once the dialog has closed, since until then it takes the keys."""
    press(page.get_by_role("dialog"), name)
    page.get_by_role("dialog").wait_for(state="detached")


def fits(page):
    """Also where a lane would hide what overflows it."""
    return page.evaluate(
        """() => [document.documentElement, ...document.querySelectorAll(".rows, .changed-file, dialog")]
            .every((each) => each.scrollWidth <= each.clientWidth)"""
    )
