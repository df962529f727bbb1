"""A list of changed files, each of which gives its lines on request. They come from commits, or from a patch."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from lorenz.git.command import Git
from lorenz.git.comparing import WHOLE_FILE, ChangedFile, blob_sizes, changed_files, hunks_of
from lorenz.model.patch import FileChange, parse_hunks, parse_patch
from lorenz.web.review.revisions import Revision

USUAL_CONTEXT = 3
MAX_MERGED_FILES_READ = 100  # Each costs two runs of git.


@dataclass(frozen=True)
class ComparedFile:
    change: FileChange
    digest: str  # It changes when its lines do.
    size: int  # Bytes, of its larger side; or of its hunks, if there is no more of it.
    hunks: Callable[[], str]
    whole: Callable[[], str] | None = None  # As one hunk.
    has_base_changes: bool = False  # Some of its lines came from the base or from a blocker.


def from_patch(patch: str) -> list[ComparedFile]:
    return [
        ComparedFile(change, digest_of(change.path, change.hunks), len(change.hunks), partial(str, change.hunks))
        for change in parse_patch(patch)
    ]


def own_change(git: Git, revision: Revision) -> list[ComparedFile]:
    """Without what it has of the base and of its blockers."""
    base, head = revision.foundation, revision.commit
    return _compared(git, base, head, changed_files(git, base, head))


def between(git: Git, earlier: Revision, later: Revision) -> list[ComparedFile]:
    """Where the two stand on different foundations, the files that differ for that reason alone are left out."""
    files = changed_files(git, earlier.commit, later.commit)
    of_base = _by_path(changed_files(git, earlier.foundation, later.foundation))
    if not of_base:
        return _compared(git, earlier.commit, later.commit, files)
    old, new = (_by_path(changed_files(git, each.foundation, each.commit)) for each in (earlier, later))
    files = [file for file in files if any(path in old or path in new for path in file.paths)]
    merged = [file for file in files if any(path in of_base for path in file.paths)]

    def has_same_edits(path: str) -> bool:
        if path not in old or path not in new or new[path].change.is_binary:
            return False
        return _edits(git, earlier, old[path]) == _edits(git, later, new[path])

    unchanged = {file for file in merged[:MAX_MERGED_FILES_READ] if has_same_edits(file.paths[-1])}
    files = [file for file in files if file not in unchanged]
    return _compared(git, earlier.commit, later.commit, files, frozenset(merged))


def digest_of(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode(errors="replace")).hexdigest()[:16]


def _by_path(files: list[ChangedFile]) -> dict[str, ChangedFile]:
    return {path: file for file in files for path in file.paths}


def _edits(git: Git, revision: Revision, file: ChangedFile) -> list[object]:
    """With the line on either side of each, so that an edit that was moved is another."""
    lines = parse_hunks(hunks_of(git, revision.foundation, revision.commit, file, 1))
    return [file.change.new_mode, *((line.kind, line.text) for line in lines if line.kind != "hunk")]


def _compared(
    git: Git, base: str, head: str, files: list[ChangedFile], merged: frozenset[ChangedFile] = frozenset()
) -> list[ComparedFile]:
    sizes = blob_sizes(git, {blob for file in files for blob in file.blobs})
    return [
        ComparedFile(
            file.change,
            digest_of(file.change.path, *file.blobs),
            max(sizes.get(blob, 0) for blob in file.blobs),
            partial(hunks_of, git, base, head, file, USUAL_CONTEXT),
            partial(hunks_of, git, base, head, file, WHOLE_FILE),
            file in merged,
        )
        for file in files
    ]
