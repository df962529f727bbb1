"""What differs between two commits of the home repository. It only reads, so it needs no lock."""

import os
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from lorenz.git.command import Git
from lorenz.model.patch import FileChange, parse_patch

DIFF_TREE = ("diff-tree", "-r", "-M", "--no-ext-diff", "--no-textconv")
WHOLE_FILE = 1 << 24  # Lines of context.
NO_MODE = "000000"
STATUSES: dict[str, Literal["added", "deleted", "renamed"]] = {"A": "added", "D": "deleted", "R": "renamed"}


class ChangedFile(NamedTuple):
    """One file that differs between two commits."""

    change: FileChange  # With no hunks.
    blobs: tuple[str, str]  # The old and the new.
    paths: tuple[str, ...]  # As git needs them, which is not always UTF-8.


def changed_files(git: Git, base: str, head: str) -> list[ChangedFile]:
    fields = iter(git.raw(*DIFF_TREE, "-z", "--raw", "--numstat", base, head).split(b"\0")[:-1])
    records, counts = [], []
    for field in fields:  # Every file's record comes first, and then every file's counts.
        if field.startswith(b":"):
            record = field[1:].decode().split()
            records.append((record, _paths(fields, 2 if record[4].startswith("R") else 1)))
        else:
            added, removed, path = field.split(b"\t", 2)
            counts.append((added.decode(), removed.decode()))
            _paths(fields, 0 if path else 2)
    return [_changed_file(*record, *count) for record, count in zip(records, counts, strict=True)]


def _paths(fields: Iterator[bytes], count: int) -> tuple[bytes, ...]:
    return tuple(next(fields) for _ in range(count))


def _changed_file(record: list[str], paths: tuple[bytes, ...], added: str, removed: str) -> ChangedFile:
    old_mode, new_mode, old_blob, new_blob, letter = record
    names, is_binary = [path.decode(errors="replace") for path in paths], added == "-"
    change = FileChange(
        path=names[-1],
        old_path=names[0] if names[1:] else None,
        status=STATUSES.get(letter[0], "modified"),
        old_mode=None if old_mode == NO_MODE else old_mode,
        new_mode=None if new_mode == NO_MODE else new_mode,
        is_binary=is_binary,
        added=0 if is_binary else int(added),
        removed=0 if is_binary else int(removed),
        is_left_out=False,
        hunks="",
    )
    return ChangedFile(change, (old_blob, new_blob), tuple(map(os.fsdecode, paths)))


def blob_sizes(git: Git, blobs: Iterable[str]) -> dict[str, int]:
    """Those that the repository lacks, such as a submodule's commits, are left out."""
    answers = map(str.split, git.lines("cat-file", "--batch-check=%(objectname) %(objectsize)", stdin=blobs))
    return {blob: int(size) for blob, size in answers if size.isdigit()}


def hunks_of(git: Git, base: str, head: str, file: ChangedFile, context: int) -> str:
    """The file's hunks, in which secrets are not yet masked."""
    literally = git.using("core.quotePath=false", GIT_LITERAL_PATHSPECS="1")
    patch = literally.raw(*DIFF_TREE, f"-U{context}", base, head, "--", *file.paths).decode(errors="replace")
    # The path may also be that of a folder on the other side.
    return "".join(each.hunks for each in parse_patch(patch) if each.path == file.change.path)
