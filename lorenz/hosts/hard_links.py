"""Replacing hard links on this machine with copies.

A write through a hard link changes the file under all its names, also those outside the sandbox.
"""

import os
import shutil
import stat
from collections import defaultdict

from lorenz.hosts.host import UNFINISHED


def replace_hard_links(*folders: str) -> None:
    """Copy each file that also has a name outside these folders, as `git clone` makes them. Raises OSError."""
    names: dict[tuple[int, int], list[str]] = defaultdict(list)
    for folder, _, files in (step for top in folders for step in os.walk(top)):
        for path in (os.path.join(folder, name) for name in files):
            if stat.S_ISREG((found := os.lstat(path)).st_mode) and found.st_nlink > 1:
                names[found.st_ino, found.st_nlink].append(path)
    for (_, count), paths in names.items():
        for path in paths if len(paths) < count else ():
            _replace_with_copy(path)


def _replace_with_copy(path: str) -> None:
    folder = os.path.dirname(path)
    mode, copy = stat.S_IMODE(os.stat(folder).st_mode), os.path.join(folder, f"{UNFINISHED}{os.getpid()}")
    os.chmod(folder, mode | stat.S_IWUSR)
    try:
        shutil.copy2(path, copy)
        os.replace(copy, path)
    finally:
        os.chmod(folder, mode)
