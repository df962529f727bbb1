"""Sample pull requests, for what people see of them. No forge is involved."""

import json
from contextlib import closing

from msgspec.structs import replace

from lorenz.ledger import schema, tasks
from lorenz.model.forge import ForgeCheck, Review
from lorenz.model.pull import Pull
from lorenz.model.task import LandingApproval, Slot, Submission, Task
from lorenz.model.task_status import status_of
from lorenz.web.views.state import task_rows
from tests.support.records import snapshot
from tests.support.samples import issue

HEAD, EARLIER = "a" * 40, "b" * 40
SITE = "https://git.example.com/acme/shop"
STALL = "no check has started on pull request #7 in 10 minutes"


def check(name, state, summary="", url=f"{SITE}/actions/runs/1"):
    return ForgeCheck(id=name, name=name, state=state, summary=summary, url=url)


GREEN = {"verdict": "passed", "is_green": True, "checks": (check("tests", "passed"), check("lint", "passed"))}
RUNNING = {"verdict": "pending", "checks": (check("tests", "pending"), check("lint", "passed"))}
RED = {"verdict": "failed", "checks": (check("tests", "failed", "test_total is off by one"), check("lint", "passed"))}
STUCK = {"stall": STALL}


def submitted(name="A-1"):
    submission = Submission(slot=0, commit=HEAD, verified=True, state="Review", is_offered=True)
    return Task(issue=issue(name, "Review"), phase="review", slots={0: Slot(submission=submission)})


def with_pull(task, phase="review", number=7, approvers=(), objectors=(), **fields):
    """Its pull request is at the submitted commit, unless `fields` say otherwise."""
    slot = task.slots[0]
    head = slot.submission.commit
    reviews = [Review(author=name, verdict="approve", commit=head) for name in approvers]
    reviews += [Review(author=name, verdict="changes", commit=head) for name in objectors]
    usual = {"number": number, "url": f"{SITE}/pulls/{number}", "branch": f"lorenz/{task.issue.identifier}"}
    usual |= {"base": "main", "head": head, "pushed": head, "reviews": tuple(reviews)}
    pull = Pull(repo="acme/shop", slot=0, **usual | {"check_count": len(fields.get("checks", ()))} | fields)
    if phase == "landing":
        slot = replace(slot, submission=replace(slot.submission, approval=LandingApproval(by="operator")))
    return replace(task, phase=phase, pull=pull, slots={0: slot})


def record(rig, *records):
    with closing(schema.open_for_writing(rig.state_folder / "ledger.db")) as db:
        for task in records:
            tasks.save(db, task)


def show_pulls(page, rig, pulls, forge_error=None):
    """The page gets the daemon's state as if its workflow had a forge. `pulls`: identifier -> `with_pull`'s options."""
    with schema.reading(rig.state_folder / "ledger.db") as db:
        found = [with_pull(tasks.task_by_name(db, name), **options) for name, options in pulls.items()]
    statuses = tuple(status_of(task, True) for task in found)
    rows = {row["id"]: row for row in task_rows(snapshot(tasks=statuses, has_delivery=True))}

    def amended(text):
        state = json.loads(text)["state"]
        state["tasks"] = [rows.get(row["id"], row) for row in state["tasks"]]
        return json.dumps({"state": state | {"forge": "gitea", "forge_error": forge_error}})

    def relay(socket):
        socket.connect_to_server().on_message(lambda text: socket.send(amended(text)))

    page.route_web_socket("**/ws?only=state", relay)
