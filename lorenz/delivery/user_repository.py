"""Landing in a repository on this machine, whose working tree may hold a person's uncommitted work.

Git that is killed leaves lock files, and half of the files written. So a `PendingWrite` is on disk while
Lorenz's git writes there, and `recover` undoes what such a git left.
"""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import msgspec

from lorenz.delivery.base_checkout import BaseCheckout, changed_paths
from lorenz.delivery.errors import GIT_ERRORS
from lorenz.git.errors import GitError, GitKilled
from lorenz.git.records import write_durably
from lorenz.git.slots import Slot
from lorenz.hosts.workspace import WorkspaceError
from lorenz.model.console import say
from lorenz.model.delivery import Merge

PENDING_WRITE, LOCK = "landing.json", "landing.lock"
OWN_LOCK_SECONDS = 600  # A lock file that was made longer than this after the write began is another git's.
CLOCK_SLACK_SECONDS = 0.05  # Files are dated by a coarser clock.


class PendingWrite(msgspec.Struct, frozen=True):
    """What git is about to write, and which locks it may take, so that `recover` can undo it."""

    at: float
    locks: list[bytes]
    merge: Merge | None = None
    working_tree: bytes | None = None
    files: dict[bytes, int | None] = {}  # Those that the merge changes: when each was last written, if it is there.


def fast_forward(slot: Slot, merge: Merge) -> None:
    """Raises WorkspaceError, and then nothing has changed."""
    ref, checkout = f"refs/heads/{merge.branch}", BaseCheckout.find(slot.source, merge.branch)
    slot.store.receive([merge.tip])
    if checkout is None:
        with writing(slot, merge) as lock:
            replace(slot.source.git, lock=lock)("update-ref", "-m", "lorenz: land", ref, merge.tip, merge.base)
        return
    checkout.require_no_overwrite(slot.home.git, merge.base, merge.tip)
    git = checkout.git.using(f"branch.{merge.branch}.mergeoptions=", GIT_REFLOG_ACTION="lorenz: land")
    is_still_there = git.ask("rev-parse", "HEAD", "--symbolic-full-name", "HEAD") == f"{merge.base}\n{ref}"
    try:
        with writing(slot, merge, checkout) as lock:
            if is_still_there:
                options = ("--ff-only", "--no-autostash", "--no-overwrite-ignore", "--no-verify-signatures")
                replace(git, lock=lock)("merge", "-q", *options, merge.tip)
    except GitError as error:
        raise WorkspaceError(f"git could not update {checkout.folder}: {error}") from None


@contextmanager
def writing(slot: Slot, merge: Merge | None = None, checkout: BaseCheckout | None = None) -> Iterator[int]:
    """Gives the descriptor that a git must inherit, so that no recovery begins while it is still at work."""
    folder, common = Path(slot.spec.state_folder), slot.store.folder
    branches = [merge.branch] if merge else [slot.record.branch]
    locks = [*(common / f"refs/heads/{name}.lock" for name in branches), common / "packed-refs.lock"]
    locks += [checkout.git_folder / f"{name}.lock" for name in ("index", "HEAD", "ORIG_HEAD") if checkout]
    free = [os.fsencode(path) for path in locks if not path.exists()]
    pending = PendingWrite(time.time(), free, merge)
    if merge and checkout:
        files = {
            os.fsencode(path): checkout.written_at(path) for path in changed_paths(checkout.git, merge.base, merge.tip)
        }
        pending = PendingWrite(pending.at, free, merge, os.fsencode(checkout.folder), files)
    with _locked(folder) as lock:
        write_durably(folder / PENDING_WRITE, msgspec.json.encode(pending))
        try:
            yield lock
        except GitKilled:
            _undo(pending, was_killed=True)
            raise
        except GIT_ERRORS:  # As when the disk fills, or the branch is locked, after the files were written.
            _undo(pending, was_killed=False)
            raise
        finally:
            (folder / PENDING_WRITE).unlink()


def recover(state_folder: str) -> None:
    """Undo a write that was cut off. What cannot be undone also shows as an obstacle to the next landing."""
    path = Path(state_folder, PENDING_WRITE)
    try:
        if path.exists():
            with _locked(path.parent), suppress(FileNotFoundError):  # Its writer was still at work, and has finished.
                _undo(msgspec.json.decode(path.read_bytes(), type=PendingWrite), was_killed=True)
                path.unlink()
    except (*GIT_ERRORS, msgspec.DecodeError) as error:
        say(f"warning: the landing that {path} records was cut off, and could not be undone: {error}")


def _undo(pending: PendingWrite, was_killed: bool) -> None:
    for lock in (Path(os.fsdecode(each)) for each in pending.locks if was_killed):
        with suppress(FileNotFoundError):
            if -CLOCK_SLACK_SECONDS <= lock.stat().st_mtime - pending.at <= OWN_LOCK_SECONDS:
                lock.unlink()
    if pending.merge and pending.working_tree:
        folder = Path(os.fsdecode(pending.working_tree))
        try:
            BaseCheckout(folder).undo_fast_forward(pending.merge, pending.files)
        except GIT_ERRORS as error:
            say(f"warning: {folder} may have files of a landing that was cut off: {error}. See `git status` there.")


@contextmanager
def _locked(state_folder: Path) -> Iterator[int]:
    with (state_folder / LOCK).open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield file.fileno()
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # Also for a program that git has left running.
