"""The user's working tree that has the base checked out. A landing must not overwrite their uncommitted work."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from lorenz.git.command import Git
from lorenz.git.merging import Conflict
from lorenz.git.source import Source
from lorenz.hosts.workspace import WorkspaceError
from lorenz.model.delivery import Merge

_OPERATIONS = {"MERGE_HEAD": "merge", "CHERRY_PICK_HEAD": "cherry-pick", "REVERT_HEAD": "revert"}


class BaseCheckout:
    """The working tree that has the base checked out."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        git = Git(folder / ".git").using(GIT_WORK_TREE=str(folder), GIT_LITERAL_PATHSPECS="1")
        self.git_folder = Path(git("rev-parse", "--absolute-git-dir"))
        self.git = replace(git, folder=self.git_folder)
        self._uncommitted: set[str] | None = None

    @classmethod
    def find(cls, source: Source, branch: str) -> "BaseCheckout | None":
        """Raises WorkspaceError while a person is in the middle of something on that branch."""
        ref, found = f"refs/heads/{branch}", None
        for folder in (source.common_folder, *source.common_folder.glob("worktrees/*")):
            for path in (folder / "rebase-merge/head-name", folder / "rebase-apply/head-name"):
                if path.is_file() and path.read_text(errors="replace").strip() == ref:
                    raise WorkspaceError(f"{branch} is being rebased in {source.name}. Finish or abort that.")
        if source.git.ask("symbolic-ref", "-q", "HEAD") == ref and Path(source.name, ".git").exists():
            found = Path(source.name)  # The list has no path for one whose .git is elsewhere, as a submodule's is.
        for entry in (entry.split("\n") for entry in source.git("worktree", "list", "--porcelain").split("\n\n")):
            if not found and f"branch {ref}" in entry and Path(entry[0].removeprefix("worktree "), ".git").exists():
                found = Path(entry[0].removeprefix("worktree "))
        checkout = cls(found) if found else None
        for name, operation in _OPERATIONS.items():
            if checkout and (checkout.git_folder / name).exists():
                raise WorkspaceError(f"a {operation} is in progress in {found}. Finish or abort it.")
        return checkout

    def require_no_overwrite(self, git: Git, before: str, after: str) -> None:
        """Raises WorkspaceError if going from the one tree to the other would overwrite what is not committed."""
        changes = changed_paths(git, before, after)
        if self._uncommitted is None:
            status = self.git("--no-optional-locks", "status", "--porcelain", "-z", "-uno", "--no-renames")
            self._uncommitted = {entry[3:] for entry in status.split("\0") if entry}
        in_the_way = changes.keys() & self._uncommitted
        in_the_way.update(*(self._untracked_at(path) for path, kind in changes.items() if kind == "A"))
        if in_the_way:
            raise WorkspaceError(
                f"landing would overwrite what is not committed in {self.folder}: {Conflict(sorted(in_the_way))}. "
                "Commit, stash or move that, and it lands."
            )

    def first_changed(self, git: Git, before: str, after: str, paths: Sequence[str]) -> str | None:
        """The first changed file that is at or under one of these absolute paths."""
        top, real = self.folder.resolve(), {form for path in map(Path, paths) for form in _real_forms(path)}
        if not (inside := [path.relative_to(top) for path in real if path.is_relative_to(top)]):
            return None
        return next(
            (each for each in changed_paths(git, before, after) if any(map(Path(each).is_relative_to, inside))), None
        )

    def _untracked_at(self, path: str) -> list[str]:
        """Ignored files too: at that path, under it, or in the place of a folder above it."""
        for place in (*reversed(Path(path).parents[:-1]), Path(path)):
            full = self.folder / place
            if not os.path.lexists(full):
                return []
            if place == Path(path) or full.is_symlink() or not full.is_dir():
                return list(filter(None, self.git("ls-files", "-z", "--others", "--", str(place)).split("\0")))
        return []

    def written_at(self, path: str) -> int | None:
        try:
            return (self.folder / path).lstat().st_ctime_ns
        except OSError:
            return None

    def undo_fast_forward(self, merge: Merge, before: dict[bytes, int | None]) -> None:
        """Undo a fast-forward that was cut off. A file that is not as git wrote or left it is a person's, and stays."""
        if self.git.ask("symbolic-ref", "-q", "HEAD") != f"refs/heads/{merge.branch}":
            return
        if self.git.commit("HEAD") != merge.base:
            return
        changes = changed_paths(self.git, merge.base, merge.tip)
        touched = (path for path in changes if self.written_at(path) != before.get(os.fsencode(path)))
        written = [
            path for path in touched if self._was_written_by_git(path, None if changes[path] == "D" else merge.tip)
        ]
        unlike_tip = {*self.git("diff-index", "--cached", "--name-only", "-z", merge.tip).split("\0")}
        for path in (self.folder / each for each in written if changes[each] == "A"):
            with suppress(OSError):  # A folder may have other files. A file that stays is named by the next landing.
                path.unlink()
                os.removedirs(path.parent)
        self._with_paths([path for path in changes if path not in unlike_tip], "reset", "-q", merge.base)
        self._with_paths([path for path in written if changes[path] != "A"], "checkout", "-q", merge.base)

    def _was_written_by_git(self, path: str, new: str | None) -> bool:
        """It is missing, or has the new content or the start of that."""
        full = self.folder / path
        if not os.path.lexists(full):
            return True
        if new is None or (full.is_dir() and not full.is_symlink()):
            return False
        found = os.fsencode(os.readlink(full)) if full.is_symlink() else full.read_bytes()
        return self.git.raw("cat-file", "--filters", f"{new}:{path}").startswith(found)

    def _with_paths(self, paths: list[str], *command: str) -> None:
        if paths:
            listed = b"".join(os.fsencode(path) + b"\0" for path in paths)
            self.git.raw(*command, "--pathspec-from-file=-", "--pathspec-file-nul", stdin=listed)


def _real_forms(path: Path) -> tuple[Path, Path]:
    """A link, and what it leads to."""
    return path.parent.resolve() / path.name, path.resolve()


def changed_paths(git: Git, before: str, after: str) -> dict[str, str]:
    """By path: A, D, M or T."""
    fields = git("diff-tree", "-r", "-z", "--name-status", "--no-renames", before, after).split("\0")[:-1]
    return dict(zip(fields[1::2], fields[::2], strict=True))
