"""Which branch is a slot's. A reservation in the branch's repository keeps other projects and issues off the name."""

import itertools
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path

import msgspec

from lorenz.git.records import digest, write_durably
from lorenz.git.repository import locked
from lorenz.model.state_paths import workspace_name
from lorenz.model.workspaces import Owner


def usual_branch(identifier: str, slot: int, ensemble_size: int) -> str:
    name = workspace_name(identifier)
    if re.search(r"\.\.|\.$|\.lock$", name):  # git refuses these.
        name = f"{name.replace('.', '_')}-{digest(identifier)}"
    return f"lorenz/{name}-{slot}" if ensemble_size > 1 else f"lorenz/{name}"


def candidates(usual: str, owner: Owner) -> Iterator[str]:
    """The names to try, in order. Some have no slash, since a branch named `lorenz` rules out `lorenz/...`."""
    suffix, flat = digest(f"{owner.project}/{owner.issue_id}/{owner.generation}", 6), usual.replace("/", "-")
    yield from (usual, f"{usual}-{suffix}", flat, f"{flat}-{suffix}")
    yield from (f"{flat}-{suffix}-{number}" for number in itertools.count(2))


def clashes(branch: str, refs: Iterable[str]) -> bool:
    """Git cannot have both `a` and `a/b`, takes a tag before a branch, and on some disks ignores case."""
    ours = branch.casefold()
    for kind, theirs in (ref.casefold().split("/", 2)[1:] for ref in refs if ref.count("/") > 1):
        is_nested = ours.startswith(f"{theirs}/") or theirs.startswith(f"{ours}/")
        is_nested_branch = is_nested and kind == "heads"
        if theirs == ours or is_nested_branch:
            return True
    return False


class Reservations:
    """Which slot has which branch name in one repository. Each reservation is a file in its git folder."""

    def __init__(self, git_folder: Path) -> None:
        self._folder = git_folder / "lorenz" / "branches"

    def lock(self) -> AbstractContextManager[None]:
        return locked(self._folder / "lock")

    def is_reserved(self, branch: str) -> bool:
        """A branch that was put beside a slot's own counts too."""
        return self._path(branch.partition("+")[0]).exists()

    def is_reserved_by(self, branch: str, owner: Owner, slot: int) -> bool:
        return self.is_reserved(branch) and self._path(branch).read_bytes() == _reservation(branch, owner, slot)

    def reserve(self, branch: str, owner: Owner, slot: int) -> None:
        write_durably(self._path(branch), _reservation(branch, owner, slot))

    def release(self, branch: str) -> None:
        self._path(branch).unlink(missing_ok=True)

    def allot(self, usual: str, owner: Owner, slot: int, refs: Collection[str]) -> str:
        """Reserve the first name that is free. The caller holds the lock."""

        def is_free(name: str) -> bool:
            is_anothers = self.is_reserved(name) and not self.is_reserved_by(name, owner, slot)
            return not (is_anothers or clashes(name, refs))

        branch = next(filter(is_free, candidates(usual, owner)))
        self.reserve(branch, owner, slot)
        return branch

    def _path(self, branch: str) -> Path:
        return self._folder / digest(branch.casefold(), 32)


def _reservation(branch: str, owner: Owner, slot: int) -> bytes:
    return msgspec.json.encode([branch, owner.project, owner.issue_id, owner.generation, slot])
