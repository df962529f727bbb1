"""What an agent changed in its workspace, as a patch.

The baseline is the commit that each repository of the workspace was at before the first run. Files that are in no
repository all count as new.
"""

import shlex
import threading
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from posixpath import dirname, join
from typing import IO

import msgspec

from lorenz.hosts.host import Host
from lorenz.hosts.local import LocalHost
from lorenz.hosts.script import ABSOLUTE_PATH
from lorenz.hosts.workspace import LORENZ_FOLDER, metadata_path
from lorenz.model.patch import CUT
from lorenz.model.patch_limit import MAX_PATCH_BYTES, MAX_TEXT_FILE_BYTES, LimitedPatch

CHECKOUT_RECORD = "checkout"
COMMAND_NOT_FOUND = 127
MAX_COMPLAINT_BYTES = 2000
MAX_SECONDS = 15
MAX_FOLDERS = 50  # That are searched for repositories, in a workspace that is not one itself.

_FUNCTIONS = Path(__file__).with_name("changes.sh").read_text(encoding="utf-8")
_START = b"lorenz-output-starts\n"  # A login profile may print before it.


def mark_baseline(host: Host, root: str, workspace: str) -> None:
    """Record the commits against which the workspace's changes are shown. Raises OSError or ValueError.

    Only a workspace's first baseline counts. In a shared one, which has no first run, the latest does.
    """
    root, workspace = host.real_path(root), host.real_path(workspace)
    path = _baseline_path(root, workspace)
    if workspace != root and host.kind(path) == "file":
        return
    folder = dirname(path)
    if host.real_path(folder) != folder:  # An agent can put a link in a shared workspace's metadata.
        raise OSError(f"{folder} is, or is behind, a symlink. Remove the link")
    heads = {}
    if repositories := _repositories(host, workspace):
        asks = (f'echo "$(cd ./{shlex.quote(each)} && baseline)"' for each in repositories)
        heads = dict(zip(repositories, _run(host, workspace, "\n".join(asks)).splitlines(), strict=True))
    host.make_folders(folder)
    if workspace == root:
        host.write(join(folder, ".gitignore"), b"*\n")
    host.write(path, msgspec.json.encode(heads))


def save_text(path: Path, text: str) -> None:
    """On this machine, for its owner alone."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    LocalHost().write(str(path), text.encode(errors="replace"), 0o600)


def read_changes(host: Host, root: str, workspace: str, limit: int = MAX_PATCH_BYTES) -> str:
    """As a `LimitedPatch` has it, and not masked. Raises OSError or ValueError."""
    real_paths = host.real_path(root), host.real_path(workspace)
    heads = {}
    if not is_checkout(host, *real_paths):
        heads = msgspec.json.decode(host.read(_baseline_path(*real_paths)), type=dict[str, str])
    if not host.list_folder(workspace).keys() - {LORENZ_FOLDER}:
        return ""
    folders = dict.fromkeys(["", *_repositories(host, workspace)])
    calls = (shlex.join(["changes", each, heads.get(each, "")]) for each in folders)
    return _run(host, workspace, " && ".join(calls), limit)


def root_of(host: Host, workspace: str) -> str | None:
    """The root under which this workspace was marked, which the workflow may since have moved on from."""
    above = map(str, (*PurePosixPath(workspace).parents[:2], workspace))

    def has_metadata(root: str) -> bool:
        return host.kind(_baseline_path(root, workspace)) == "file" or is_checkout(host, root, workspace)

    return next(filter(has_metadata, above), None)


def is_checkout(host: Host, root: str, workspace: str) -> bool:
    """Of `workspace.repo`."""
    return Path(workspace) != Path(root) and host.kind(metadata_path(root, workspace, CHECKOUT_RECORD)) == "file"


def _baseline_path(root: str, workspace: str) -> str:
    is_shared = Path(workspace) == Path(root)
    return join(root, LORENZ_FOLDER, "changes", "baseline") if is_shared else metadata_path(root, workspace, "baseline")


def _repositories(host: Host, workspace: str) -> list[str]:
    entries = host.list_folder(workspace)
    if ".git" in entries:
        return [""]
    folders = sorted(name for name, kind in entries.items() if kind == "folder")[:MAX_FOLDERS]
    return [f"{name}/" for name in folders if host.kind(join(workspace, name, ".git")) != "missing"]


def _run(host: Host, workspace: str, calls: str, limit: int = MAX_PATCH_BYTES) -> str:
    """Run functions of changes.sh in the workspace, and return their output, within the limit. Raises OSError."""
    # The login profile runs elsewhere, since it may run what it finds in the current folder.
    start = f"exec 2>/dev/null; {ABSOLUTE_PATH}; begin {MAX_TEXT_FILE_BYTES}; printf %s '{_START.decode()}'"
    process = host.spawn(f"{_FUNCTIONS}\n{start}\ncd {shlex.quote(workspace)} || exit\n{calls}", "/")
    output = _Output(process.stdout, limit)
    status = process.wait(MAX_SECONDS) if output.wait_for_end(MAX_SECONDS) else None
    if status is None:
        process.end(1)
    for stream in (process.stdin, process.stdout, process.stderr):
        stream.close()
    if status == COMMAND_NOT_FOUND:
        raise OSError("git is not installed")
    if status:
        raise OSError(f"git failed with status {status}: {output.complaint()}".removesuffix(": "))
    text = output.patch.whole() if status == 0 else output.patch.so_far()
    if text == CUT:
        raise OSError(output.error or f"git did not answer within {MAX_SECONDS} s")
    return text


class _Output:
    """Reads the script's output on a thread, so that the caller can stop waiting for it."""

    def __init__(self, stream: IO[bytes], limit: int) -> None:
        self.patch = LimitedPatch(limit)
        self.error: Exception | None = None  # Why reading broke off.
        self._last_bytes = b""
        self._is_abandoned = False
        self._lock = threading.Lock()
        self._reader = threading.Thread(target=self._read, args=(stream,), daemon=True)
        self._reader.start()

    def wait_for_end(self, seconds: float) -> bool:
        """Whether all of it was read. Either way, `patch` changes no more."""
        self._reader.join(seconds)
        with self._lock:
            self._is_abandoned = True
            return not (self._reader.is_alive() or self.patch.is_full or self.error)

    def complaint(self) -> str:
        """What `finish` in changes.sh adds after a failure."""
        _, found, line = self._last_bytes.rpartition(b"\0")
        return line.decode(errors="replace").strip() if found else ""

    def _read(self, stream: IO[bytes]) -> None:
        try:
            for chunk in _after_start(iter(lambda: stream.read(1 << 16), b"")):
                with self._lock:
                    if self._is_abandoned or self.patch.is_full:
                        return
                    self.patch.add(chunk)
                    self._last_bytes = (self._last_bytes + chunk)[-MAX_COMPLAINT_BYTES:]
        except (OSError, ValueError) as error:
            if not self._is_abandoned:  # After that, the caller closes the stream.
                self.error = error


def _after_start(chunks: Iterator[bytes]) -> Iterator[bytes]:
    before = b""
    for chunk in chunks:
        before, found, rest = (before[-len(_START) :] + chunk).partition(_START)
        if found:
            yield rest
            yield from chunks
