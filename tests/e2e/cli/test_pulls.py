"""What the commands say of pull requests, on a real daemon."""

from lorenz.model.forge import Review
from tests.support.projects import as_json, project
from tests.support.pull_samples import EARLIER, RED, SITE, record, submitted, with_pull


def test_why_and_list_show_the_pull_request_with_its_checks_and_reviews(quick_rig):
    rig = project(quick_rig, {"delivery": {"via": "merge"}})
    name = rig.issue(1, status="Review")
    rig.serve()
    reviews = (
        Review(author="ann", verdict="approve", commit=EARLIER),
        Review(author="bo", verdict="changes", commit=None),
    )
    record(rig, with_pull(submitted(name), reviews=reviews, **RED))
    heading = f"Pull request #7: checks failed, changes requested by bo  {SITE}/pulls/7"

    assert rig.run("why", name).stdout.split("\n\n")[1].splitlines() == [
        heading,
        f"  failed     tests  test_total is off by one  {SITE}/actions/runs/1",
        "  passed     lint",
        "  approved   ann  earlier, which no longer counts",
        "  objects    bo",
    ]
    assert rig.run("stop").returncode == 0
    assert " ".join(heading.split()) in rig.run("list").stdout
    pull = as_json(rig, "list")["issues"][0]["pull_request"]
    assert (pull["number"], pull["checks_verdict"], pull["approved_by"]) == (7, "failed", [])
