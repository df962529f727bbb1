"""The files that a new workspace will have, which may not be those of the user's working tree."""

import re
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

from lorenz.cli.detection.repository import Base, git


class Files:
    """A project's file names, with a way to read each file."""

    def __init__(self, names: Iterable[str], read: Callable[[str], str]) -> None:
        self.names = frozenset(names)
        self._read = cache(read)

    def __contains__(self, name: str) -> bool:
        return name in self.names

    def text(self, name: str) -> str:
        """Empty if there is no such file."""
        return self._read(name) if name in self else ""

    def says(self, name: str, pattern: str) -> bool:
        return re.search(pattern, self.text(name), re.MULTILINE) is not None

    def matching(self, pattern: str) -> list[str]:
        return sorted(filter(re.compile(pattern).fullmatch, self.names))

    def under(self, folder: str) -> "Files":
        inside = (name.removeprefix(f"{folder}/") for name in self.names if name.startswith(f"{folder}/"))
        return Files(inside, lambda name: self._read(f"{folder}/{name}"))


def files_of(repository: Path, base: Base) -> Files:
    if base.has_commit:
        commit = f"refs/heads/{base.branch}"
        listed = git(repository, "ls-tree", "-rz", "--name-only", commit) or ""
        return Files(listed.split("\0"), lambda name: git(repository, "cat-file", "blob", f"{commit}:{name}") or "")
    # The first commit will probably have these.
    listed = git(repository, "ls-files", "-z", "--cached", "--others", "--exclude-standard") or ""
    present = (name for name in listed.split("\0") if (repository / name).is_file())
    return Files(present, lambda name: (repository / name).read_text(errors="replace"))
