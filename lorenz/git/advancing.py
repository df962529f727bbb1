"""What a workspace should hold when a run starts: the slot's latest work, a person's commits and its blockers' code."""

from lorenz.git.blockers import with_blockers
from lorenz.git.keeping import branch_tip, drops_a_persons_commit, save_work
from lorenz.git.merging import Conflict, has_change_of, has_taken_in, merge, moved_onto
from lorenz.git.messages import Position, Target, Upload, Work
from lorenz.git.replaying import replayed
from lorenz.git.repository import FROM_RUNS
from lorenz.git.slots import Slot
from lorenz.git.stacking import BLOCKERS, TO_RESTACK, needs_restack, restack
from lorenz.hosts.workspace import WorkspaceError

TO_MERGE = "refs/lorenz/review"  # In a workspace: a person's commits that Lorenz could not merge.


def advance(slot: Slot, position: Position, upload: Upload | None) -> Target:
    """Work out what the workspace should hold, and record that. `upload` is what it holds now, unless it is empty."""
    record, remarks = slot.record, list[str]()
    if slot.spec.run_number < record.run_number:
        raise WorkspaceError(f"a later run of {slot.spec.identifier} has started")
    is_current = upload is not None and (record.is_current(position) or _undo_restack(slot, position, upload))
    record.before_restack = None
    if upload and is_current:
        record.change_work(upload.work, position.token)
        work = upload.work
    else:
        work = _latest_work(slot, remarks)
        if upload and upload.work != work:
            remarks.append("The workspace was brought up to the work that a later run did elsewhere.")
        if upload and upload.work not in (work, record.held.get(position.token)):
            saved = save_work(slot, upload.work)
            remarks += [f"What it held is at commit {upload.work.tip}, and saved as {ref}." for ref in saved[-1:]]
    is_midway = is_current and upload is not None and upload.is_midway
    work, to_merge = _with_peoples_commits(slot, work, is_midway, remarks)
    if slot.spec.incoming and not to_merge:
        work, to_merge = _with_incoming(slot, slot.spec.incoming, work, is_midway, remarks)
    refs = {TO_MERGE: to_merge} if to_merge else {}
    if needs_restack(slot, work):
        work = _restacked(slot, work, is_midway, remarks, refs)
    work, about_blockers = with_blockers(slot, work, is_midway)
    refs |= {BLOCKERS: record.unlanded} if record.unlanded else {}
    slot.home.pin(work.tip)
    record.change_work(work, None)
    record.expected = {}
    record.held[position.token], record.run_number, record.landed = work, slot.spec.run_number, None
    slot.save()
    return Target(
        work=work,
        revision=record.revision,
        replaces=upload is not None and not is_current,
        foundation=slot.foundation_of(work.head),
        refs=refs,
        remarks=(*remarks, *about_blockers),
    )


def _undo_restack(slot: Slot, position: Position, upload: Upload) -> bool:
    """If a person has worked in a workspace that only a restack put out of date, forget that restack.

    Their work is then restacked in its place. Returns whether that is so.
    """
    record, before = slot.record, slot.record.before_restack
    if before is None or record.held.get(position.token) != before.work or upload.work == before.work:
        return False
    record.stack, record.foundations, record.unlanded = before.stack, before.foundations, before.unlanded
    record.blockers = before.blockers
    if record.work:
        record.supersede(record.work.head)
    return True


def _restacked(slot: Slot, work: Work, is_midway: bool, remarks: list[str], refs: dict[str, str]) -> Work:
    had_stack = bool(slot.record.stack)
    moved, conflict = restack(slot, work, is_midway)
    if names := ", ".join(change.identifier for change in slot.spec.stack):
        remarks.append(
            f"This issue builds on {names}, whose work is submitted but has not landed. Leave that as it is."
        )
    if conflict is not None and slot.record.restack_offer:
        refs[TO_RESTACK] = slot.record.restack_offer
        cause = f", since that conflicts in {conflict}" if conflict.files else ""
        remarks.append(
            f"The work of this issue's blockers has changed, and yours could not be moved onto it{cause}. Run "
            f"`git merge {TO_RESTACK}`, which also brings in the base, and resolve the conflicts."
        )
    elif had_stack and moved != work:
        remarks.append("The work of this issue's blockers has changed or landed, and yours was rebased onto that.")
    return moved


def _latest_work(slot: Slot, remarks: list[str]) -> Work:
    """The work that an empty or outdated workspace goes on from: the slot's latest, or else the base."""
    record = slot.record
    work = record.work
    if pushed := slot.spec.pushed:  # Its pull request is open, so a new start would be pushed over that.
        if not slot.home.present([pushed]):
            raise WorkspaceError(f"commit {pushed[:8]} of its pull request has not been fetched from the forge yet")
        work = work or Work(pushed)
    elif work and record.commit == work.head and _is_finished_with(slot, work.head):
        if work.uncommitted:
            save_work(slot, work)
        work = None
    elif work == Work(record.start):  # Nothing has been done yet.
        work = None
    if work is None:
        record.start, record.blockers = record.base, {}
        record.stack, record.foundations, record.unlanded, record.restack_offer = {}, [], None, None
        return Work(record.base)
    remarks.append("This workspace goes on from earlier work on the issue. See `git log` and `git status`.")
    if record.unfinished:
        remarks.append(f"A merge or rebase that was under way is undone. Its files are saved as {record.unfinished}.")
    return work


def _is_finished_with(slot: Slot, commit: str) -> bool:
    """Whether a person has merged the branch, or deleted it."""
    record = slot.record
    tips = [tip for name in (record.branch, record.beside) if name and (tip := slot.store.tip(name))]
    return not tips or all(has_change_of(slot.home, record.base, each) for each in (commit, *tips))


def _with_peoples_commits(slot: Slot, work: Work, is_midway: bool, remarks: list[str]) -> tuple[Work, str | None]:
    """Merge what a person put on the kept branch. Also returns the commit that the agent must merge, if any."""
    home, record = slot.home, slot.record
    if not record.commit or not (tip := _reviewed_tip(slot)):
        return work, None
    seen = record.tip if record.tip and home.present([record.tip]) else None
    if tip == seen and not drops_a_persons_commit(slot, tip, work.head):
        return work, None
    record.by_people += home.commits(tip, "--no-merges", without=[seen, work.head, record.base])
    record.tip = tip
    has_nothing_newer = seen is not None and tip != seen and home.contains(seen, work.head)
    if home.contains(work.head, tip) and not has_nothing_newer:
        return work, None
    return _with_commit(slot, tip, work, is_midway, remarks, replaces=has_nothing_newer)


def _with_incoming(slot: Slot, tip: str, work: Work, is_midway: bool, remarks: list[str]) -> tuple[Work, str | None]:
    """As `_with_peoples_commits`, for what a person has pushed to the pull request."""
    home, record, pushed = slot.home, slot.record, slot.spec.pushed
    if not home.present([tip]) or has_taken_in(home, work.head, pushed, tip):
        return work, None
    record.by_people += home.commits(tip, "--no-merges", without=[pushed, work.head, record.base])
    if not pushed or home.contains(tip, pushed):
        return _with_commit(slot, tip, work, is_midway, remarks, replaces=False)
    # They have rewritten it, and a merge would bring back what they took out.
    head = Conflict([]) if is_midway else replayed(home, slot.settings, pushed, work.head, tip, slot.spec.identifier)
    if isinstance(head, str) and isinstance(moved_onto(home, work, head), Work):
        return _with_commit(slot, head, work, is_midway, remarks, replaces=True)
    remarks.append(f"A person has rewritten the pull request. Run `git rebase --onto {TO_MERGE} {pushed}`.")
    return work, tip


def _with_commit(
    slot: Slot, tip: str, work: Work, is_midway: bool, remarks: list[str], replaces: bool
) -> tuple[Work, str | None]:
    """Merge a person's commit into the work. With `replaces`, `tip` already has all of the work that is wanted."""
    home, record = slot.home, slot.record
    moved: Work | Conflict | None = None
    if not is_midway:
        head = tip if replaces else merge(home, work.head, tip, f"Merge {record.branch}", slot.settings)
        moved = head if isinstance(head, Conflict) else moved_onto(home, work, head)
    if not isinstance(moved, Work):
        cause = f", since they conflict in {moved}" if moved else ""
        remarks.append(f"A person changed {record.branch}. Their commits are not merged here{cause}. Merge {TO_MERGE}.")
        return work, tip
    if not home.contains(moved.head, work.head):
        slot.store.save(record.branch, "commits", work.head)
    remarks.append(f"A person changed {record.branch}, and the workspace now has their version. See `git log`.")
    return moved, None


def _reviewed_tip(slot: Slot) -> str | None:
    """The kept branch's tip. With a URL, a person may have added to the branch that the agent pushed there."""
    tip = branch_tip(slot)
    agent_pushes_it = slot.source.is_url and not slot.spec.follows_forge
    if not (tip and agent_pushes_it):
        return tip
    try:
        pushed = slot.listing.refs.get(f"refs/heads/{slot.record.branch}", tip)
    except WorkspaceError:
        return tip  # The agent has been told that the repository is out of reach.
    slot.home.fetch(slot.source, [pushed] if pushed != tip else [], FROM_RUNS)
    is_the_agents = slot.record.work is not None and slot.home.contains(slot.record.work.head, pushed)
    if pushed == tip or is_the_agents or not slot.home.contains(pushed, tip):
        return tip
    slot.store.move(slot.record.branch, pushed, tip)
    return pushed
