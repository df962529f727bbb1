"""What the hooks and `workspace.copy` put into a workspace, and how it is kept out of commits.

A file that they made is excluded for good. A file that they changed counts as unchanged while it stays as they left it.
"""

import re
from collections.abc import Iterable

import msgspec

from lorenz.git.working_copy import Entry, Status, WorkingCopy

MAX_FILES_LISTED = 200  # Of a new folder. One with more is excluded whole, since git tries each pattern on each file.
MAX_IGNORED_LISTED = 500


class Alteration(msgspec.Struct, frozen=True):
    """A file that a hook changed, and the version that a commit gets in its place."""

    found: Entry  # The file as it was seen.
    committed_as: Entry


class BeforeHook(msgspec.Struct, frozen=True):
    """All that was uncommitted when a hook started."""

    files: dict[bytes, Alteration]
    others: list[bytes]  # Ignored files, and inner repositories.


class SetUpFiles(msgspec.Struct):
    """The files that hooks and `workspace.copy` have made or changed in one workspace."""

    made: set[bytes] = set()  # A folder ends with a slash.
    altered: dict[bytes, Alteration] = {}
    before: BeforeHook | None = (
        None  # Stands while a hook runs, so that the next operation can finish for a killed one.
    )

    def has_made(self, path: bytes) -> bool:
        return path in self.made or not self.made.isdisjoint(folders_above(path))

    def patterns(self) -> bytes:
        """For `info/exclude`, which cannot spell a line end."""
        escaped = (re.sub(rb"[\\*?\[ ]", rb"\\\g<0>", path) for path in sorted(self.made))
        return b"".join(b"/%s\n" % re.sub(rb"[\r\n]", b"?", path) for path in escaped)

    def undoing(self, copy: WorkingCopy, status: Status) -> dict[bytes, Entry]:
        """The index entries that take the hooks' work out of a commit."""
        new = [path for path, change in status.changes.items() if not change.in_head and self.has_made(path)]
        files = copy.entries_of_files(self.altered.keys() & {*status.changes, *status.untracked})
        untouched = {path: self.altered[path] for path, entry in files.items() if entry == self.altered[path].found}
        return {path: each.committed_as for path, each in untouched.items()} | dict.fromkeys(new, b"")

    def begin(self, copy: WorkingCopy, status: Status) -> None:
        files = {}
        for path, entry in copy.entries_of_files(self._uncommitted(status)).items():
            known = self.altered.get(path)
            files[path] = known if known and known.found == entry else Alteration(entry, entry)
        self.before = BeforeHook(files, [*status.ignored, *(path for path in status.untracked if path.endswith(b"/"))])

    def finish(self, copy: WorkingCopy, status: Status) -> dict[bytes, Alteration]:
        """Take in what has happened since `begin`. Returns the files that the agent's git must be told about."""
        assert self.before
        before, others = self.before.files, {*self.before.others}
        uncommitted = self._uncommitted(status)
        in_head = {path: change.in_head for path, change in status.changes.items()}
        new = {path for path in uncommitted if path not in before and not in_head.get(path)}
        repositories = (path for path in status.untracked if path.endswith(b"/") and path not in others)
        ignored = [path for path in status.ignored if path not in others and not self.has_made(path)]
        ignored = [path for path in ignored if path not in before and not in_head.get(path)]
        self.made |= {*_folded(copy, new, [*before, *others]), *repositories}
        self.made |= {*sorted(ignored, key=lambda path: path.count(b"/"))[:MAX_IGNORED_LISTED]}
        to_hide = {path: Alteration(b"", b"") for path in new if path in status.changes}
        for path, entry in copy.entries_of_files(uncommitted - new).items():
            committed_as = before[path].committed_as if path in before else in_head[path]
            if entry != committed_as:
                self.altered[path] = to_hide[path] = Alteration(entry, committed_as)
        return {path: each for path, each in to_hide.items() if not _is_hidden(status, path, each)}

    def _uncommitted(self, status: Status) -> set[bytes]:
        tracked = (path for path, change in status.changes.items() if change.in_head or not self.has_made(path))
        return {*tracked, *(path for path in status.untracked if not path.endswith(b"/") and not self.has_made(path))}


def hide(copy: WorkingCopy, status: Status, files: dict[bytes, Alteration]) -> None:
    """Have the agent's git take these for unchanged.

    The index gets the file's present size and times with its earlier content, so git sees the next edit and no other.
    Where the mode differs too, only a flag will do.
    """
    copy.set_entries({path: each.committed_as for path, each in files.items()})
    same_mode = {path for path, each in files.items() if each.found[:6] == each.committed_as[:6]}
    if edited := [path for path in same_mode if files[path].found.startswith(b"100")]:
        attributes = f"{copy.scratch}/info/attributes"
        earlier = "filter.earlier.clean=cat >/dev/null; git cat-file blob :0:%f"
        update = copy.git_line("-c", earlier, "update-index", "-z", "--stdin")
        # Git reads a file again if it is from the same second as the index.
        copy.run(
            f"echo '* filter=earlier -text -ident !working-tree-encoding' >{attributes} && "
            f"sleep 1.1 && {update} && rm {attributes}",
            b"".join(path + b"\0" for path in edited),
        )
    skipped = [*status.flagged["--skip-worktree"], *(files.keys() - {*edited})]
    copy.install_index(status.flagged | {"--skip-worktree": skipped})


def folders_above(path: bytes) -> list[bytes]:
    return [path[: found.end()] for found in re.finditer(b"/", path)]


def _is_hidden(status: Status, path: bytes, alteration: Alteration) -> bool:
    """Whether the agent's git takes the file for unchanged already. A conflicted file is never touched."""
    if not (change := status.changes.get(path)):
        return False
    looks_unchanged = not change.is_edited or path in status.flagged["--skip-worktree"]
    is_hidden = looks_unchanged and change.in_index == alteration.committed_as
    return is_hidden or change.is_unmerged


def _folded(copy: WorkingCopy, new: set[bytes], earlier: Iterable[bytes]) -> set[bytes]:
    """The new paths, with each large new folder in place of its files."""
    if len(new) <= MAX_FILES_LISTED:
        return new
    untracked = {*copy.git("ls-files", "-z", "--others", "--directory", "--exclude-standard").split(b"\0")}
    in_use = {folder for path in earlier for folder in folders_above(path)}
    groups: dict[bytes, list[bytes]] = {}
    for path in new:
        above = folders_above(path)
        first = next((depth for depth, folder in enumerate(above) if folder in untracked), len(above))
        groups.setdefault(next((folder for folder in above[first:] if folder not in in_use), path), []).append(path)
    return {path for top, paths in groups.items() for path in ([top] if len(paths) > MAX_FILES_LISTED else paths)}
