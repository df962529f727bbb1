"""The contents of files in Git LFS, which travel beside the commits that point at them."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

from lorenz.git.command import Git
from lorenz.git.source import PUSH_SECONDS, Source, local_path
from lorenz.git.store import BranchStore
from lorenz.hosts.workspace import WorkspaceError

POINTER_SIZES = range(100, 1024)
_POINTER = re.compile(rb"^version https://git-lfs.*\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})$", re.MULTILINE)


def stored_at(identifier: str) -> str:
    """Relative to LFS's storage."""
    return f"objects/{identifier[:2]}/{identifier[2:4]}/{identifier}"


def needed_by(store: BranchStore, commit: str) -> dict[str, Path]:
    """The commit's large files that the store has or can fetch. For the rest, the workspace's LFS asks `origin`."""
    git = store.home.git
    if not (store.large_files / "objects").is_dir():
        attributes = git.ask("cat-file", "blob", f"{commit}:.gitattributes") if store.source.is_url else None
        if "filter=lfs" not in (attributes or ""):
            return {}
    entries = (line.split(None, 4) for line in git.lines("ls-tree", "-r", "-l", commit))
    small = {blob for _, kind, blob, size, _ in entries if kind == "blob" and int(size) in POINTER_SIZES}
    texts = git.raw("cat-file", "--batch", stdin="".join(f"{blob}\n" for blob in small).encode())
    paths = {each: store.large_files / stored_at(each) for each in map(bytes.decode, _POINTER.findall(texts))}
    lacking = [identifier for identifier, path in paths.items() if not path.exists()]
    if lacking and store.source.is_url:
        if folder := local_path(store.source.name):
            paths |= {each: Source(folder).common_folder / "lfs" / stored_at(each) for each in lacking}
        else:
            _lfs(store, store.source).ask("lfs", "fetch", "origin", commit)
    return {identifier: path for identifier, path in paths.items() if path.exists()}


def fetch(store: BranchStore, remote: Source, commit: str) -> None:
    """Get the commit's large files from the forge. One that cannot be had shows in a workspace as its pointer."""
    if "filter=lfs" in (store.home.git.ask("cat-file", "blob", f"{commit}:.gitattributes") or ""):
        _lfs(store, remote).ask("lfs", "fetch", "origin", commit)


def push(store: BranchStore, remote: Source, commit: str) -> None:
    if (store.large_files / "objects").is_dir():
        _lfs(store, remote).within(PUSH_SECONDS).using("lfs.allowincompletepush=true")("lfs", "push", "origin", commit)


def _lfs(store: BranchStore, remote: Source) -> Git:
    git = remote.logged_in(store.home.git)
    return git.using(f"remote.origin.url={remote.name}", f"lfs.storage={store.large_files}")


def receive(store: BranchStore, identifier: str, content: Iterable[bytes]) -> None:
    if not re.fullmatch(r"[0-9a-f]{64}", identifier):
        raise WorkspaceError(f"{identifier!r} names no file in Git LFS")
    path, checksum = store.large_files / stored_at(identifier), hashlib.sha256()
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_suffix(".new")
    with unfinished.open("wb") as file:
        for chunk in content:
            checksum.update(chunk)
            file.write(chunk)
    if checksum.hexdigest() != identifier:
        unfinished.unlink()
        raise WorkspaceError(f".git/lfs/{stored_at(identifier)} is damaged. Delete it, and add its file again.")
    unfinished.replace(path)
