"""Making, finding and removing workspaces.

What Lorenz notes about `<root>/<name>` is in `<root>/.lorenz/workspaces/<name>/`, since `after_create` expects an
empty folder. A folder with no notes counts as set up, so one that Lorenz 0.1 or a person made is never reset.
"""

import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import PurePosixPath
from posixpath import join, normpath

from lorenz.hosts.hooks import HookError
from lorenz.hosts.host import Host, UnreachableError

NOTES = (".lorenz", "workspaces")
PREPARING = "preparing"  # This note stands until `after_create` has succeeded.


class WorkspaceError(Exception):
    pass


def prepare_workspace(
    host: Host,
    root: str,
    path: str,
    after_create: Callable[[str], None],
    *,
    identifier: str | None = None,
    shared: bool = False,
) -> str:
    """Returns the real path. What `after_create` raises passes through, and the next call starts afresh."""
    with explained(f"prepare {path}"):
        if shared and normpath(path) == normpath(root):
            host.make_folders(root)
            return host.real_path(root)
        name, *slot = segments = _segments(host, root, path, "refusing to use workspace root as cwd")
        notes, unfinished = join(root, *NOTES, name), note_path(root, path, PREPARING)
        if host.kind(unfinished) != "missing":
            host.remove(path)
        elif host.kind(path) == "folder":
            return host.real_path(path)
        host.make_folders(notes)
        if identifier not in (None, name):
            host.write(join(notes, "identifier"), identifier.encode())
        if slot:  # The folder now holds slots, whose work a reset of the whole would lose.
            host.unlink(join(notes, PREPARING))
        host.write(unfinished, b"")
        for folder in descend(root, segments):
            host.unlink(folder)
            host.make_folders(folder)
        real_path = host.real_path(path)
    after_create(real_path)
    with explained(f"prepare {path}"):
        host.unlink(unfinished)
        _segments(host, root, path, "")  # The hook may have put a symlink in the folder's place.
    return real_path


def remove_workspace(host: Host, root: str, path: str, before_remove: Callable[[str], None]) -> None:
    """A failed hook does not stop the removal. A WorkspaceError does."""
    with explained(f"remove {path}"):
        name, *slot = _segments(host, root, path, "refusing to remove workspace root")
        notes = join(root, *NOTES, name)
        discarded = join(notes, f"discarded-{secrets.token_hex(4)}")
        if host.kind(path) == "folder":
            with suppress(HookError):
                before_remove(host.real_path(path))
            # Out of the way in one step, so that a removal cut short leaves no half workspace to be used again.
            with suppress(OSError):
                host.make_folders(notes)
                host.rename(path, discarded)
        host.remove(path)
        host.remove(discarded if slot else notes)


def is_prepared(host: Host, root: str, path: str) -> bool:
    """Until it is, no agent has worked there."""
    return host.kind(note_path(root, path, PREPARING)) == "missing"


def note_path(root: str, path: str, subject: str) -> str:
    """The file for a note about an issue's folder, or about one of its slots."""
    name, *slot = PurePosixPath(path).relative_to(normpath(root)).parts
    return join(root, *NOTES, name, "-".join([subject, *slot]))


def list_workspaces(host: Host, root: str) -> list[str]:
    """The identifiers of the issues that have a workspace, or what is left of one."""
    with explained(f"list {root}"):
        names = {name for folder in (root, join(root, *NOTES)) for name in _folders_in(host, folder)}
        return sorted(_identifier(host, root, name) for name in names if not name.startswith("."))


def expand_paths(host: Host, *paths: str) -> list[str]:
    try:
        return [host.expand(path) for path in paths]
    except OSError as error:
        raise WorkspaceError(str(error)) from None


def descend(top: str, segments: Sequence[str]) -> list[str]:
    """The path of each step down from `top`."""
    return [join(top, *segments[: depth + 1]) for depth in range(len(segments))]


@contextmanager
def explained(action: str) -> Iterator[None]:
    try:
        yield
    except UnreachableError as error:
        raise WorkspaceError(f"could not {action}: {error}") from None
    except OSError as error:
        raise WorkspaceError(f"could not {action}: {error}. Check the folder's permissions and free space.") from None


def _segments(host: Host, root: str, path: str, if_root: str) -> list[str]:
    """The steps from the root down to the path, once they are known to be safe."""
    if not path.strip() or "\0" in path:
        raise WorkspaceError(f"invalid_workspace_cwd: {path!r} is not a path")
    top, inner = PurePosixPath(normpath(root)), PurePosixPath(path)
    if normpath(path) == normpath(root):
        raise WorkspaceError(f"{if_root}: {path}")
    if ".." in inner.parts[len(top.parts) :] or not inner.is_relative_to(top):
        raise WorkspaceError(f"workspace outside root: {path}")
    segments = list(inner.relative_to(top).parts)
    if segments[0] == NOTES[0]:
        raise WorkspaceError(f"invalid_workspace_cwd: {path} is where Lorenz keeps its own files")
    for step in (str(top), *descend(root, segments), *descend(root, (*NOTES, segments[0]))):
        if host.kind(step) == "symlink":
            raise WorkspaceError(
                f"unsafe symlink in workspace path: {step}. Remove the link, or set workspace.root to a real folder."
            )
    return segments


def _folders_in(host: Host, folder: str) -> list[str]:
    try:
        return [name for name, kind in host.list_folder(folder).items() if kind == "folder"]
    except FileNotFoundError:
        return []


def _identifier(host: Host, root: str, name: str) -> str:
    try:
        return host.read(join(root, *NOTES, name, "identifier")).decode(errors="replace")
    except FileNotFoundError:
        return name.encode(errors="replace").decode()  # A stray folder's name need not be UTF-8.
