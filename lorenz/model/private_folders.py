"""Keeping other users out of Lorenz's folders. The umask stays as it is, since agents and hooks inherit it."""

import os
import stat
from pathlib import Path

STATE_VARIABLE = "LORENZ_STATE_DIR"
HOME_FOLDERS = ("state", "run", "log", "issues", "repos", "workspaces")  # What Lorenz makes in ~/.lorenz.


def lorenz_home() -> Path:
    return Path.home() / ".lorenz"


def moved_state() -> Path | None:
    """Where the user keeps the state, if not at home. Each process has its own folder, so a path starts from home."""
    named = os.environ.get(STATE_VARIABLE, "").strip()
    return Path.home() / os.path.expanduser(named) if named else None


def states_folder() -> Path:
    return moved_state() or lorenz_home() / "state"


def sockets_folder() -> Path:
    return (moved_state() or lorenz_home()) / "run"


def make_private_folder(folder: Path) -> None:
    """As `mkdir -p`, with every new part owner-only. An existing part is closed only if it is one of Lorenz's own."""
    home = lorenz_home()
    for part in (*reversed(folder.parents), folder):
        if not part.is_dir():
            part.mkdir(0o700, exist_ok=True)
        elif home.name in part.parts and _is_ours(part, home):
            _close(part)


def close_home() -> None:
    """Also the folders that a release before this one, or a script on a host, made with the umask's mode."""
    make_private_folder(lorenz_home())
    for name in HOME_FOLDERS:
        if (folder := lorenz_home() / name).is_dir():
            make_private_folder(folder)


def _is_ours(folder: Path, home: Path) -> bool:
    """A link in ~/.lorenz leads to a folder that the user made."""
    is_in_a_project = folder.parts[-2:] == (".lorenz", "daemon")
    is_standard = folder.parent == home and folder.name in HOME_FOLDERS
    is_named_by_us = is_in_a_project or is_standard or folder.is_relative_to(home / "state")
    return folder == home or (is_named_by_us and not folder.is_symlink())


def _close(folder: Path) -> None:
    found = folder.stat()
    if found.st_mode & 0o077 and found.st_uid == os.getuid():  # A mounted volume may be root's, and shared by group.
        folder.chmod(stat.S_IMODE(found.st_mode) & ~0o077)
