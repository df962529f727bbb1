"""A write through a hard link changes the file under all its names, also those outside the sandbox."""

import os
import shutil
import stat

from lorenz.hosts.host import UNFINISHED


def replace_hard_links(top: str) -> None:
    """With copies. uv, pnpm and `git clone` link files from the user's caches and repositories. Raises OSError."""
    for folder, _, names in os.walk(top):
        for path in (os.path.join(folder, name) for name in names):
            found = os.lstat(path)
            if stat.S_ISREG(found.st_mode) and found.st_nlink > 1:
                copy = os.path.join(folder, f"{UNFINISHED}{os.getpid()}")
                shutil.copy2(path, copy)
                os.replace(copy, path)
