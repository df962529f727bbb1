"""Giving an issue the code of its finished blockers."""

from lorenz.git.adoption import former_branch, slots_run
from lorenz.git.errors import NeedsPerson
from lorenz.git.merging import Conflict, has_change_of, merge, moved_onto
from lorenz.git.messages import Work
from lorenz.git.names import usual_branch
from lorenz.git.records import SlotRecord
from lorenz.git.slots import Slot
from lorenz.model.workspaces import FinishedBlocker

Branches = dict[str, str]  # Commits, by the name of the branch that ends there.


def with_blockers(slot: Slot, work: Work, is_midway: bool) -> tuple[Work, list[str]]:
    """Merge in every finished blocker's work, and record that. Also returns remarks for the agent."""
    home, record, remarks = slot.home, slot.record, []
    for blocker in slot.spec.blockers:
        unmerged = unmerged_work(slot, blocker)
        given = record.blockers.get(blocker.issue_id)
        if unmerged:
            missing = {name: commit for name, commit in unmerged.items() if commit not in (given or ())}
        else:  # Its code is in the base, which may have moved since this work began.
            missing = {f"origin/{record.base_name or 'HEAD'}": record.base} if given is None else {}
        for name, commit in missing.items():
            if has_change_of(home, work.head, commit):
                continue
            joined = None if is_midway else _joined(slot, work, name, commit)
            if isinstance(joined, Work):
                work = joined
                remarks.append(
                    f"{blocker.identifier}, which this issue waited for, is in {name}. That is merged in here."
                )
            elif unmerged:
                raise NeedsPerson(_refusal(slot, blocker, name, joined))
            else:
                remarks.append(f"{blocker.identifier}, which this issue waited for, is in {name}. Merge that first.")
        record.blockers[blocker.issue_id] = list(dict.fromkeys([*(given or ()), *unmerged.values()]))
    return work, remarks


def _joined(slot: Slot, work: Work, name: str, commit: str) -> Work | Conflict:
    head = merge(slot.home, work.head, commit, f"Merge {name}", slot.settings)
    return head if isinstance(head, Conflict) else moved_onto(slot.home, work, head)


def _refusal(slot: Slot, blocker: FinishedBlocker, branch: str, conflict: Conflict | None) -> str:
    needs = f"{slot.spec.identifier} needs the work of {blocker.identifier}, on {branch} in {slot.store.name}"
    if conflict is None:
        return f"{needs}, but its workspace is in the middle of a merge or rebase. Finish or abort that, and retry."
    return (
        f"{needs}, which conflicts in {conflict}. Merge {branch} into {slot.record.base_name or 'the base'}, or delete "
        "that branch to go on without it, and retry."
    )


def unmerged_work(slot: Slot, blocker: FinishedBlocker) -> Branches:
    """The blocker's branches that the base lacks. Of an ensemble, one slot's work in the base is enough."""
    records = slot.records.of_issue(blocker.issue_id)
    if any(record.landed for record in records):
        return {}
    by_slot = {record.slot: _kept(slot, record) for record in records}
    if not any(record.owner.generation for record in records):
        by_slot = _former(slot, blocker) | by_slot
    kept = [branches for branches in by_slot.values() if branches]
    unmerged = [
        {name: commit for name, commit in branches.items() if not has_change_of(slot.home, slot.record.base, commit)}
        for branches in kept
    ]
    deleted = (record.commit for record in records if record.commit and not by_slot[record.slot])
    if len(records) == 1:
        _refuse_uncommitted(slot, blocker, records[0])
    if not kept or not all(unmerged):
        return {}  # There is no branch, or the base has one slot's work.
    if any(has_change_of(slot.home, slot.record.base, each) for each in deleted):
        return {}  # One slot's branch was merged and then deleted.
    if len(kept) > 1:
        names = ", ".join(name for branches in kept for name in branches)
        raise NeedsPerson(
            f"{slot.spec.identifier} needs the work of {blocker.identifier}, which has several versions: {names} in "
            f"{slot.store.name}. Merge one, or delete the others, and retry."
        )
    return unmerged[0]


def _refuse_uncommitted(slot: Slot, blocker: FinishedBlocker, record: SlotRecord) -> None:
    """A blocker that was finished without a hand-off has work on no branch. Only a person knows if that is wanted."""
    commit = record.work.uncommitted if record.work and not record.has_handed_off else None
    if not commit or has_change_of(slot.home, slot.record.base, commit):
        return
    if record.released != record.work:  # Its removal, which saves the same ref, is still to come.
        slot.store.save(record.branch, "uncommitted", commit)
    if ref := next((ref for ref, saved in slot.store.saved(record.branch).items() if saved == commit), None):
        raise NeedsPerson(
            f"{slot.spec.identifier} needs the work of {blocker.identifier}, which was finished with uncommitted work. "
            f"That is saved as {ref} in {slot.store.name}. Merge it into {slot.record.base_name or 'the base'}, or "
            f"run `git update-ref -d {ref}` there to go on without it, and retry."
        )


def _kept(slot: Slot, record: SlotRecord) -> Branches:
    tip = slot.store.tip(record.branch) if record.commit else None
    beside = slot.store.tip(record.beside) if record.beside else None
    branches = {record.beside: beside} if record.beside and beside else {}
    is_superseded = beside and tip == record.tip
    return branches | ({record.branch: tip} if tip and not is_superseded else {})


def _former(slot: Slot, blocker: FinishedBlocker) -> dict[int, Branches]:
    found = {}
    for number, size in slots_run(slot.spec.ledger, blocker.issue_id):
        branch = usual_branch(blocker.identifier, number, size)
        kept = None if slot.store.reservations.is_reserved(branch) else former_branch(slot.store, branch, slot.listing)
        if kept and kept.latest:
            found[number] = {kept.latest: kept.tips[kept.latest]}
    return found
