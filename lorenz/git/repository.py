"""The home repository: a bare one, which holds the source's history and every commit that a run sent home.

It never drops an object, since workspaces on this machine borrow from it. Its own refs are named by their targets,
so they cannot clash, not even where the file system ignores case.
"""

import fcntl
import os
import shutil
import threading
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from lorenz.git.command import Git, as_lorenz, version_refusal
from lorenz.git.errors import GitError, NeedsPerson
from lorenz.git.source import Listing, Source
from lorenz.hosts.workspace import WorkspaceError

FROM_SOURCE = "refs/lorenz/source"  # What the source's own branches and tags have pointed at.
FROM_RUNS = "refs/lorenz/work"
LARGE_FILES = "large"  # From a folder named `lfs`, Git LFS would hard-link into a workspace that borrows.
MAX_PACKS = 30
FETCH = ("fetch", "-q", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--stdin")
_FORMATS = {40: "sha1", 64: "sha256"}


def home_path(state_folder: str) -> Path:
    return Path(state_folder, "home.git")


@contextmanager
def locked(path: Path, cancel: threading.Event | None = None) -> Iterator[None]:
    """Hold a file's lock. The kernel frees it however its holder dies."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with path.open("a") as file:
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | (fcntl.LOCK_NB if cancel else 0))
                break
            except BlockingIOError:
                if cancel and cancel.wait(0.005):
                    raise WorkspaceError("it was canceled") from None
        yield


class HomeRepository:
    """The project's bare repository. Whoever changes it does so inside `opened`, which locks it."""

    def __init__(self, state_folder: str, cancel: threading.Event | None = None) -> None:
        self.path = home_path(state_folder)
        self.git = Git(self.path, cancel).using("protocol.version=2", "core.fsync=committed")

    @contextmanager
    def opened(self) -> Iterator["HomeRepository"]:
        busy = self.path.with_name("home.busy")
        with locked(self.path.with_name("home.lock"), self.git.cancel):
            if busy.exists():
                self._clear_stale_files()
            busy.touch()
            yield self
            self._compact()
            busy.unlink()

    def exists(self) -> bool:
        return (self.path / "HEAD").is_file()

    def create_for(self, object_id: str) -> None:
        """Make the repository if it is missing, in the object format that this id has."""
        wanted = _FORMATS[len(object_id)]
        if self.exists():
            if self.object_format() != wanted:
                raise NeedsPerson(
                    f"workspace.repo now names a {wanted} repository, and this project's work so far is not. "
                    f"Finish its open issues, and then delete {self.path}."
                )
            return
        if too_old := version_refusal(Git(None)("version")):
            raise WorkspaceError(too_old)
        unfinished = self.path.with_name("home.new")
        shutil.rmtree(unfinished, ignore_errors=True)
        Git(None)("init", "-q", "--bare", "--template=", f"--object-format={wanted}", str(unfinished))
        Git(unfinished)("config", "gc.pruneExpire", "never")
        Git(unfinished)("config", "lfs.storage", LARGE_FILES)
        # A sandbox may have made the folder of objects, and allows that very one. HEAD comes last.
        for name in ("objects/info", "objects/pack", "refs/heads", "refs/tags"):
            (self.path / name).mkdir(parents=True, exist_ok=True)
        for name in ("config", "HEAD"):
            (unfinished / name).replace(self.path / name)
        shutil.rmtree(unfinished)

    def object_format(self) -> str:
        return "sha256" if "sha256" in (self.path / "config").read_text().split() else "sha1"

    def shallow(self) -> list[str]:
        path = self.path / "shallow"
        return path.read_text().split() if path.exists() else []

    def pinned(self, *namespaces: str) -> set[str]:
        return set(self.git.refs(*namespaces).values())

    def lacking_pins(self, commits: Iterable[str], namespace: str = FROM_RUNS) -> set[str]:
        """The commits that may have no ref here. It runs no git, so those whose refs are packed are among them."""
        return {each for each in commits if not (self.path / namespace / each).exists()}

    def pin(self, *commits: str, namespace: str = FROM_RUNS) -> None:
        """Give each commit a ref, so that git counts it as reachable."""
        if new := self.lacking_pins(commits, namespace):
            self.git("update-ref", "--stdin", stdin=[f"update {namespace}/{each} {each}" for each in new])

    def fetch(self, source: Source, targets: Iterable[str], namespace: str) -> None:
        unsure = self.lacking_pins(targets, namespace)
        if not (missing := sorted(unsure and unsure - self.pinned(namespace))):
            return
        refspecs = [f"{each}:{namespace}/{each}" for each in missing]
        try:
            source.logged_in(self.git)(*FETCH, "--update-shallow", "--", source.address, stdin=refspecs)
        except GitError:
            if not (promisors := source.promisors()):
                raise
            # A partial clone can serve only the commits that were made in it. The rest comes from where it got them.
            for remote in (Source(url, self.git.cancel) for url in promisors):
                self.fetch(remote, _branch_tips(remote.listing()), FROM_SOURCE)
            self.git(*FETCH, "--update-shallow", "--", source.address, stdin=refspecs)
        if len(missing) > MAX_PACKS:
            self.git("pack-refs", "--all")

    def present(self, objects: Iterable[str]) -> list[str]:
        """Those of the objects that are here."""
        if not self._unknown(objects := list(objects)):
            return objects
        answers = self.git.lines("cat-file", "--batch-check=%(objectname)", stdin=objects)
        return [answer for answer in answers if " " not in answer]

    def is_whole(self, *commits: str) -> bool:
        """Whether all that they refer to is here."""
        try:
            if unsure := self._unknown(commits):
                self.git("rev-list", "--objects", "--quiet", "--stdin", "--not", "--all", stdin=unsure)
        except GitError:
            return False
        return True

    def contains(self, tip: str, commit: str) -> bool:
        """Whether `commit` is `tip` or one of its ancestors."""
        return tip == commit or self.git.ask("merge-base", "--is-ancestor", commit, tip) is not None

    def commits(self, tip: str, *options: str, without: Iterable[str | None] = ()) -> list[str]:
        return self.git.lines("rev-list", *options, "--stdin", stdin=[tip, *(f"^{each}" for each in without if each)])

    def tree(self, commit: str) -> str:
        return self.git("rev-parse", f"{commit}^{{tree}}")

    def commit_state(self, tree_of: str, message: str, *parents: str) -> str:
        """An unsigned commit that is the same each time."""
        git = self.git.using(**as_lorenz(self.git("show", "-s", "--no-show-signature", "--format=%ct", parents[0])))
        links = (word for parent in parents for word in ("-p", parent))
        return git("commit-tree", "--no-gpg-sign", *links, "-m", message, f"{tree_of}^{{tree}}")

    def write_pack(self, into: IO[bytes], wants: Iterable[str], has: Iterable[str]) -> None:
        into.flush()
        revisions = "".join(f"{line}\n" for line in (*wants, "--not", *self.present(has))).encode()
        self.git.raw(
            "pack-objects", "-q", "--revs", "--thin", "--delta-base-offset", "--stdout", stdin=revisions, stdout=into
        )

    def read_pack(self, file: IO[bytes], start: int) -> None:
        os.lseek(file.fileno(), start, os.SEEK_SET)
        self.git.raw("index-pack", "--stdin", "--fix-thin", stdin=file)

    def made_whole(self, tip: str, cut_at: Collection[str]) -> str:
        """The same commits, written anew from where their history was cut off."""
        if self.is_whole(tip):
            return tip
        boundary = self.path / "lorenz" / "cut"
        boundary.write_text("".join(f"{each}\n" for each in sorted({*cut_at, *self.shallow()})))
        cut = self.git.using(GIT_SHALLOW_FILE=str(boundary))
        renamed: dict[bytes, bytes] = {}
        for commit in cut.lines("rev-list", "--reverse", "--topo-order", tip, "--not", "--all"):
            header, _, message = self.git.raw("cat-file", "commit", commit).partition(b"\n\n")
            lines = []
            for line in header.split(b"\n"):
                if not line.startswith(b"parent "):
                    lines.append(line)
                elif commit not in cut_at:
                    lines.append(b"parent " + renamed.get(line[7:], line[7:]))
            text = b"\n".join(lines) + b"\n\n" + message
            renamed[commit.encode()] = self.git.raw("hash-object", "-w", "-t", "commit", "--stdin", stdin=text).strip()
        return renamed.get(tip.encode(), tip.encode()).decode()

    def _unknown(self, objects: Iterable[str]) -> set[str]:
        return self.lacking_pins(self.lacking_pins(objects), FROM_SOURCE)

    def _compact(self) -> None:
        if len(list(self.path.glob("objects/pack/*.pack"))) > MAX_PACKS:
            self.git("repack", "-q", "-d", "--geometric=2", "--no-write-bitmap-index")  # It keeps every object.
            self.git("pack-refs", "--all")

    def _clear_stale_files(self) -> None:
        """Delete git's lock files, after the last holder of our own lock was cut off."""
        for pattern in ("*.lock", "packed-refs.new", "refs/**/*.lock", "objects/pack/tmp_*"):
            for path in self.path.glob(pattern):
                path.unlink(missing_ok=True)


def _branch_tips(listing: Listing) -> list[str]:
    return [target for name, target in listing.refs.items() if name.startswith("refs/heads/")]
