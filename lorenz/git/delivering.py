"""Taking in a workspace's work, and saying where it then is."""

import contextlib
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from msgspec.structs import replace

from lorenz.git.keeping import branch_tip, publish, save_leftovers, save_work
from lorenz.git.merging import has_change_of
from lorenz.git.messages import Deliver, Upload
from lorenz.git.repository import HomeRepository
from lorenz.git.slots import Slot
from lorenz.git.stacking import BLOCKERS
from lorenz.hosts.workspace import WorkspaceError
from lorenz.model.patch_limit import MAX_PATCH_BYTES, MAX_TEXT_FILE_BYTES, LimitedPatch
from lorenz.model.workspaces import KeptWork

MAX_PATCH_SECONDS = 60

_DIFF = ("diff-tree", "-r", "-M", "--no-ext-diff", "--no-textconv")


def deliver(slot: Slot, request: Deliver, upload: Upload, patch: Path) -> KeptWork:
    """Take the upload as the slot's work, or only save it if it is outdated. Its commits are at home already."""
    record, work, token = slot.record, upload.work, request.position.token
    is_removal = request.occasion == "removal"
    is_late = not is_removal and slot.spec.run_number < record.run_number
    is_accepted = not is_late and (record.is_current(request.position) or request.submitted is not None)
    is_fit_for_branch = request.is_on_branch and not upload.is_midway
    shown = request.submitted or work.head
    foundation = record.expected.pop(shown, None) or _foundation(slot, shown)
    blockers_work = record.unlanded if request.occasion == "hand-off" else None
    if blockers_work and not has_change_of(slot.home, foundation, blockers_work):
        raise WorkspaceError(
            "its history no longer has the blockers' commits as they were, so their code would pass for yours. Run "
            f"`git merge {BLOCKERS}`, resolve any conflicts, and do not amend or squash those commits."
        )
    if is_accepted:
        if record.work and not record.is_current(request.position):
            save_work(slot, record.work)
        record.change_work(work, token)
        record.held[token] = work
        record.run_number = record.run_number if is_removal else slot.spec.run_number
        record.has_handed_off |= request.submitted is not None
        slot.save()  # From here on another host can go on from it, whatever becomes of the source.
        if request.submitted:
            publish(slot, request.submitted, foundation, is_hand_off=True)
        elif is_fit_for_branch and not record.has_handed_off:
            publish(slot, work.head, foundation, is_hand_off=False)
    elif is_late or work != record.held.get(token):
        if request.submitted:
            slot.store.save(record.branch, "commits", request.submitted)
        save_work(slot, work)
    refs = save_leftovers(slot, upload.leftovers)
    if is_accepted and request.occasion != "hand-off":
        record.unfinished = next((ref for ref in refs if "/unfinished-" in ref), None)
        slot.save()
    if request.occasion == "run's end":
        patch.write_bytes(read_patch(slot.home, foundation, request.submitted or work.tip).encode())
    return report(slot, is_late)


def expect_hand_off(slot: Slot, commit: str) -> None:
    """Do a hand-off's slow part while its commit is being checked. No branch moves."""
    slot.record.expected = {commit: _foundation(slot, commit)}
    slot.save()
    with contextlib.suppress(WorkspaceError):  # The hand-off does this again, and reports a failure.
        slot.store.receive([commit])


def release(slot: Slot) -> KeptWork:
    """Save what no branch has of the slot's work, since its workspaces are being removed."""
    if slot.record.work:
        save_work(slot, slot.record.work)
        slot.record.released = slot.record.work
        slot.save()
    return report(slot)


def report(slot: Slot, is_late: bool = False) -> KeptWork:
    """Say where the slot's work is now."""
    home, store, record = slot.home, slot.store, slot.record
    tip, commit = branch_tip(slot), record.commit
    branch = _branch_with(slot, commit, tip) if commit else None
    sentences = ["A later run had already started, so this run's work was only saved."] if is_late else []
    sentences += _whereabouts(slot, branch, tip)
    if saved := tuple(store.saved(record.branch)):
        count = f"{len(saved)} refs" if len(saved) > 1 else "1 ref"
        sentences.append(f"Other work is saved in {count} under {saved[0].rpartition('/')[0]}/ in {store.name}.")
    work = KeptWork(
        slot=slot.number,
        repository=store.name,
        branch=branch,
        has_uncommitted=bool(record.work and record.work.uncommitted),
        head=record.work.head if record.work else None,
        saved=saved,
        note=" ".join(sentences),
    )
    return measured(slot, work, commit) if commit and home.present([commit]) else replace(work, commit=commit)


def measured(slot: Slot, work: KeptWork, commit: str) -> KeptWork:
    """`work`, with that commit and the size of the commit's own change."""
    foundation = slot.foundation_of(commit)
    lines = slot.home.git.lines(*_DIFF, "--numstat", foundation, commit)
    counts = [[int(number) if number != "-" else 0 for number in line.split("\t")[:2]] for line in lines]
    added, removed = sum(added for added, _ in counts), sum(removed for _, removed in counts)
    return replace(work, commit=commit, foundation=foundation, files=len(counts), added=added, removed=removed)


def _branch_with(slot: Slot, commit: str, tip: str | None) -> str | None:
    """Which of the slot's branches has the commit. `tip` is that of its kept branch."""
    record = slot.record
    beside_tip = slot.store.tip(record.beside) if record.beside else None
    if beside_tip and slot.home.contains(beside_tip, commit):
        return record.beside
    return record.branch if tip and slot.home.contains(tip, commit) else None


def _whereabouts(slot: Slot, branch: str | None, tip: str | None) -> list[str]:
    """Sentences that tell a person where the work is."""
    home, store, record = slot.home, slot.store, slot.record
    if not (commit := record.commit):
        return ["Nothing has been committed, so there is no branch."]
    if branch is None and record.landed:
        what = "It" if commit in record.superseded else "Another slot's work"
        return [f"{what} has landed on {record.base_name or 'the base'}, in commit {record.landed[:8]}."]
    if branch is None:
        what_happened = f"{record.branch} in {store.name} has been {'changed' if tip else 'deleted'}."
        holder = store.git.ask(
            "for-each-ref", "--count=1", "--contains", commit, "--format=%(refname:lstrip=2)", "refs/heads"
        )
        if holder or home.contains(record.base, commit):
            return [
                what_happened,
                f"Commit {commit[:8]} is on the branch {holder or record.base_name or 'of the base'}.",
            ]
        if not home.present([commit]):
            return [what_happened]
        return [what_happened, f"Commit {commit[:8]} is at {store.save(record.branch, 'commits', commit)}."]
    sentences = [
        f"{'The work' if record.has_handed_off else 'What is committed'} is on the branch {branch} in {store.name}."
    ]
    if branch != record.branch:
        sentences.append(f"{record.branch} was left as it is: it was checked out, or a person has changed it.")
    elif tip != commit:
        sentences.append(f"A person has added to it since commit {commit[:8]}.")
    if not record.has_handed_off and record.work and not home.contains(commit, record.work.head):
        sentences.append(f"It lacks the latest commits, which are in {home.path}: {record.work.head}.")
    if slot.settings.get("commit.gpgsign") == "true" and "\ngpgsig" not in home.git("cat-file", "commit", commit):
        sentences.append(f"Commit {commit[:8]} is not signed.")
    return sentences


def _foundation(slot: Slot, commit: str) -> str:
    is_known = commit == slot.record.commit and slot.record.foundation is not None
    return slot.foundation_of(commit, *(() if is_known else _newer_base(slot, commit)))


def _newer_base(slot: Slot, commit: str) -> list[str]:
    """The source's newer base, which the agent may have merged. One that has this very commit is left out."""
    with contextlib.suppress(WorkspaceError):  # Work comes home while the source is out of reach, too.
        base = slot.current_base().target
        if base != slot.record.base and not slot.home.contains(base, commit):
            return [base]
    return []


def read_patch(home: HomeRepository, foundation: str, commit: str, limit: int = MAX_PATCH_BYTES) -> str:
    """As a `LimitedPatch` has it, and not masked. It only reads, so it needs no lock."""
    git = home.git.using("core.quotePath=false", f"core.bigFileThreshold={MAX_TEXT_FILE_BYTES}")
    patch, began = LimitedPatch(limit), time.monotonic()
    read_end, write_end = os.pipe()

    def read() -> None:
        with open(read_end, "rb") as output:  # Closing it early ends git.
            while not patch.is_full and (chunk := output.read(1 << 16)):
                patch.add(chunk)

    try:
        with ThreadPoolExecutor(1) as thread, open(write_end, "wb") as output:
            reading = thread.submit(read)
            git.within(MAX_PATCH_SECONDS).raw(*_DIFF, "-p", foundation, commit, stdout=output)
    except WorkspaceError:
        if not patch.is_full and time.monotonic() - began < MAX_PATCH_SECONDS:
            raise
        return patch.so_far()
    reading.result()
    return patch.whole()
