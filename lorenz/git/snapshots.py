"""Turning all that is in a workspace into commits, with no change to its files, index or refs."""

import os
from collections.abc import Collection, Iterator
from posixpath import dirname, join, normpath, relpath
from typing import NamedTuple

from lorenz.git.errors import GitError
from lorenz.git.merging import UNCOMMITTED
from lorenz.git.messages import Leftover, SavedKind, Work
from lorenz.git.setup_files import SetUpFiles, folders_above
from lorenz.git.working_copy import START, Status, WorkingCopy

_MADE_HERE = ("commit", "merge", "rebase", "cherry-pick", "revert", "am", "pull")  # How such reflog entries start.
_STASHED_BY_GIT = ("rebase-merge/autostash", "rebase-apply/autostash", "MERGE_AUTOSTASH", "MERGE_HEAD")


class Snapshot(NamedTuple):
    """A working copy's files at one moment, as git trees."""

    status: Status
    tree: str  # Of the files, without what is ignored or was set up. The scratch index has it too.
    staged: str | None  # The index's tree, if it has a version of a file that is nowhere else.


class InnerRepository(NamedTuple):
    """A repository inside the workspace."""

    copy: WorkingCopy
    snapshot: Snapshot
    elsewhere: list[str]  # Commits that are safe without it, as are those of its remotes.


def take_snapshot(copy: WorkingCopy, set_up: SetUpFiles, excludes: bytes = b"") -> Snapshot:
    status = copy.status(excludes)
    undone = set_up.undoing(copy, status)
    # Setting an entry anew would undo what hides the file from the agent's git.
    copy.set_entries({path: entry for path, entry in undone.items() if entry != status.in_index(path)})
    edited = {path: change for path, change in status.changes.items() if change.is_edited and path not in undone}

    def add(paths: Collection[bytes]) -> None:
        copy.update_index("--force-remove", paths=[path for path in paths if path in edited and edited[path].is_gone])
        copy.update_index("--add", "--replace", paths=[p for p in paths if p not in edited or not edited[p].is_gone])

    add([path for path, change in edited.items() if change.is_unmerged])
    staged = copy.write_tree() if any(change.is_staged for change in edited.values()) else None
    untracked_files = (path for path in status.untracked if not path.endswith(b"/"))
    new = (path for path in untracked_files if path not in undone and not set_up.has_made(path))
    add([*(path for path, change in edited.items() if not change.is_unmerged), *new])
    return Snapshot(status, copy.write_tree(), staged)


def work_of(copy: WorkingCopy, snapshot: Snapshot) -> tuple[Work, list[Leftover]]:
    """The work to go on from, and what else to save.

    A half-done merge or rebase cannot be continued elsewhere, so it is saved, and the work is what came before it.
    """
    assert copy.head
    is_clean = snapshot.tree == copy.head_tree()
    leftovers = [Leftover("staged", copy.commit_state(snapshot.staged, "Staged work"))] if snapshot.staged else []
    if not copy.in_progress:
        return Work(copy.head, None if is_clean else copy.commit_state(snapshot.tree, UNCOMMITTED)), leftovers
    files = " ".join(
        copy.private(name) for name in ("rebase-merge/orig-head", "rebase-apply/orig-head", "BISECT_START")
    )
    names = os.fsdecode(copy.run(f"contents {files}")).split()
    began_at = names and copy.ask("rev-parse", "-q", "--verify", "--end-of-options", f"{names[0]}^{{commit}}")
    unfinished = copy.head if is_clean else copy.commit_state(snapshot.tree, f"An unfinished {copy.in_progress}")
    return Work(began_at or copy.head), [Leftover("unfinished", unfinished), *leftovers]


def other_commits(
    copy: WorkingCopy, kept: Collection[str], *, with_reflog: bool, is_inner: bool = False
) -> list[Leftover]:
    """The ends of all lines of commits that are neither in `kept` nor on a remote."""
    found: dict[str, SavedKind] = {}
    if with_reflog:
        filters = [f"--grep-reflog=^{word}" for word in _MADE_HERE] if is_inner else []
        logged = copy.ask("rev-list", "-g", *filters, "--branches", *([] if copy.is_unborn else ["HEAD"]), "--") or ""
        found |= dict.fromkeys(logged.split(), "reflog")
    refs = copy.own_git("for-each-ref", "--format=%(refname) %(objecttype) %(objectname) %(*objecttype) %(*objectname)")
    has_fetched_tags = is_inner and "refs/remotes/" in refs
    for name, *targets in (line.rstrip(" ").split(" ") for line in refs.split("\n") if line):
        is_tag = name.startswith("refs/tags/")
        is_fetched_tag = is_tag and has_fetched_tags
        is_foreign = is_fetched_tag or name.startswith(("refs/remotes/", "refs/lorenz", "refs/prefetch/"))
        if targets[-2] == "commit" and not is_foreign:
            found[targets[-1]] = "tag" if is_tag else "branch"
    heads = [
        line[5:] for line in copy.own_git("worktree", "list", "--porcelain").split("\n") if line.startswith("HEAD ")
    ]
    found |= dict.fromkeys(heads, "branch")
    stashes = copy.run(
        f"own rev-list -g refs/stash -- 2>/dev/null; contents {' '.join(map(copy.private, _STASHED_BY_GIT))}"
    )
    found |= dict.fromkeys(os.fsdecode(stashes).split(), "stash")
    history = unpushed(copy, found, kept)
    ends = history.keys() - {parent for parents in history.values() for parent in parents}
    return [Leftover(kind, commit) for commit, kind in found.items() if commit in ends]


def unpushed(copy: WorkingCopy, tips: Collection[str], kept: Collection[str]) -> dict[str, list[str]]:
    """Each commit, with its parents."""
    if not tips:
        return {}
    revisions = [*tips, *(f"^{each}" for each in kept)]
    lines = copy.own_git("rev-list", "--ignore-missing", "--parents", "--stdin", "--not", "--remotes", stdin=revisions)
    return {commit: parents for commit, *parents in map(str.split, lines.splitlines())}


def inner_repositories(
    outer: WorkingCopy, status: Status, also: Collection[bytes] = (), apart: Collection[str] = ()
) -> Iterator[InnerRepository]:
    """Submodules, untracked repositories and those of `also` that are any, and the ones inside them."""
    paths = {
        path.rstrip(b"/") for path in (*status.submodules, *also, *(p for p in status.untracked if p.endswith(b"/")))
    }
    if not (paths := {path for path in paths if os.fsdecode(path) not in apart}):
        return
    for path in map(os.fsdecode, outer.matching('[ ! -L "$each" ] && [ -e "$each/.git" ]', sorted(paths))):
        try:
            copy = WorkingCopy(outer.shell, normpath(join(outer.folder, path)), outer.settings, outer)
        except GitError:
            if path.encode(errors="surrogateescape") + b"/" in status.untracked:
                raise
            continue  # Git takes it for an ordinary folder too.
        recorded = [f"{name}:{path}" for name in (START, "refs/remotes/origin/HEAD", *["HEAD"] * (outer.folder != "."))]
        elsewhere = [each for name in recorded if (each := outer.ask("rev-parse", "-q", "--verify", name))]
        cloned = (copy.ask("rev-list", "-g", "--grep-reflog=^clone", "HEAD", "--") or "").split()
        elsewhere += [
            *cloned,
            *copy.run(f"contents {copy.common('shallow')}").decode().split(),
            *filter(None, [outer.head]),
        ]
        snapshot = take_snapshot(copy, SetUpFiles())
        yield InnerRepository(copy, snapshot, elsewhere)
        yield from inner_repositories(copy, snapshot.status)


def has_work_at_head(inner: InnerRepository) -> bool:
    copy = inner.copy
    if inner.snapshot.tree != copy.head_tree():
        return True
    return bool(unpushed(copy, [copy.head] if copy.head else [], inner.elsewhere))


def inner_work(inner: InnerRepository, *, has_own_refs: bool) -> tuple[list[str], set[str]]:
    """The commits that hold its work, and the pushed ones on which that stands."""
    copy, snapshot = inner.copy, inner.snapshot
    trees = [tree for tree in (snapshot.staged, snapshot.tree) if tree and tree != copy.head_tree()]
    states = [copy.commit_state(tree, f"{UNCOMMITTED} in {copy.folder}") for tree in trees]
    head = [copy.head] if copy.head else []
    others = other_commits(copy, [*inner.elsewhere, *head], with_reflog=True, is_inner=True) if has_own_refs else []
    history = unpushed(copy, [*head, *(each.commit for each in others)], inner.elsewhere)
    tips = [*(states or [each for each in head if each in history]), *(each.commit for each in others)]
    below = {*head, *(parent for parents in history.values() for parent in parents)}
    return tips, below - history.keys() if tips else set()


def hidden_repositories(copy: WorkingCopy, status: Status) -> list[bytes]:
    """The repositories that `git status` passes over: linked worktrees, and those in tracked folders."""
    top = dirname(copy.git_folder)
    ignored = {*status.ignored, *status.untracked, *(path + b"/" for path in status.submodules)}
    listed = copy.own_git("worktree", "list", "--porcelain").split("\n")
    worktrees = [relpath(line[9:], top) for line in listed if line.startswith(f"worktree {top}/")]
    found = copy.run("find . -name .git -prune -print0 2>/dev/null; true").split(b"\0")
    folders = (path[2:-4] for path in found if len(path) > len("./.git"))
    return [*map(os.fsencode, worktrees), *(path for path in folders if ignored.isdisjoint(folders_above(path)))]
