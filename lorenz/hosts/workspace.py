"""Setting up a workspace. ownership.py decides which folder it is.

Lorenz's files about `<root>/<name>` are its metadata. They are outside it, in `<root>/.lorenz/workspaces/<name>/`,
since `after_create` expects an empty folder.
A folder with no metadata counts as set up, so one that Lorenz 0.1 or a person made is never reset.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import PurePosixPath
from posixpath import join, normpath

from lorenz.hosts.host import Host, UnreachableError

LORENZ_FOLDER = ".lorenz"  # In a root or a workspace. It holds Lorenz's own files, which are no part of the work.
METADATA = (LORENZ_FOLDER, "workspaces")
PREPARING = "preparing"  # A file in the metadata, which is there until `after_create` has succeeded.


class WorkspaceError(Exception):
    """Work on a workspace failed. The text is for a person, and names the cause."""


def prepare_workspace(
    host: Host,
    root: str,
    path: str,
    after_create: Callable[[str], None],
    *,
    shared: bool = False,
) -> str:
    """Returns the real path. What `after_create` raises passes through, and the next call starts afresh."""
    with explained(f"prepare {path}"):
        if shared and normpath(path) == normpath(root):
            make_root(host, root)
            return host.real_path(root)
        name, *slot = segments = safe_segments(host, root, path, "refusing to use workspace root as cwd")
        metadata, unfinished = join(root, *METADATA, name), metadata_path(root, path, PREPARING)
        if host.kind(path) == "folder":
            if host.kind(unfinished) == "missing":
                return host.real_path(path)
            for entry in host.list_folder(path):  # The folder itself stays, or its name would count as free.
                host.remove(join(path, entry))
        make_root(host, root)
        host.make_folders(metadata)
        if slot:  # The folder now holds slots, whose work a reset of the whole would lose.
            host.unlink(join(metadata, PREPARING))
        host.write(unfinished, b"")
        for folder in descend(root, segments):
            host.unlink(folder)
            make_workspace_folder(host, root, folder)
        real_path = host.real_path(path)
    after_create(real_path)
    with explained(f"prepare {path}"):
        host.unlink(unfinished)
        safe_segments(host, root, path, "")  # The hook may have put a symlink in the folder's place.
    return real_path


def discard_workspace(host: Host, root: str, path: str) -> None:
    """Mark it, so that the next `prepare_workspace` empties it and starts afresh."""
    with explained(f"prepare {path}"):
        host.write(metadata_path(root, path, PREPARING), b"")


def is_prepared(host: Host, root: str, path: str) -> bool:
    """Whether `after_create` has succeeded there. Until then, no agent has worked in it."""
    return host.kind(metadata_path(root, path, PREPARING)) == "missing"


def metadata_path(root: str, path: str, subject: str) -> str:
    """The path of a file in the metadata of an issue's folder, or of one of its slots."""
    name, *slot = PurePosixPath(path).relative_to(normpath(root)).parts
    return join(root, *METADATA, name, "-".join([subject, *slot]))


def make_root(host: Host, root: str) -> None:
    """Make the root and Lorenz's folder in it, closed to other users. A root that is there already keeps its mode."""
    if home := _lorenz_home_above(host, root):
        host.make_private(home)
    if host.kind(root) == "missing":
        host.make_private(root)
    if host.kind(own := join(root, LORENZ_FOLDER)) != "symlink":  # Whatever would write through a link refuses it.
        host.make_private(own)


def make_workspace_folder(host: Host, root: str, path: str) -> None:
    """Under a root of the user's choice, the umask decides who may look in."""
    if _lorenz_home_above(host, root) and host.kind(path) == "missing":
        host.make_private(path)
    else:
        host.make_folders(path)


def folders_in(host: Host, folder: str) -> list[str]:
    try:
        return sorted(name for name, kind in host.list_folder(folder).items() if kind == "folder")
    except FileNotFoundError:
        return []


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
    """Turn an OSError into a WorkspaceError that says what could not be done."""
    try:
        yield
    except UnreachableError as error:
        raise WorkspaceError(f"could not {action}: {error}") from None
    except OSError as error:
        raise WorkspaceError(f"could not {action}: {error}. Check the folder's permissions and free space.") from None


def inner_segments(root: str, path: str, if_root: str) -> list[str]:
    """The steps from the root down to a path that may be a workspace's."""
    if not path.strip() or "\0" in path:
        raise WorkspaceError(f"invalid_workspace_cwd: {path!r} is not a path")
    top, inner = PurePosixPath(normpath(root)), PurePosixPath(path)
    if normpath(path) == normpath(root):
        raise WorkspaceError(f"{if_root}: {path}")
    if ".." in inner.parts[len(top.parts) :] or not inner.is_relative_to(top):
        raise WorkspaceError(f"workspace outside root: {path}")
    segments = list(inner.relative_to(top).parts)
    if segments[0] == LORENZ_FOLDER:
        raise WorkspaceError(f"invalid_workspace_cwd: {path} is where Lorenz keeps its own files")
    return segments


def safe_segments(host: Host, root: str, path: str, if_root: str) -> list[str]:
    """As `inner_segments`, once none of them is found to be a symlink."""
    segments = inner_segments(root, path, if_root)
    for step in (normpath(root), *descend(root, segments), *descend(root, (*METADATA, segments[0]))):
        if host.kind(step) == "symlink":
            raise WorkspaceError(
                f"unsafe symlink in workspace path: {step}. Remove the link, or set workspace.root to a real folder."
            )
    return segments


def _lorenz_home_above(host: Host, root: str) -> str | None:
    if LORENZ_FOLDER not in PurePosixPath(root).parts:  # This saves asking another machine for its home.
        return None
    home = host.expand(f"~/{LORENZ_FOLDER}")
    return home if PurePosixPath(root).is_relative_to(home) else None
