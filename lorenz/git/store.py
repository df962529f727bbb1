"""The repository that has the kept branches and the saved refs: the source if that is a folder, else home."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from lorenz.git.names import Reservations
from lorenz.git.repository import FETCH, FROM_RUNS, LARGE_FILES, HomeRepository
from lorenz.git.source import Source

SAVED = "refs/lorenz/saved"


class BranchStore:
    """Reads and moves kept branches and saved refs, in whichever repository has them."""

    def __init__(self, home: HomeRepository, source: Source) -> None:
        self.home, self.source = home, source
        self.name = str(home.path) if source.is_url else source.name
        self.git = home.git if source.is_url else source.git.using("protocol.version=2")
        self.folder = home.path if source.is_url else source.common_folder
        self.reservations = Reservations(self.folder)

    @cached_property
    def large_files(self) -> Path:
        """Git LFS's storage."""
        return self.folder / (LARGE_FILES if self.source.is_url else self.source.config.get("lfs.storage", "lfs"))

    def tip(self, branch: str) -> str | None:
        """The branch's commit, which this also fetches into the home repository."""
        ref = f"refs/heads/{branch}"
        if (commit := self.git.refs(ref).get(ref)) and not self.source.is_url:
            self.home.fetch(self.source, [commit], FROM_RUNS)
        return commit

    def is_checked_out(self, branch: str) -> bool:
        """Whether any worktree is on the branch, or is rebasing or bisecting it."""
        ref = f"refs/heads/{branch}"
        if f"branch {ref}" in self.git.lines("worktree", "list", "--porcelain"):
            return True
        folders = [self.folder, *self.folder.glob("worktrees/*")]
        files = ("rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START")
        paths = (folder / file for folder in folders for file in files)
        return any(path.is_file() and path.read_text(errors="replace").strip() in (ref, branch) for path in paths)

    def move(self, branch: str, commit: str, expected: str | None) -> None:
        self.receive([commit])
        self.git("update-ref", "-m", "lorenz", f"refs/heads/{branch}", commit, expected or "")

    def delete(self, branch: str, expected: str) -> None:
        self.git("update-ref", "-d", f"refs/heads/{branch}", expected)

    def saved(self, branch: str) -> dict[str, str]:
        return self.git.refs(_saved_folder(branch))

    def save(self, branch: str, kind: str, commit: str) -> str:
        ref = f"{_saved_folder(branch)}/{kind}-{commit[:12]}"
        self.home.pin(commit)
        self.receive([commit])
        self.git("update-ref", ref, commit)
        return ref

    def receive(self, commits: Iterable[str]) -> None:
        if not self.source.is_url:
            self.git(*FETCH, "--", str(self.home.path), stdin=commits)


def _saved_folder(branch: str) -> str:
    return f"{SAVED}/{branch.removeprefix('lorenz/')}"
