"""Scratch git repositories, made without the developer's own settings."""

import os
import subprocess
from pathlib import Path


def git(folder, *arguments: str) -> str:
    command = ["git", "-c", "user.name=t", "-c", "user.email=t@localhost", *arguments]
    ran = subprocess.run(command, cwd=folder, env={"PATH": os.environ["PATH"]}, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout.strip()


def commit(folder: Path, name: str) -> None:
    """A file that holds its own name, in a commit of that name."""
    (folder / name).write_text(name)
    git(folder, "add", name)
    git(folder, "commit", "-m", name)


def make_repo(folder: Path) -> Path:
    folder.mkdir()
    git(folder, "init", "-b", "main")
    (folder / ".gitignore").write_text("*.log\n")
    git(folder, "add", ".gitignore")
    commit(folder, "README")
    return folder
