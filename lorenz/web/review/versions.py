"""The versions of a slot's work that a person can look at, and which of them a request means."""

from collections.abc import Sequence

from lorenz.model.json_values import Json
from lorenz.model.task import Task
from lorenz.model.time import iso
from lorenz.web.review.revisions import Revision

WORKSPACE = "workspace"  # The patch of the live workspace, or as its last run left it.
EARLIER = "earlier-"  # With a number from 1: the patch from before the issue was finished and reopened.


def usual_slot(task: Task | None) -> int:
    """The one that landed or was chosen, or else the first that has submitted."""
    if task is None:
        return 0
    if task.landed:
        return task.landed.slot
    submitted = (index for index, slot in sorted(task.slots.items()) if slot.submission)
    return next(submitted, 0) if task.choice is None else task.choice


def usual_version(task: Task | None, revisions: Sequence[Revision], slot: int) -> str:
    """What waits for a decision, unless the agent is at work on it again."""
    if task is None or task.phase == "working":
        return WORKSPACE
    if task.is_open and task.slot(slot).has_moved_on:
        return WORKSPACE
    return next((each.commit for each in revisions if each.slot == slot and each.is_current), WORKSPACE)


def find_revision(revisions: Sequence[Revision], commit: str, slot: int) -> Revision | None:
    """Two slots may have made the same commit, and then it is that slot's."""
    found = [each for each in revisions if each.has_been(commit)]
    return next((each for each in found if each.slot == slot), next(iter(found), None))


def versions_view(revisions: Sequence[Revision], slot: int, earlier_patches: int, has_workspace: bool) -> list[Json]:
    """Oldest first."""
    own = [each for each in revisions if each.slot == slot]
    submissions = [
        {"id": each.commit, "kind": "submission", "number": number, "at": iso(each.at), "is_current": each.is_current}
        for number, each in enumerate(own, 1)
    ]
    numbers = () if own else range(1, earlier_patches + 1)  # Submissions show the same, and more exactly.
    earlier = [{"id": f"{EARLIER}{number}", "kind": "earlier", "number": number} for number in numbers]
    return [*earlier, *submissions, *([{"id": WORKSPACE, "kind": WORKSPACE}] if has_workspace else [])]
