"""Stacking a slot's work on what its open blockers have submitted, and restacking it when that changes."""

from typing import NamedTuple

from lorenz.git.blockers import with_blockers
from lorenz.git.errors import NeedsPerson
from lorenz.git.merging import UNCOMMITTED, Conflict, commit_as_user
from lorenz.git.messages import Work
from lorenz.git.replaying import applied, replayed
from lorenz.git.slots import Slot
from lorenz.model.workspaces import Change

BLOCKERS = "refs/lorenz/blockers"  # In a workspace: the base with the work that it is stacked on.
TO_RESTACK = "refs/lorenz/restack"  # In a workspace: what the agent must merge, where Lorenz could not restack.


class Restack(NamedTuple):
    """The outcome of a restack."""

    work: Work
    conflict: Conflict | None = None  # Then the work is as it was, and the record has `restack_offer`.


def needs_restack(slot: Slot, work: Work) -> bool:
    record = slot.record
    is_pending = record.restack_offer is not None and not slot.home.contains(work.head, record.restack_offer)
    return is_pending or _wanted(slot) != record.stack


def restack(slot: Slot, work: Work, is_midway: bool = False) -> Restack:
    """Put the work on the base and today's stack. It notes that in the record, which the caller saves."""
    home, record = slot.home, slot.record
    old = slot.foundation_of(work.head)
    finished = {blocker.issue_id for blocker in slot.spec.blockers}
    are_all_finished = record.stack.keys() <= finished
    new = _foundation(slot)
    moved = Conflict([]) if is_midway else _moved(slot, work, old, new)
    record.stack = _wanted(slot)
    if isinstance(moved, Conflict):
        # To merge this is to swap the one foundation for the other, also where that takes code away.
        record.restack_offer = offer = home.commit_state(new, "What this issue's blockers now have", old, new)
        record.foundations = [old, offer]
        record.unlanded = None if are_all_finished else record.unlanded
        home.pin(offer)
        return Restack(work, moved)
    record.foundations, record.restack_offer = [new], None
    record.unlanded = new if record.stack else None
    if work.head != old:
        record.supersede(work.head)
    home.pin(moved.tip)
    return Restack(moved)


def stacked(slot: Slot, onto: str) -> str | tuple[Change, Conflict]:
    """`onto` with the slot's whole stack, or else the first change in it that conflicts."""
    home, tip = slot.home, onto
    for change in slot.spec.stack:
        blocker = slot.of_change(change)
        if blocker.record.landed and home.contains(onto, blocker.record.landed):
            continue
        foundation = blocker.foundation_of(change.commit)
        if foundation == tip:
            tip = change.commit
        elif isinstance(tree := applied(home, foundation, change.commit, tip), Conflict):
            return change, tree
        else:
            tip = home.commit_state(tree, f"{change.identifier}, as it was submitted", tip)
    return tip


def _wanted(slot: Slot) -> dict[str, str]:
    return {change.owner.issue_id: change.commit for change in slot.spec.stack}


def _foundation(slot: Slot) -> str:
    slot.record.blockers = {}
    ground, _ = with_blockers(slot, Work(slot.record.base), is_midway=False)
    is_stacked_pull_request = slot.spec.follows_forge and slot.spec.stack
    if is_stacked_pull_request and (own := _blockers_own_commit(slot, ground.head)):
        return own
    if isinstance(result := stacked(slot, ground.head), str):
        return result
    # The base may have moved against a blocker, which is for that one's agent to mend.
    first = slot.spec.stack[0]
    if not isinstance(result := stacked(slot, slot.of_change(first).foundation_of(first.commit)), str):
        change, conflict = result
        raise NeedsPerson(
            f"{slot.spec.identifier} needs the work of {change.identifier}, which conflicts in {conflict} with that "
            "of its other blockers. Land one of them, and the other goes back to its agent."
        )
    slot.record.blockers = {}
    return result


def _blockers_own_commit(slot: Slot, ground: str) -> str | None:
    """A pull request targets its blocker's branch, and shows its own change alone only if it starts from that."""
    first = slot.spec.stack[0]
    result = stacked(slot, slot.of_change(first).foundation_of(first.commit))
    if result != slot.spec.stack[-1].commit or not isinstance(result, str):
        return None
    finished = (record for each in slot.spec.blockers for record in slot.records.of_issue(each.issue_id))
    landings = [record.landed or ground for record in finished] or [ground] * len(slot.spec.blockers)
    return result if all(slot.home.contains(result, each) for each in landings) else None


def _moved(slot: Slot, work: Work, old: str, new: str) -> Work | Conflict:
    home, record = slot.home, slot.record
    head: str | Conflict
    if old == new:
        return work
    if work.head == old:
        head = new
    elif not record.by_people:
        head = replayed(home, slot.settings, old, work.head, new, slot.spec.identifier, slot.blocker_commits)
    elif isinstance(head := applied(home, old, work.head, new), str):  # A person's commits stay as they are.
        head = commit_as_user(home, slot.settings, head, [work.head, new], "Merge the blockers' work")
    if isinstance(head, Conflict):
        return head
    if not work.uncommitted:
        return Work(head)
    if isinstance(tree := applied(home, work.head, work.uncommitted, head), Conflict):
        return tree
    return Work(head, None if tree == home.tree(head) else home.commit_state(tree, UNCOMMITTED, head))
