"""Putting work where a person finds it: on the kept branch, or under `refs/lorenz/saved/`."""

from collections.abc import Iterable, Mapping

from lorenz.git.merging import unmatched
from lorenz.git.messages import Leftover, Work
from lorenz.git.names import clashes
from lorenz.git.repository import FROM_SOURCE
from lorenz.git.slots import Slot


def branch_tip(slot: Slot) -> str | None:
    record = slot.record
    tip = slot.store.tip(record.branch)
    if tip and tip == record.next_tip:  # Lorenz moved it, and was killed before it could note that.
        record.commit, record.foundation, record.tip, record.next_tip = tip, None, tip, None
    return tip


def drops_a_persons_commit(slot: Slot, tip: str, commit: str) -> bool:
    theirs = slot.record.by_people
    return bool(theirs) and not {*theirs}.isdisjoint(unmatched(slot.home, tip, commit))


def publish(slot: Slot, commit: str, foundation: str, is_hand_off: bool) -> None:
    """Put the commit on the kept branch. If that would disturb a person, a hand-off goes on a branch beside it."""
    home, store, record = slot.home, slot.store, slot.record
    tip = branch_tip(slot)
    if commit == record.commit and _needs_no_republishing(slot, tip):
        return
    replaces_published_work = is_hand_off and tip and record.commit  # So it counts even if it changes nothing.
    if not (_has_own_change(slot, commit, foundation) or replaces_published_work):
        return
    if not record.commit and clashes(record.branch, store.git.refs("refs/heads", "refs/tags")):
        slot.rename()
        tip = None
    beside, former = None, (record.beside, record.commit)
    was_added_to = tip is not None and tip != record.tip and home.contains(tip, commit)
    if tip == commit or was_added_to:
        pass
    elif _may_move(slot, tip, commit):
        if tip and tip not in record.superseded and not home.contains(commit, tip):
            store.save(record.branch, "commits", tip)
        record.next_tip = commit
        slot.save()
        store.move(record.branch, commit, tip)
        record.tip, record.next_tip = commit, None
    elif is_hand_off:
        beside = f"{record.branch}+{commit[:8]}"
        if not store.tip(beside):
            store.move(beside, commit, None)
    else:
        return
    record.commit, record.foundation, record.beside = commit, foundation, beside
    slot.save()
    _retire(slot, *former)


def put_away(slot: Slot, landed_as: str, submitted: str | None, tips: Mapping[str, str]) -> None:
    """Record that the issue has landed, and delete the slot's branches unless a person is using them.

    `submitted` is None for an ensemble's other slots. `tips` are the branches, by ref.
    """
    record = slot.record
    record.landed = landed_as
    if submitted:
        record.supersede(submitted)
    slot.save()
    for branch in filter(None, (record.branch, record.beside)):
        tip = tips.get(f"refs/heads/{branch}")
        if tip and tip in (submitted, record.commit, record.tip) and not slot.store.is_checked_out(branch):
            if tip not in record.superseded:
                slot.store.save(record.branch, "commits", tip)
            slot.store.delete(branch, tip)


def save_work(slot: Slot, work: Work) -> list[str]:
    uncommitted = [Leftover("uncommitted", work.uncommitted)] if work.uncommitted else []
    return save_leftovers(slot, [Leftover("commits", work.head), *uncommitted])


def save_leftovers(slot: Slot, leftovers: Iterable[Leftover]) -> list[str]:
    """Save those that no branch or saved ref has yet. Returns the refs."""
    store, record, refs = slot.store, slot.record, []
    if not (leftovers := list(leftovers)):
        return []
    saved = store.saved(record.branch)
    tips = [tip for name in (record.branch, record.beside) if name and (tip := store.tip(name))]
    kept = [*tips, *slot.blocker_commits, *record.superseded, *slot.home.present(saved.values())]
    for leftover in leftovers:
        if leftover.commit in saved.values():
            refs += [ref for ref, commit in saved.items() if commit == leftover.commit][:1]
        elif slot.home.commits(leftover.commit, "-1", "--not", f"--glob={FROM_SOURCE}/*", "--not", without=kept):
            refs.append(store.save(record.branch, leftover.kind, leftover.commit))
            kept.append(leftover.commit)
    return refs


def _needs_no_republishing(slot: Slot, tip: str | None) -> bool:
    """Whether the commit that was published last is still in place, or a person has deleted its branch."""
    record = slot.record
    if record.beside:
        return not slot.store.tip(record.beside)
    is_in_place = tip == record.commit and bool(record.foundation)
    return is_in_place or not tip


def _has_own_change(slot: Slot, commit: str, foundation: str) -> bool:
    home = slot.home
    has_commits = bool(home.commits(commit, "-1", "--no-merges", without=[foundation]))
    return has_commits or home.tree(commit) != home.tree(foundation)


def _may_move(slot: Slot, tip: str | None, commit: str) -> bool:
    home, record = slot.home, slot.record
    if tip is None:
        return True
    if slot.store.is_checked_out(record.branch):
        return False
    if tip == record.tip:
        return not drops_a_persons_commit(slot, tip, commit)
    was_set_back = record.tip is not None and home.contains(record.tip, tip)
    return home.contains(commit, tip) and not was_set_back


def _retire(slot: Slot, beside: str | None, commit: str | None) -> None:
    """Delete the branch that held an earlier hand-off, unless a person has taken it up."""
    store = slot.store
    if not (beside and commit):
        return
    if beside == slot.record.beside:
        return  # It is still in use.
    if store.tip(beside) == commit and not store.is_checked_out(beside):
        if not slot.home.contains(slot.record.commit or commit, commit):
            store.save(slot.record.branch, "commits", commit)
        store.delete(beside, commit)
