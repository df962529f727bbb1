"""A repository with files on a host: a workspace, or one inside it. Paths in it are bytes, as git has them."""

import codecs
import os
import secrets
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import IO, NamedTuple

from lorenz.git.command import as_lorenz
from lorenz.git.errors import GitError
from lorenz.git.shell import Shell, Stream

START = "refs/lorenz/start"  # What the change is shown against.

Entry = bytes  # A mode and an object id, as `update-index --index-info` takes them. Empty: no such file.

_SETTINGS = ("core.untrackedCache=false", "core.ignoreStat=false", "core.splitIndex=false", "core.sparseCheckout=false")
_OPERATIONS = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "sequencer": "cherry-pick",
    "BISECT_START": "bisect",
}


class FileStatus(NamedTuple):
    """The state of a changed file that HEAD or the index has."""

    in_head: Entry
    in_index: Entry | None  # None: it has conflicts.
    is_staged: bool
    is_edited: bool  # The file differs from the index.
    is_gone: bool

    @property
    def is_unmerged(self) -> bool:
        return self.in_index is None


class Status(NamedTuple):
    """What `git status` and the index say about a working copy."""

    changes: dict[bytes, FileStatus]
    untracked: list[bytes]  # One that ends with a slash is another repository.
    ignored: list[bytes]
    submodules: list[bytes]
    flagged: dict[str, list[bytes]]  # By the option of `update-index` that sets the flag.

    def in_index(self, path: bytes) -> Entry | None:
        """None unless the path is among the changes."""
        return self.changes[path].in_index if path in self.changes else None


class WorkingCopy:
    """Runs git in a repository without obeying its config. Making one raises GitError if the repository is damaged."""

    def __init__(
        self, shell: Shell, folder: str, settings: Mapping[str, str], outer: "WorkingCopy | None" = None
    ) -> None:
        """`folder` is relative to the workspace. Nothing is written into a repository that has an `outer` one."""
        self.shell, self.folder, self.settings, self._outer = shell, folder, settings, outer
        facts = os.fsdecode(self.run("inspect")).split("\0")[:-1]
        self.git_folder, self.common_folder, self.object_format, head, branch, *markers = facts
        self.is_unborn, self.branch = not head, branch or None
        self.head: str | None = head or self.ask("rev-parse", "-q", "--verify", START)
        self.in_progress = next((_OPERATIONS[name] for name in markers), None)
        self.scratch = f'"$scratch"/{secrets.token_hex(4)}'  # As a word of shell.
        self.objects = f"{self.scratch}/objects" if outer else shlex.quote(f"{self.common_folder}/objects")
        self.large_files: str = outer.large_files if outer else f"{self.common_folder}/lfs"
        self.has_broken_index = False
        scratch, large_files = self.scratch, shlex.quote(self.large_files)
        self.run(
            f"git init -q --bare --template= --object-format={self.object_format} {scratch} && "
            f"mkdir -p {scratch}/info {large_files} && ln -s {large_files} {scratch}/lfs && "
            f"echo {self.common('objects')} >{scratch}/objects/info/alternates && "
            f"contents {self.common('shallow')} >{scratch}/shallow"
        )

    def common(self, name: str) -> str:
        """The path of a file that all worktrees share, quoted for the shell."""
        return shlex.quote(f"{self.common_folder}/{name}")

    def private(self, name: str) -> str:
        """The path of one of this worktree's own files, quoted for the shell."""
        return shlex.quote(f"{self.git_folder}/{name}")

    def run(self, line: str, stdin: bytes | Stream = b"", into: IO[bytes] | None = None) -> bytes:
        return self.shell.run(f"cd {shlex.quote(f'./{self.folder}')} && {{ {line}; }}", stdin, into)

    def own_git(self, *arguments: str, stdin: Iterable[str] = ()) -> str:
        """Run git in the repository itself. This is only for reading refs, which starts no program from its config."""
        lines = os.fsencode("".join(f"{line}\n" for line in stdin))
        return os.fsdecode(self.run(f"own {shlex.join(arguments)}", lines)).rstrip("\n")

    def write_refs(self, *commands: Sequence[str]) -> None:
        self.run(" && ".join(["disable_configured_hooks", *(f"own {shlex.join(each)}" for each in commands)]))

    def ask(self, *arguments: str) -> str | None:
        """As `own_git`, but None if it fails."""
        try:
            return self.own_git(*arguments)
        except GitError:
            return None

    def options(self) -> list[str]:
        settings = [*(f"{key}={value}" for key, value in self.settings.items() if "=" not in key), *_SETTINGS]
        return [word for setting in settings for word in ("-c", setting)]

    def git_line(self, *arguments: str, index: str = "index", env: Mapping[str, str] = {}) -> str:
        """Git with the user's settings and none of the repository's. The index is a scratch one."""
        variables = "".join(f"{name}={shlex.quote(value)} " for name, value in env.items())
        return (
            f'{variables}GIT_DIR={self.scratch} GIT_WORK_TREE="$PWD" GIT_OBJECT_DIRECTORY={self.objects} '
            f"GIT_INDEX_FILE={self.scratch}/{index} git {shlex.join((*self.options(), *arguments))}"
        )

    def git(self, *arguments: str, stdin: bytes | Stream = b"", index: str = "index") -> bytes:
        return self.run(self.git_line(*arguments, index=index), stdin)

    def matching(self, test: str, paths: Iterable[bytes]) -> list[bytes]:
        """The paths for which a shell test on `$each` holds."""
        loop = f"while IFS= read -r -d '' each; do if {test}; then printf '%s\\0' \"${{each#./}}\"; fi; done"
        return self.run(loop, b"".join(b"./%s\0" % path for path in paths)).split(b"\0")[:-1]

    def update_index(self, *options: str, paths: Collection[bytes], index: str = "index") -> None:
        if paths:
            self.git("update-index", "-z", *options, "--stdin", stdin=b"".join(p + b"\0" for p in paths), index=index)

    def set_entries(self, entries: Mapping[bytes, Entry]) -> None:
        self.update_index("--force-remove", paths=[path for path, entry in entries.items() if not entry])
        if lines := [b"%s\t%s\0" % (entry, path) for path, entry in entries.items() if entry]:
            self.git("update-index", "-z", "--index-info", stdin=b"".join(lines))

    def entries_of_files(self, paths: Collection[bytes]) -> dict[bytes, Entry]:
        """What `git add` would make of each."""
        if not paths:
            return {}
        self.run(f"rm -f {self.scratch}/probe")
        present = self.matching('[ -f "$each" ] || [ -L "$each" ] || [ -e "$each/.git" ]', paths)
        self.update_index("--add", "--replace", paths=present, index="probe")
        listed = (line.partition(b"\t") for line in self.git("ls-files", "-z", "-s", index="probe").split(b"\0")[:-1])
        return dict.fromkeys(paths, b"") | {path: entry[:-2] for entry, _, path in listed}

    def status(self, excludes: bytes = b"") -> Status:
        """Read the status. This starts a new scratch index, in which no flag hides a change."""
        self.run(
            f"{{ contents {self.common('info/exclude')}; echo; cat; }} >{self.scratch}/info/exclude && "
            f"echo {self.head or 'ref: refs/heads/unborn'} >{self.scratch}/HEAD",
            excludes,
        )
        status = Status({}, [], [], [], {"--assume-unchanged": [], "--skip-worktree": []})
        for line in self._copy_index().splitlines():
            (flag, mode, *_), path = line.partition(b"\t")[0].split(), _unquoted(line.partition(b"\t")[2])
            if flag.islower():
                status.flagged["--assume-unchanged"].append(path)
            if flag.upper() == b"S":
                status.flagged["--skip-worktree"].append(path)
            if mode == b"160000":
                status.submodules.append(path)
        for option, paths in status.flagged.items():
            self.update_index(option.replace("--", "--no-"), paths=paths)
        # Git would look into submodules by running there, with their config.
        options = ("--porcelain=v2", "-z", "-uall", "--ignored=matching", "--ignore-submodules=dirty", "--no-renames")
        for line in self.git("--no-optional-locks", "status", *options).split(b"\0")[:-1]:
            if line[:1] in b"?!":
                (status.untracked if line[:1] == b"?" else status.ignored).append(line[2:])
            elif line[:1] in b"1u":
                status.changes.update([_change(line)])
        skipped = status.flagged["--skip-worktree"]
        if skipped and self.run(f"contents {self.private('info/sparse-checkout')}"):
            for path in skipped:  # A file that a sparse checkout leaves out has not been deleted.
                if path in status.changes and status.changes[path].is_gone:
                    del status.changes[path]
        return status

    def install_index(self, flagged: Mapping[str, Collection[bytes]] = {}) -> None:
        """The scratch index becomes the repository's."""
        if any(flagged.values()):
            present = {*self.git("ls-files", "-z").split(b"\0")}
            for option, paths in flagged.items():
                self.update_index(option, paths=present & {*paths})
        self.run(f"cp -p {self.scratch}/index {self.scratch}/next && mv -f {self.scratch}/next {self.private('index')}")

    def write_tree(self) -> str:
        return self.git("write-tree").decode().strip()

    def head_tree(self) -> str:
        return (self.git("rev-parse", f"{self.head}^{{tree}}") if self.head else self.git("mktree")).decode().strip()

    def commit_state(self, tree: str, message: str) -> str:
        """An unsigned commit on HEAD that is the same each time. No ref moves."""
        seconds = self.git("rev-list", "-1", "--timestamp", self.head).split()[0].decode() if self.head else "1"
        parents = ["-p", self.head] if self.head else []
        line = self.git_line("commit-tree", "--no-gpg-sign", *parents, "-m", message, tree, env=as_lorenz(seconds))
        return self.run(line).decode().strip()

    def present(self, objects: Iterable[str]) -> list[str]:
        lines = "".join(f"{each}\n" for each in dict.fromkeys(objects))
        answers = self.git("cat-file", "--batch-check=%(objectname)", stdin=os.fsencode(lines)) if lines else b""
        return [answer.decode() for answer in answers.splitlines() if b" " not in answer]

    def _copy_index(self) -> bytes:
        """Returns the entries that are anything but an ordinary file."""
        listing = f"{self.git_line('ls-files', '-v', '-s')} | {{ LC_ALL=C grep -av '^H 1[02]0' || [ $? = 1 ]; }}"
        shared = f'for each in {self.private("")}sharedindex.*; do cp -p "$each" {self.scratch} 2>/dev/null; done'
        try:
            return self.run(f"{shared}; cp -p {self.private('index')} {self.scratch}/index && {listing}")
        except GitError:
            self.has_broken_index = True
            return self.run(
                f"rm -f {self.scratch}/index && {self.git_line('read-tree', self.head or '--empty')} && {listing}"
            )


def _change(line: bytes) -> tuple[bytes, FileStatus]:
    if line.startswith(b"u"):
        _, _, _, _, ours_mode, _, file_mode, _, ours, _, path = line.split(b" ", 10)
        return path, FileStatus(_entry(ours_mode, ours), None, False, True, file_mode == b"000000")
    _, letters, _, head_mode, index_mode, file_mode, in_head, in_index, path = line.split(b" ", 8)
    entries = _entry(head_mode, in_head), _entry(index_mode, in_index)
    return path, FileStatus(*entries, letters[:1] != b".", letters[1:] != b".", file_mode == b"000000")


def _entry(mode: bytes, object_id: bytes) -> Entry:
    return b"" if mode == b"000000" else b"%s %s" % (mode, object_id)


def _unquoted(path: bytes) -> bytes:
    return codecs.escape_decode(path[1:-1])[0] if path.startswith(b'"') else path
