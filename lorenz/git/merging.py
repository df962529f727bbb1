"""Merging and comparing commits in the home repository, which has no working tree."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from lorenz.git.command import FALLBACK_IDENTITY, Git
from lorenz.git.errors import GitError
from lorenz.git.messages import Work
from lorenz.git.repository import HomeRepository
from lorenz.model.task_status import file_list

UNCOMMITTED = "Uncommitted work"


class Conflict(NamedTuple):
    """The files in which a merge failed."""

    files: list[str]

    def __str__(self) -> str:
        return file_list(self.files)


def merged_tree(home: HomeRepository, ours: str, theirs: str) -> str | Conflict:
    """`git merge` in a sparse checkout of next to nothing. `merge-tree --write-tree` would need git 2.38."""
    scratch = home.path / "lorenz" / "merge"
    shutil.rmtree(scratch, ignore_errors=True)
    folder = scratch / ".git"
    Git(None)("init", "-q", "--template=", f"--object-format={home.object_format()}", str(scratch))
    (folder / "info").mkdir()
    (folder / "info/sparse-checkout").write_text(".gitattributes\n")
    (folder / "HEAD").write_text(f"{ours}\n")
    (folder / "shallow").write_text("".join(f"{each}\n" for each in home.shallow()))
    git = replace(home.git, folder=folder).using(
        "core.sparseCheckout=true",
        "core.sparseCheckoutCone=false",
        "rerere.enabled=false",
        *(f"{key}={value}" for key, value in FALLBACK_IDENTITY.items()),
        GIT_WORK_TREE=str(scratch),
        GIT_OBJECT_DIRECTORY=str(home.path / "objects"),
        GIT_LFS_SKIP_SMUDGE="1",
    )
    try:
        git("read-tree", "--reset", "-u", "HEAD")
        try:
            git(
                "merge", "-q", "--no-commit", "--no-ff", "--no-verify-signatures", "--allow-unrelated-histories", theirs
            )
        except GitError:
            if not (entries := git.lines("ls-files", "--unmerged")):
                raise
            return Conflict(sorted({entry.partition("\t")[2] for entry in entries}))
        return git("write-tree")
    finally:
        shutil.rmtree(scratch)


def merge(home: HomeRepository, ours: str, theirs: str, message: str, settings: dict[str, str]) -> str | Conflict:
    """A commit that holds both. `settings` have the user's identity and signing."""
    if home.contains(ours, theirs):
        return ours
    if home.contains(theirs, ours):
        return theirs
    if isinstance(tree := merged_tree(home, ours, theirs), Conflict):
        return tree
    return commit_as_user(home, settings, tree, [ours, theirs], message)


def commit_as_user(
    home: HomeRepository,
    settings: dict[str, str],
    tree: str,
    parents: Sequence[str],
    message: str,
    env: Mapping[str, str] = {},
) -> str:
    git = home.git.using(*(f"{key}={value}" for key, value in (FALLBACK_IDENTITY | settings).items()), **env)
    signing = "-S" if settings.get("commit.gpgsign") == "true" else "--no-gpg-sign"
    links = (word for parent in parents for word in ("-p", parent))
    return git("commit-tree", signing, *links, tree, stdin=[message.replace("\0", "").strip()])


def moved_onto(home: HomeRepository, work: Work, head: str) -> Work | Conflict:
    """The work with another head, and the same uncommitted changes."""
    if head == work.head:
        return work
    if not work.uncommitted:
        return Work(head)
    if isinstance(tree := merged_tree(home, work.uncommitted, home.commit_state(head, "-", work.head)), Conflict):
        return tree
    return Work(head, None if tree == home.tree(head) else home.commit_state(tree, UNCOMMITTED, head))


def has_change_of(home: HomeRepository, tip: str, commit: str) -> bool:
    """Whether `tip` has what `commit` brings: as an ancestor, rebased, squashed, or made again."""
    if home.contains(tip, commit):
        return True
    if not (fork := home.git.ask("merge-base", tip, commit)):
        return False
    if not unmatched(home, commit, tip) or not unmatched(home, home.commit_state(commit, "-", fork), tip):
        return True
    return merged_tree(home, tip, commit) == home.tree(tip)


def has_taken_in(home: HomeRepository, commit: str, before: str | None, tip: str) -> bool:
    """A person has moved a branch from `before` to `tip`. Whether `commit` has that, and nothing that they dropped."""
    dropped = home.commits(before, without=[tip]) if before and home.present([before]) else []
    return home.contains(commit, tip) and {*dropped}.isdisjoint(home.commits(commit, without=[tip]))


def unmatched(home: HomeRepository, commit: str, tip: str) -> list[str]:
    """The commits up to `commit` that `tip` lacks, even in a rebased form."""
    return home.git.lines("rev-list", "--cherry-pick", "--right-only", "--no-merges", f"{tip}...{commit}")


def foundation(home: HomeRepository, commit: str, bases: Sequence[str], blockers: Sequence[str]) -> str:
    """What `commit` has of the base and of its blockers, as one commit. The rest is its own change."""
    forks = [fork for base in dict.fromkeys(bases) if (fork := home.git.ask("merge-base", base, commit))]
    result, *others = [*forks, *(each for each in blockers if has_change_of(home, commit, each))] or bases[:1]
    for other in others:
        if home.contains(other, result):
            result = other
        elif not has_change_of(home, result, other) and isinstance(tree := merged_tree(home, result, other), str):
            result = home.commit_state(tree, "The base and the blockers' work", result, other)
    return result
