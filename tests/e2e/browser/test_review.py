"""The review view shows every kind of file as git has it."""

import re

import pytest
from playwright.sync_api import expect

from tests.e2e.browser.steps import fits, press, region, show
from tests.support.projects import project, reaches
from tests.support.repos import git, make_repo
from tests.support.rig import until

pytestmark = pytest.mark.browser

MINUS = "\N{MINUS SIGN}"
HOSTILE = "<img src=x onerror=alert(1)>"
EDITS = [
    "seq 250000 > big.txt",
    "mkdir 'plan b'; echo note > 'plan b/notes.md'",
    f"""echo '{HOSTILE}' > 'say "hi".txt'""",
    r"sed -i 's/$/\r/' endings.txt",
    "git mv old-name new-name",
    "sed -i 's/^50$/fifty/' long.txt",
    r"printf 'a\0b' > blob.bin",
    r"printf 'if admin \342\200\256 x' > trick.js",
]


def seed(repo):
    for name, text in {
        "endings.txt": "one\n",
        "old-name": "moved\n",
        "long.txt": "".join(f"{n}\n" for n in range(1, 101)),
    }.items():
        (repo / name).write_text(text)
    git(repo, "add", "-A")
    git(repo, "commit", "-m", "Seed")


@pytest.mark.parametrize("has_repo", [True, False], ids=["commits", "patch"])
def test_every_file_is_listed_with_true_counts_and_a_large_one_loads_on_request(page, make_rig, has_repo):
    rig = project(make_rig, repo=has_repo)
    seed(rig.repo if has_repo else (repo := make_repo(rig.root / "shop")))
    if not has_repo:
        rig.configure(rig.config | {"hooks": {"after_create": f"git clone -q {repo} ."}})
    name = rig.issue(1, *(f"sh {each}" for each in EDITS), "done Review")
    rig.serve()
    reaches(rig, name, "review")
    page.set_viewport_size({"width": 390, "height": 800})
    show(page, rig, f"trace/{name}?tab=changes")

    expect(page.locator(".changed-file > .fold")).to_have_text(
        [
            f"big.txtNew+250000{MINUS}0",
            "blob.binNewBinary",
            f"endings.txt+1{MINUS}1",
            f"long.txt+1{MINUS}1",
            f"old-name → new-nameRenamed+0{MINUS}0",
            f"plan b/notes.mdNew+1{MINUS}0",
            f'say "hi".txtNew+1{MINUS}0',
            f"trick.jsNew+1{MINUS}0",
        ]
    )
    expect(region(page, "endings.txt").locator(".code-text")).to_have_text(["one", "oneCRLF"])
    expect(region(page, 'say "hi".txt').locator(".code-text")).to_have_text(HOSTILE)
    expect(region(page, "trick.js").locator(".invisible")).to_have_text(["U+202E", "no newline at the end"])
    assert page.locator("main img").count() == 0 and fits(page)

    expect(region(page, "long.txt").locator(".code-line")).to_have_count(8)
    if has_repo:
        press(page, "Show 46 unchanged lines")
        expect(region(page, "long.txt").locator(".code-line")).to_have_count(54)
    page.tolerated += ["net::ERR_", "WebSocket", "410"]
    rig.replace_service("web")  # The new one has not kept the list of files.
    press(region(page, "big.txt"), "Load it")
    expect(region(page, "big.txt").locator(".code-text").first).to_have_text("1")


def test_a_reopened_issue_still_has_the_change_that_landed(page, make_rig):
    rig = project(make_rig, {"delivery": {"approval": "checks"}, "hooks": {"verify": "true"}})
    name = rig.issue(1, "sh [ ! -e first ] || sleep 600", "commit echo one > first", "submit Adds it.")
    rig.serve()
    reaches(rig, name, "landed")
    rig.set_status(name, "Todo")
    until("it runs again", lambda: len(rig.events("prompt")) == 2)
    show(page, rig, f"trace/{name}")

    page.locator(".is-submission-entry").get_by_role("link").click()
    expect(region(page, "first").locator(".code-text")).to_have_text("one")
    expect(page.get_by_label("Version").locator("option")).to_have_text(["Workspace", re.compile("Submission 1")])
    expect(page.get_by_role("button", name="Land")).to_have_count(0)
